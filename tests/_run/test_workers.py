"""Workers, threads and the progress bar change how the work is done, and never the answer."""

import io
import os
import re
import signal
import sys
import threading
import time
import warnings
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from run_cases import CASES, TRAIN, Counted, assert_same, game, score
from threadpoolctl import threadpool_info, threadpool_limits

import bayeshap as bs
from bayeshap._run import progress

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def explain(model, rows=8, **options):
    return bs.explain(model, TRAIN[:rows], TRAIN, budget=400, **options)


@pytest.fixture(scope="module")
def serial():
    return explain(score)


def away(action, row=5):
    """`score` as a closure, which needs no test module, and calls `action` in a worker."""
    home, marker = os.getpid(), TRAIN[row, 0]

    def model(x):
        if os.getpid() != home and (x[:, 0] == marker).mean() > 0.3:
            action()
        weighted = (x * np.linspace(0.2, 0.9, x.shape[1])).sum(axis=1)
        return np.tanh(weighted - x[:, 0] * x[:, 1] - 1)

    return model


def on_workers():
    """`game` as a closure that refuses to answer at home."""
    home, inner = os.getpid(), away(lambda: None)

    def model(s):
        assert os.getpid() != home
        return inner(s - 0.4)

    return model


def dies_once(flag):
    def die():
        if not flag.exists():
            flag.touch()
            os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))

    return away(die)


def logged(log):
    """A model that notes each time that it is pickled or unpickled."""

    class Logged:
        model = staticmethod(away(lambda: None))

        def __call__(self, x):
            return self.model(x)

        def __getstate__(self):
            with log.open("a") as file:
                file.write("sent\n")
            return True

        def __setstate__(self, state):
            with log.open("a") as file:
                file.write(f"{os.getpid()}\n")

    return Logged()


def assert_once_each(log):
    lines = log.read_text().split()
    assert 2 <= len(lines) == len(set(lines))


def test_workers_give_the_serial_answer_and_get_the_model_once(serial, tmp_path):
    assert_same(explain(logged(tmp_path / "log"), n_jobs=2), serial)
    assert_once_each(tmp_path / "log")


def test_a_background_that_joblib_shares_in_memory():
    call = away(lambda: None), TRAIN[:2], np.tile(TRAIN, (500, 1))
    options = {"budget": 20_500, "method": "permutation"}
    assert_same(bs.explain(*call, **options, n_jobs=2), bs.explain(*call, **options))


def test_refine_and_rows_that_share_calls_on_workers():
    model = away(lambda: None)
    rough = explain(model, 40, method="permutation")
    assert_same(explain(model, 40, method="permutation", n_jobs=2), rough)
    assert_same(rough.refine(model, budget=600, n_jobs=2), rough.refine(model, budget=600))


@pytest.mark.parametrize(
    "name", ["frame", "own_removal", "loss", "game", "text", "image", "global"]
)
def test_other_problems_on_workers(name):
    import run_cases
    from joblib.externals.loky.cloudpickle_wrapper import dumps

    cloudpickle = sys.modules[dumps.__module__]
    cloudpickle.register_pickle_by_value(run_cases)
    try:
        assert_same(CASES[name](n_jobs=2), CASES[name]())
    finally:
        cloudpickle.unregister_pickle_by_value(run_cases)


def test_one_game_shares_out_each_round_and_keeps_a_failed_rounds_other_batches(tmp_path):
    model, calls = on_workers(), tmp_path / "calls"
    assert_same(CASES["game"](model, n_jobs=2), CASES["game"]())
    bad = CASES["game"]().evaluations().iloc[-1, :11].to_numpy(bool)

    def failing(s):
        if (s == bad).all(axis=1).any():
            raise ConnectionError
        with calls.open("a") as file:
            file.write("." * len(s))
        return model(s)

    with pytest.raises(ConnectionError) as caught:
        CASES["game"](failing, n_jobs=2)
    rest = Counted(game)
    assert_same(caught.value.partial_result.refine(rest), CASES["game"]())
    assert len(calls.read_text()) + rest.inputs <= 120 + 4


def test_one_game_that_cannot_be_pickled_still_runs_and_says_so():
    lock = threading.Lock()
    with pytest.warns(UserWarning, match="not shared out.*threading") as caught:
        assert_same(CASES["game"](lambda s: lock and game(s), n_jobs=2), CASES["game"]())
    assert len(caught) == 1


def test_workers_get_the_callers_sklearn_configuration():
    sklearn = pytest.importorskip("sklearn")

    def model(x):
        return x[:, 0] * sklearn.get_config()["working_memory"]

    with sklearn.config_context(working_memory=7), joblib.parallel_config(backend="threading"):
        assert_same(explain(model, 2, n_jobs=2), explain(model, 2, n_jobs=1))
        assert_same(explain(bs.each(lambda x: model(x[None]), 2), 1), explain(model, 1))


def test_workers_get_the_callers_jax_precision():
    jax = pytest.importorskip("jax")

    def model(x):
        return x[:, 0] * jax.numpy.result_type(float).itemsize

    with jax.enable_x64(True), joblib.parallel_config(backend="threading"):
        assert_same(explain(model, 2, n_jobs=2), explain(lambda x: 8 * x[:, 0], 2))


def test_a_workers_error_keeps_its_type_and_the_work_done(serial, tmp_path):
    class QuotaError(Exception):
        def __init__(self, used, allowed):
            super().__init__(f"{used} of {allowed}")
            self.lock = threading.Lock()

    def fail():
        raise QuotaError(3, 2)

    path = tmp_path / "checkpoint"
    with pytest.raises(QuotaError, match=r"(?s)3 of 2.*In a worker.*in fail") as caught:
        explain(away(fail), n_jobs=2, checkpoint=path)
    partial = caught.value.partial_result
    assert_same(partial[:5], serial[:5])
    assert_same(partial.refine(away(lambda: None), n_jobs=2), serial)
    rest = Counted(score)
    assert_same(explain(rest, checkpoint=path), serial)
    assert rest.inputs <= 3 * 360 + 4
    assert_same(explain(away(fail), n_jobs=2, checkpoint=path), serial)


def test_warnings_of_workers_come_once():
    inner = away(lambda: warnings.warn("from the model", FutureWarning, stacklevel=1))
    home = os.getpid()

    def model(x):
        return np.clip(0.5 + inner(x) / (4 if os.getpid() == home else 1), 0, 1)

    with pytest.warns((UserWarning, FutureWarning)) as caught:
        explain(model, link="logit", n_jobs=2)
    # The model answers differently in a worker, so it is also called random.
    starts = ["from the model", "The model retu", "The model gave"]
    assert [str(one.message)[:14] for one in caught] == starts


def test_a_killed_worker_changes_no_answer(serial, tmp_path):
    assert_same(explain(dies_once(tmp_path / "died"), n_jobs=2), serial)
    assert (tmp_path / "died").exists()


def test_a_model_that_always_kills_its_worker_is_given_up(monkeypatch):
    monkeypatch.setattr("bayeshap._run.workers.MOST_DEATHS", 1)
    with pytest.raises(BrokenExecutor, match="partial_result"):
        explain(away(lambda: os._exit(1)), n_jobs=2)


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
def test_ctrl_c_keeps_the_rows_that_workers_have_finished(serial):
    home = os.getpid()

    def interrupt():
        time.sleep(0.5)
        os.kill(home, signal.SIGINT)
        time.sleep(60)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.warns(UserWarning, match="interrupted") as caught:
            partial = explain(away(interrupt, row=7), n_jobs=2)
    finally:
        signal.signal(signal.SIGINT, before)
    assert len(caught) == 1
    assert partial.stop_reason[7] == "interrupted"
    assert_same(partial.refine(score), serial)


@pytest.mark.slow
def test_a_dask_cluster_gives_the_serial_answer_also_when_a_worker_dies(serial, tmp_path):
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "silence_logs": 100}
    with (
        distributed.LocalCluster(host="127.0.0.1", dashboard_address=None, **options) as cluster,
        distributed.Client(cluster),
        joblib.parallel_config(backend="dask"),
    ):
        assert_same(explain(logged(tmp_path / "log"), checkpoint=tmp_path / "file"), serial)
        assert_once_each(tmp_path / "log")
        assert_same(bs.explain_game(on_workers(), 11, budget=120), CASES["game"](n_jobs=1))
        with pytest.raises(ZeroDivisionError, match="partial_result"):
            explain(away(lambda: 1 / 0), n_jobs=-1)
        assert_same(explain(dies_once(tmp_path / "died"), n_jobs=-1), serial)
    assert (tmp_path / "died").exists()


def test_a_model_that_cannot_be_pickled_runs_on_threads(serial, tmp_path):
    lock = threading.Lock()

    def model(x):
        with lock:
            return score(x)

    with pytest.raises(TypeError, match="threading"):
        explain(model, n_jobs=2)
    with joblib.parallel_config(backend="threading"):
        assert_same(explain(model, n_jobs=3, checkpoint=tmp_path / "file"), serial)


def blas_threads():
    return {one["num_threads"] for one in threadpool_info() if one["user_api"] == "blas"}


def test_calls_from_several_threads_are_safe(serial):
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(3) as pool:
        before = blas_threads()
        for result in pool.map(lambda jobs: explain(score, n_jobs=jobs), [None] * 3):
            assert_same(result, serial)
        assert blas_threads() == before


def test_the_model_keeps_the_users_blas_threads():
    seen = []
    with threadpool_limits(2, "blas"):
        bs.explain_game(lambda s: (seen.append(blas_threads()), game(s))[1], 11, budget=100)
        assert seen == [blas_threads()] * len(seen)


@pytest.mark.parametrize(
    "option", [{"n_jobs": 0}, {"n_jobs": 1.5}, {"n_jobs": True}, {"progress": "yes"}]
)
def test_bad_options_are_refused_before_any_call(option):
    with pytest.raises((TypeError, ValueError), match=next(iter(option))):
        explain(Counted(score, 1, AssertionError), **option)


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_the_bar_shows_on_long_work_in_a_terminal_and_nowhere_else(monkeypatch):
    def shown(stream, **options):
        monkeypatch.setattr(sys, "stderr", stream)
        explain(score, 2, **options)
        return stream.getvalue()

    monkeypatch.setattr(progress, "DELAY", 1e6)
    assert not shown(Terminal())
    assert re.search(r"100%.*2/2 rows", shown(io.StringIO(), progress=True))
    monkeypatch.setattr(progress, "DELAY", 0)
    assert "evaluations" in shown(Terminal())
    assert not shown(Terminal(), progress=False)
    assert not shown(io.StringIO())


def test_the_bars_total_is_the_forecast(monkeypatch):
    totals, tick = [], progress.Progress.tick
    monkeypatch.setattr(progress, "FORECAST_SHARE", 1e9)
    monkeypatch.setattr(
        progress.Progress, "tick", lambda b, n: (tick(b, n), totals.append(b.total))
    )
    result = bs.explain(score, TRAIN[0], TRAIN, until=bs.Width(relative=0.1), progress=True)
    spent = result.n_evaluations[0]
    assert totals[-1] == spent
    assert spent / 3 < totals[len(totals) // 2] < 3 * spent
