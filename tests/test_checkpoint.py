"""Resuming from a checkpoint, and refusing one that is not this call's."""

import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from run_cases import CASES, TRAIN, Counted, assert_same, game, score

import bayeshap as bs

pytestmark = pytest.mark.filterwarnings("error")
CHECKS = 4  # inputs asked again, to know the model


@pytest.fixture
def path(tmp_path):
    return tmp_path / "my run?.checkpoint"


def broken_off(case, path, call, **options):
    model = Counted(case.model, call, OSError)
    with pytest.raises(OSError, match=r"^$|partial_result"):
        case(model, checkpoint=path, **options)
    return model.inputs


def edit(path, statement):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(statement)


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_a_run_whose_model_raises_resumes_to_the_unbroken_answer(case, path):
    whole, rest, options = (
        Counted(case.model),
        Counted(case.model),
        {"batch_size": case.budget // 4},
    )
    unbroken = case(whole, **options)
    paid = broken_off(case, path, whole.calls - 1, **options)
    assert_same(case(rest, checkpoint=path, **options), unbroken)
    assert paid + rest.inputs <= whole.inputs + CHECKS


@pytest.mark.parametrize(("call", "batch_size"), [(1, None), (2, 17), (5, None), (12, 47)])
def test_it_resumes_from_anywhere_with_another_batch_size(path, call, batch_size):
    case, whole, rest = CASES["table"], Counted(score), Counted(score)
    unbroken = case(whole)
    paid = broken_off(case, path, call, batch_size=30)
    assert_same(case(rest, checkpoint=path, batch_size=batch_size), unbroken)
    assert paid + rest.inputs <= whole.inputs + CHECKS


CHILD = """
import sys, time
from run_cases import CASES, Counted, score

counted = Counted(score)

def model(x):
    if counted.calls == 11:
        print(counted.inputs, flush=True)
        time.sleep(600)
    return counted(x)

CASES["table"](model, checkpoint=sys.argv[1], batch_size=50)
"""


def test_a_killed_process_loses_only_the_batch_in_flight(path):
    paths = [str(Path(__file__).parent), str(Path(bs.__file__).parent.parent)]
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(paths)}
    command = [sys.executable, "-c", CHILD, str(path)]
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE) as child:
        try:
            paid = int(child.stdout.readline())
        finally:
            child.kill()
    assert os.name == "nt" or child.returncode == -signal.SIGKILL
    whole, rest = Counted(score), Counted(score)
    assert_same(CASES["table"](rest, checkpoint=path, batch_size=50), CASES["table"](whole))
    assert paid + rest.inputs == whole.inputs + CHECKS


def test_a_finished_checkpoint_replays_with_its_warning(path):
    def sure(x):
        return np.clip(0.5 + score(x), 0, 1)

    results = []
    for model in (Counted(sure), Counted(sure)):
        with pytest.warns(UserWarning, match="clipped"):
            results.append(CASES["table"](model, link="logit", checkpoint=path))
    assert model.inputs <= CHECKS
    assert_same(*results)


def test_a_noisy_run_keeps_the_answers_it_got(path):
    rng = np.random.default_rng(0)

    def noisy(s):
        return game(s) + rng.normal(size=len(s))

    options = {"budget": 300, "noisy": True, "checkpoint": path}
    assert_same(bs.explain_game(noisy, 5, **options), bs.explain_game(noisy, 5, **options))


def test_refine_goes_on_in_the_same_file(path):
    first, rest = CASES["table"](checkpoint=path), Counted(score)
    options = {"budget": 1500, "batch_size": 100, "checkpoint": path}
    with pytest.raises(EOFError):
        first.refine(Counted(score, 12, EOFError), **options)
    assert_same(first.refine(rest, **options), first.refine(score, budget=1500))
    assert rest.inputs < 2 * 1100 - 700


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"seed": 1}, "another seed"),
        ({"budget": 500}, "other settings"),
        ({"method": "permutation"}, "other settings"),
        ({"X": TRAIN[1:3]}, "other data"),
        ({"background": TRAIN[::-1]}, "other data"),
        ({"fixed": [0]}, "other data"),
        ({"output": 0}, "another output"),
        ({"model": lambda x: score(x) + 0.01}, "another model"),
        ({"model": lambda x: np.column_stack([score(x)] * 2)}, "another model"),
    ],
)
def test_another_calls_checkpoint_is_refused_and_left_alone(path, change, words):
    call = {"model": score, "X": TRAIN[:2], "background": TRAIN, "budget": 400, "checkpoint": path}
    bs.explain(**call)
    before = path.read_bytes()
    with pytest.raises(ValueError, match=words) as caught:
        bs.explain(**call | change)
    assert path.name in str(caught.value)
    assert path.read_bytes() == before


def test_another_game_with_the_same_ends_is_refused(path):
    CASES["game"](checkpoint=path)
    with pytest.raises(ValueError, match="another model"):
        CASES["game"](lambda s: game(s) + (s.any(axis=1) != s.all(axis=1)), checkpoint=path)


def cut(path):
    CASES["table"](checkpoint=path)
    path.write_bytes(path.read_bytes()[:9000])


def newer(path):
    CASES["table"](checkpoint=path)
    edit(path, "PRAGMA user_version = 2")


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda path: path.write_text("a thesis\n" * 100), "not a bayeshap checkpoint"),
        (lambda path: path.write_text("a"), "not a bayeshap checkpoint"),
        (lambda path: edit(path, "CREATE TABLE answers (a)"), "not a bayeshap checkpoint"),
        (lambda path: CASES["game"]().save(path), "not a bayeshap checkpoint"),
        (cut, "damaged"),
        (newer, "newer bayeshap"),
    ],
)
def test_a_foreign_cut_or_newer_file_is_refused_and_left_alone(path, make, words):
    make(path)
    before = path.read_bytes()
    with pytest.raises(ValueError, match=words):
        CASES["table"](Counted(score, 1, AssertionError), checkpoint=path)
    assert path.read_bytes() == before


def test_answers_that_do_not_belong_to_their_inputs_are_asked_again(path):
    unbroken = CASES["table"](checkpoint=path)
    edit(path, "UPDATE answers SET game = 1 - game WHERE game >= 0")
    assert_same(CASES["table"](checkpoint=path), unbroken)
    edit(path, "UPDATE answers SET floats = zeroblob(length(floats))")
    assert_same(CASES["table"](checkpoint=path), unbroken)


def test_an_empty_file_or_one_without_answers_is_taken_over(path):
    path.touch()
    broken_off(CASES["table"], path, 1)
    assert_same(CASES["game"](checkpoint=path), CASES["game"]())


def test_a_bad_path_fails_before_any_call(tmp_path):
    model = Counted(game, 1, AssertionError)
    for path, error in [
        (tmp_path, IsADirectoryError),
        (tmp_path / "no" / "file", FileNotFoundError),
        (True, TypeError),
    ]:
        with pytest.raises(error, match="checkpoint"):
            CASES["game"](model, checkpoint=path)
