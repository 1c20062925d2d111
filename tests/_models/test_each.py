"""A function of one input as a model."""

import asyncio
import itertools
import pickle
import signal
import threading

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from run_cases import CASES, TEXT, assert_same, game, on_texts

import bayeshap as bs

pytestmark = pytest.mark.filterwarnings("error")
CHECKS = 26  # inputs that a resumed run asks again: the two ends, and 24 of a round


@pytest.fixture(scope="module")
def serial():
    return CASES["game"]()


@pytest.fixture(autouse=True)
def _no_waits(monkeypatch):
    monkeypatch.setattr("bayeshap._models.each.FIRST_WAIT", 1e-4)


def one(s):
    return game(s[None])[0]


class Service:
    """Fails on the calls with these numbers."""

    def __init__(self, failing=(), fail=lambda: 1 / 0):
        self.failing, self.fail, self.numbers, self.answered = failing, fail, itertools.count(), []

    def __call__(self, s):
        if next(self.numbers) in self.failing:
            return self.fail()
        self.answered.append(bytes(s))
        return one(s)


def test_the_cap_is_reached_and_never_passed():
    together, under_way, most = threading.Barrier(4, timeout=30), [], []

    def meet(x):
        under_way.append(x)
        most.append(len(under_way))
        together.wait()
        under_way.remove(x)
        return x

    assert bs.each(meet, concurrency=4)(range(12)).ravel().tolist() == list(range(12))
    assert max(most) == 4


def test_an_async_function_works_inside_a_running_loop_and_stays_on_one_loop():
    loops, under_way, most = set(), [], []

    async def rate(text):
        loops.add(asyncio.get_running_loop())
        under_way.append(text)
        most.append(len(under_way))
        await asyncio.sleep(0.001 * (len(text) % 3))
        under_way.pop()
        return on_texts([text])[0]

    async def notebook():
        return bs.explain_text(bs.each(lambda t: rate(t), concurrency=5), TEXT, budget=120)

    assert_same(asyncio.run(notebook()), CASES["text"]())
    assert len(loops) == 1
    assert 1 < max(most) <= 5


@pytest.mark.parametrize("concurrency", [1, 8])
def test_with_retries_a_flaky_service_costs_its_answers_and_its_failures(serial, concurrency):
    service = Service({0, 20, 21, 60, 100})
    assert_same(CASES["game"](bs.each(service, concurrency, retries=2)), serial)
    assert next(service.numbers) == 120 + 5


def test_an_interrupt_in_an_async_function_leaves_the_event_loop_running(serial):
    service = Service({60}, lambda: signal.default_int_handler(signal.SIGINT, None))

    async def remote(s):
        return service(s)

    with pytest.warns(UserWarning, match="interrupted"):
        partial = CASES["game"](bs.each(remote, 4))
    assert_same(partial.refine(bs.each(remote, 4)), serial)


def test_a_service_that_is_down_is_given_up_with_its_own_error():
    service = Service(range(10, 1000))
    with pytest.raises(ZeroDivisionError):
        CASES["game"](bs.each(service, retries=3))
    assert next(service.numbers) == 10 + 3 * 4


@pytest.mark.parametrize(
    ("fail", "options"),
    [
        (lambda: 1 / 0, {}),
        (lambda: "sorry", {}),
        (lambda: np.nan, {"rounds": 2}),
        (lambda: None, {"n_jobs": 2}),
    ],
)
def test_every_answer_reaches_the_checkpoint_and_the_partial_result(tmp_path, fail, options):
    path, service = tmp_path / "checkpoint", Service({17}, fail)
    with joblib.parallel_config(backend="threading"):
        whole = CASES["game"](**options)
        with pytest.raises((ZeroDivisionError, ValueError)) as caught:
            CASES["game"](bs.each(service, 4), checkpoint=path, **options)
        partial, refined, resumed = caught.value.partial_result, Service(), Service()
        assert_same(partial.refine(bs.each(refined, 4)), whole)
        assert_same(CASES["game"](bs.each(resumed, 4), checkpoint=path, **options), whole)
    kept = partial.evaluations().iloc[:, :11].to_numpy()
    assert set(map(bytes, kept)) == set(service.answered)
    for rest in refined, resumed:
        assert len(service.answered) + len(rest.answered) <= 120 + CHECKS


@pytest.mark.parametrize("library", [pd, pl])
def test_a_frames_row_keeps_its_names_and_its_whole_numbers(library):
    frame = library.DataFrame({"rooms": [3, 1], "area": [2.5, 0.5]})
    model = bs.each(lambda row: {"price": [0, 10, 20, 30][row["rooms"]], "size": row["area"]})
    result = bs.explain(model, frame[:1], frame[1:])
    assert result.output_names == ["price", "size"]
    np.testing.assert_allclose(result.values[0], [[20, 0], [0, 2]])


def test_vectors_are_outputs_even_in_a_square_batch():
    model = bs.each(lambda s: np.array([s[0], 2 * s[1]]))
    np.testing.assert_allclose(bs.explain_game(model, 2).values, [[1, 0], [0, 2]])
    np.testing.assert_array_equal(model(np.array([[1, 1], [0, 1]])), [[1, 2], [0, 2]])


def test_it_pickles():
    assert pickle.loads(pickle.dumps(bs.each(abs, 3, 1)))([-2]).tolist() == [[2]]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [((3,), "function"), ((abs, 0), "concurrency"), ((abs, 1, -1), "retries")],
)
def test_bad_options_are_refused(arguments, words):
    with pytest.raises((TypeError, ValueError), match=words):
        bs.each(*arguments)
