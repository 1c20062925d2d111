"""Ask and tell."""

import pickle

import numpy as np
import pandas as pd
import pytest
from run_cases import assert_same, game
from truth import all_coalitions, assert_covers, network, shapley

import bayeshap as bs

pytestmark = pytest.mark.filterwarnings("error")
D = 11


def finish(study, value=game):
    """Each round's coalitions."""
    asked = []
    while len(coalitions := study.ask()):
        study.tell(coalitions, value(coalitions))
        asked.append(coalitions)
    return asked


def drawn(n, seed=0):
    """Distinct pairs, one member of each."""
    members = all_coalitions(D)[1 : 2 ** (D - 1)]
    return members[np.random.default_rng(seed).choice(len(members), n, replace=False)]


@pytest.mark.parametrize(
    "options",
    [
        {"budget": 120},
        {"budget": 120, "rounds": 2},
        {"until": bs.TopK(2), "seed": 3},
        {"budget": 300, "method": "permutation"},
        {"until": bs.Importance(bs.TopK(2))},
        {"method": "exact"},
        {"budget": 120, "order": 2},
        {"budget": 120, "noisy": True},
    ],
    ids=str,
)
def test_it_gives_the_answer_of_explain_game(options):
    study = bs.Study(D, **options)
    asked = finish(study)
    assert_same(study.result(), bs.explain_game(game, D, **options))
    assert len(asked) <= options.get("rounds", np.inf)
    assert study.ask().shape == (0, D)
    assert len(study.result().evaluations()) == sum(map(len, asked))


@pytest.mark.parametrize("noisy", [False, True])
def test_answers_come_in_any_order_and_parts_with_restarts_between(tmp_path, noisy):
    study, rng = bs.Study(D, budget=70, noisy=noisy), np.random.default_rng(0)
    while len(waiting := study.ask()):
        study.save(tmp_path / "study")
        study = bs.Study.load(tmp_path / "study")
        np.testing.assert_array_equal(study.ask(), waiting)
        np.testing.assert_array_equal(study.ask(3), waiting[:3])
        part = rng.permutation(waiting)[:20]
        study.tell(part[1:].astype(int).tolist(), game(part[1:]).tolist())
        study.tell(part[0], game(part[:1])[0])
    whole = bs.explain_game(game, D, budget=70, noisy=noisy)
    assert_same(pickle.loads(pickle.dumps(study)).result(), whole)


def test_a_result_part_way_uses_every_answer_and_changes_nothing():
    study = bs.Study(D, budget=120)
    with pytest.raises(ValueError, match=r"no estimate yet.*ask\(\) gives \d+"):
        study.result()
    study.tell(first := study.ask(), game(first))
    study.tell(second := study.ask()[:-1], game(second))
    rough = study.result()
    assert (rough.stop_reason, rough.n_evaluations) == ("interrupted", len(first) + len(second))
    assert rough.refine(game, budget=200).n_evaluations > 190
    finish(study)
    assert_same(study.result(), bs.explain_game(game, D, budget=120))


def test_an_earlier_results_evaluations_give_an_estimate_at_once():
    earlier = bs.explain_game(game, D, budget=80)
    table, study = earlier.evaluations(), bs.Study(D, budget=120)
    study.tell(table[earlier.feature_names[::-1]], table["value"])
    assert np.all(np.abs(study.result().values - earlier.values) < 2 * earlier.std)
    assert sum(map(len, finish(study))) <= 120 - len(table.drop_duplicates())


def test_the_whole_table_leaves_nothing_to_ask():
    study = bs.Study(6)
    study.tell(all_coalitions(6), game(all_coalitions(6)))
    assert not len(study.ask())
    assert study.result().stop_reason == "exact"
    np.testing.assert_allclose(study.result().values, shapley(game, 6), atol=1e-12)


@pytest.mark.parametrize("options", [{}, {"rounds": 1}, {"noisy": True}], ids=str)
def test_unpaired_evaluations_get_their_complements_and_are_never_asked_again(options):
    had, study = drawn(30), bs.Study(D, budget=120, **options)
    study.tell(had, game(had))
    asked = finish(study)
    keys = set(map(bytes, np.concatenate(asked)))
    assert keys >= set(map(bytes, ~had))
    assert options.get("noisy") or not keys & set(map(bytes, had))
    assert sum(map(len, asked)) <= 90 < study.result().n_evaluations <= 120
    assert len(asked) <= options.get("rounds", np.inf)


def test_evaluations_that_go_unused_are_named():
    study = bs.Study(D, budget=40, method="kernel")
    study.tell(drawn(100), game(drawn(100)))
    finish(study)
    with pytest.warns(UserWarning, match="lack their complements"):
        study.result()


@pytest.mark.slow
def test_intervals_hold_on_a_design_of_the_users_own():
    """Uniform coalitions, whose sizes are not the estimator's."""
    shares = []
    for seed in range(48):
        value, study = network(D, seed), bs.Study(D, budget=90, seed=seed)
        study.tell(had := drawn(30, seed), value(had))
        finish(study, value)
        (low, high), exact = study.result().interval(), shapley(value, D)
        shares.append(np.mean((low <= exact) & (exact <= high)))
    assert_covers(shares, 0.95)


def test_a_noisy_study_takes_differing_answers_as_repeats():
    rng, study = np.random.default_rng(0), bs.Study(4, noisy=True, budget=320)
    table = np.tile(all_coalitions(4), (20, 1))
    study.tell(table, game(table) + rng.normal(size=len(table)) / 10)
    assert not len(study.ask())
    result = study.result()
    assert result.n_evaluations == 320
    assert np.all(np.abs(result.values - shapley(game, 4)) < 4 * result.std)
    assert result.std.max() < 0.02


def test_unpaired_evaluations_give_an_estimate_with_no_complement():
    """Uniform coalitions show only the middle sizes, which bounds the accuracy."""
    value, study = network(14, 0), bs.Study(14, budget=82)
    had = np.random.default_rng(0).random((80, 14)) < 0.5
    study.tell(had, value(had))
    assert sum(map(len, finish(study, value))) == 2  # the empty and the full coalition
    result, exact = study.result(), shapley(value, 14)
    assert result.n_evaluations == 82
    assert np.linalg.norm(result.values - exact) < 0.25 * np.linalg.norm(exact)
    assert np.mean(np.abs(result.values - exact) < 2 * result.std) >= 0.85


def told_twice(value, again):
    """Two noisy studies of the same answers. The second is also told `again(batches so far)`."""
    once, twice = (bs.Study(6, noisy=True, budget=200, rounds=3) for _ in range(2))
    batches = []
    while len(coalitions := once.ask()):
        np.testing.assert_array_equal(twice.ask(), coalitions)
        batches.append(np.column_stack([coalitions, value(coalitions)]))
        once.tell(coalitions, batches[-1][:, -1])
        for lines in again(batches):
            twice.tell(lines[:, :-1], lines[:, -1])
    assert_same(once.result(), twice.result())


@pytest.mark.parametrize(
    "again",
    [
        lambda batches: [batches[-1], batches[-1][::-1]],
        lambda batches: [np.concatenate(batches)],
        lambda batches: [batches[-1][:9], batches[-1]],
        lambda batches: batches,
    ],
    ids=["at once", "a growing file", "a part, then all", "every file again"],
)
def test_noisy_answers_told_twice_count_once(again):
    rng = np.random.default_rng(0)
    told_twice(lambda s: game(s) + rng.normal(size=len(s)), again)


def test_labels_told_twice_count_once_and_those_that_merely_agree_count_twice():
    rng = np.random.default_rng(0)
    with pytest.warns(UserWarning, match="already told"):
        told_twice(lambda s: rng.random(len(s)) < s.mean(axis=1), lambda all_: [all_[-1]] * 2)
    study = bs.Study(6, noisy=True)
    for _ in range(3):
        study.tell(np.ones(6), 1)
    assert "told of 3 values" in repr(study)


NEW = drawn(3, 1)


@pytest.mark.parametrize(
    ("coalitions", "values", "words"),
    [
        (NEW[:, 1:], [1, 2, 3], "a column for each of the 11"),
        (NEW * 2, [1, 2, 3], "True and False"),
        (pd.DataFrame(NEW, columns=list("abcdefghijk")), [1, 2, 3], "Rename"),
        (NEW, [1, 2], r"must be \(3,\)"),
        (NEW, 1, r"must be \(3,\)"),
        (NEW, np.ones((3, 2)), "2 outputs, and 1 before"),
        (NEW, ["a", "b", "c"], "numbers"),
        (NEW, [1, None, np.inf], "lines: 1, 2"),
        (NEW[[0, 1, 0]], [1, 2, 3], "Line 2 gives 3.*noisy=True"),
        (np.ones(D), 5, "before"),
    ],
)
def test_bad_answers_are_refused_and_lose_nothing(coalitions, values, words):
    study = bs.Study(D, budget=60)
    study.tell(study.ask(9), game(study.ask(9)))
    waiting = study.ask()
    with pytest.raises(ValueError, match=words):
        study.tell(coalitions, values)
    np.testing.assert_array_equal(study.ask(), waiting)
    assert repr(study) == "<Study of 11 players, told of 9 values>"


def test_bad_options_and_files_are_refused(tmp_path):
    with pytest.raises(ValueError, match="too small"):
        bs.Study(D, budget=1)
    bs.explain_game(game, 3).save(tmp_path / "result")
    with pytest.raises(ValueError, match=r"bayeshap\.load"):
        bs.Study.load(tmp_path / "result")
