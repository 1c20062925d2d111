"""Resuming from a checkpoint, and refusing one that is not this call's."""

import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path, PureWindowsPath

import numpy as np
import pandas as pd
import polars as pl
import pytest
from input_cases import PANDAS, POLARS
from run_cases import CASES, TRAIN, Counted, assert_same, game, score
from scipy import sparse
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

import bayeshap as bs
from bayeshap._run import task
from bayeshap._run.journal.database import sqlite_uri
from bayeshap._run.journal.input_digests import input_digests

pytestmark = pytest.mark.filterwarnings("error")
FIXTURES = Path(__file__).parents[1] / "fixtures"
CHECKS = 27  # inputs asked again: two explained rows, one of the background, and 24 of a round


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
    assert paid + rest.inputs <= whole.inputs + CHECKS + case.more_rows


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
    paths = [str(Path(__file__).parents[1]), str(Path(bs.__file__).parent.parent)]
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


@pytest.mark.parametrize("noise", [None, 0.0, 0.3])
@pytest.mark.parametrize("players", [7, 60])
def test_no_question_gets_the_answer_to_the_one_before(tmp_path, players, noise):
    rng = np.random.default_rng(0)

    def asks_for(player):
        return lambda s: s[:, player] + (noise or 0) * rng.normal(size=len(s))

    options = {"budget": 200, "noisy": noise is not None, "checkpoint": tmp_path / "run"}
    first = bs.explain_game(asks_for(0), players, **options)
    for player in range(1, 7):
        with pytest.raises(ValueError, match="another model"):
            bs.explain_game(asks_for(player), players, **options)
    assert_same(bs.explain_game(asks_for(0), players, **options), first)


def test_a_checkpoint_outlives_the_names_of_classes(path):
    first = CASES["game"](until=bs.TopK(2), checkpoint=path)
    bs.TopK.__name__ = "Leaders"
    try:
        again = CASES["game"](model := Counted(game), until=bs.TopK(2), checkpoint=path)
    finally:
        bs.TopK.__name__ = "TopK"
    assert np.array_equal(again.values, first.values)
    assert model.inputs <= CHECKS


def cut(path):
    CASES["table"](checkpoint=path)
    path.write_bytes(path.read_bytes()[:9000])


def newer(path):
    CASES["table"](checkpoint=path)
    edit(path, "PRAGMA user_version = 3")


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


@pytest.mark.parametrize("file", sorted(FIXTURES.glob("v*/*.checkpoint")), ids=lambda f: f.stem)
def test_the_checkpoints_of_every_release_resume(file, path):
    case, held = CASES[file.stem], json.loads((file.parent / "others.json").read_text())
    shutil.copy(file, path)
    other = {"feature_names": list("abcdefghijk")} if file.stem == "game" else {"fixed": [5]}
    for change, words in ((other, "other data"), ({"budget": 999}, "other settings")):
        with pytest.raises(ValueError, match=words):
            case(checkpoint=path, **change)
    assert path.read_bytes() == file.read_bytes()
    whole, rest, none = Counted(case.model), Counted(case.model), Counted(case.model)
    unbroken = case(whole, batch_size=50)
    assert_same(case(rest, checkpoint=path, batch_size=50), unbroken)
    # Whatever today's sampler asks, the rows and the background are among the answers held.
    initial = 2 if file.stem == "game" else 42
    assert initial <= whole.inputs + CHECKS - rest.inputs <= held[file.stem]["answers"] + CHECKS
    assert_same(case(none, checkpoint=path), unbroken)
    assert none.inputs <= CHECKS


def test_another_sampler_reuses_the_answers_to_the_same_inputs(path, monkeypatch):
    asked = []

    def logged(s):
        asked.extend(map(bytes, s))
        return game(s)

    def call(**options):
        asked.clear()
        return bs.explain_game(logged, 9, budget=300, sampler="random", **options), set(asked)

    _, first = call(checkpoint=path)
    generator = np.random.default_rng
    monkeypatch.setattr(task.np.random, "default_rng", lambda seed: generator([1, *np.ravel(seed)]))
    unbroken, wanted = call()
    resumed, paid = call(checkpoint=path)
    assert_same(resumed, unbroken)
    assert min(len(wanted & first), len(wanted - first)) > 50
    assert len(paid & first) <= CHECKS + 8  # a run repeats up to 8 inputs, to notice noise


def test_a_noisy_run_that_resumes_gets_each_answer_once(path):
    given = []

    def noisy(s):
        given.extend(game(s) + np.random.default_rng(len(given)).normal(size=len(s)))
        return np.array(given[-len(s) :])

    options = {"budget": 600, "noisy": True, "checkpoint": path, "batch_size": 40}
    with pytest.raises(EOFError):
        bs.explain_game(Counted(noisy, 8, EOFError), 3, **options)
    result = bs.explain_game(noisy, 3, **options)
    # A random model answers each input that is asked again three times, if that leaves no doubt.
    assert result.n_evaluations <= len(given) <= result.n_evaluations + 3 * CHECKS


@pytest.mark.parametrize("bad", [np.nan, np.inf, None, "timed out", 1.5, [0.1, 0.2]])
def test_one_bad_answer_loses_none_of_its_batch(path, bad):
    def chance(x):
        return 0.5 + 0.4 * score(x)

    def spoilt(x):
        return [bad if i == 3 and len(x) > 40 else value for i, value in enumerate(chance(x))]

    whole, broken, rest, again = map(Counted, (chance, spoilt, chance, chance))
    unbroken = CASES["table"](whole, link="logit")
    with pytest.raises(ValueError, match="model") as caught:
        CASES["table"](broken, link="logit", checkpoint=path)
    assert_same(CASES["table"](rest, link="logit", checkpoint=path), unbroken)
    assert_same(caught.value.partial_result.refine(again), unbroken)
    assert broken.inputs + max(rest.inputs, again.inputs) <= whole.inputs + CHECKS + 1


BATCHES = {
    **{f"pandas {name}": pd.DataFrame({"a": column}) for name, column in PANDAS.items()},
    **{f"polars {name}": pl.DataFrame({"a": column}) for name, column in POLARS.items()},
    "texts": ["a", "", "a ", "\ud800"],
    "objects": np.array([[1], ["1"], [None], [np.nan], [2**60], [2**60 + 1]], object),
    "images": np.eye(4, dtype=np.uint8).reshape(4, 2, 2),
    "sparse": sparse.csr_array(np.eye(3)),
}


@pytest.mark.parametrize("batch", BATCHES.values(), ids=BATCHES)
def test_an_inputs_digest_rests_on_its_own_cells_alone(batch):
    keys = input_digests(batch).tolist()
    rows = [batch[i : i + 1] for i in range(len(keys))]
    assert keys == [input_digests(row)[0] for row in rows]
    cells = [repr(list(row["a"])) if hasattr(row, "columns") else str(row) for row in rows]
    assert len(set(keys)) == len(set(cells))


@pytest.mark.parametrize("last", [DecisionTreeRegressor(max_depth=4), KNeighborsRegressor()])
def test_a_model_that_is_not_called_as_a_black_box_resumes(path, last):
    model = make_pipeline(StandardScaler(), last).fit(TRAIN, np.exp(score(TRAIN)))
    options = {"link": "log", "checkpoint": path}
    assert_same(CASES["table"](model, **options), CASES["table"](model, **options))
    with pytest.raises(ValueError, match="another model"):
        CASES["table"](model.fit(TRAIN, 1 + np.exp(score(TRAIN))), **options)


def test_a_windows_share_is_a_path_that_sqlite_takes(path):
    share = sqlite_uri(PureWindowsPath(r"\\server\share\my run"))
    assert share == "file:////server/share/my%20run"
    assert sqlite_uri(PureWindowsPath(r"C:\a#b")) == "file:///C:/a%23b"
    assert_same(CASES["game"](checkpoint=path.with_name("é 100%#")), CASES["game"]())
