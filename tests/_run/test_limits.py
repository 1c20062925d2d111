"""Limits on rounds and on time, and the table of what was paid for."""

import time

import numpy as np
import pytest
from run_cases import CASES, TEXT, TRAIN, Counted, assert_same, game, on_texts, score
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeRegressor

import bayeshap as bs

pytestmark = pytest.mark.filterwarnings("error")
PLAIN = ["game", "kernel", "permutation", "meta", "owen", "text", "image"]


@pytest.mark.parametrize(("name", "rounds"), [*zip(PLAIN, [3, 1, 2, 1, 1, 2, 1], strict=True)])
def test_the_budget_is_spent_in_so_many_calls(name, rounds):
    case = CASES[name]
    model = Counted(case.model)
    result = case(model, rounds=rounds)
    assert model.calls <= rounds
    assert 0.9 * case.budget < model.inputs == result.n_evaluations <= case.budget


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"until": bs.Width(relative=0.2)}, "met"),
        ({"method": "exact"}, "exact"),
        ({"noisy": True, "budget": 400}, "budget"),
        ({"noisy": True, "order": 2, "budget": 3000}, "budget"),
    ],
)
def test_two_rounds_are_enough_for_other_options(options, reason):
    model = Counted(game)
    result = bs.explain_game(model, 12, rounds=2, **options)
    assert model.calls <= 2
    assert (result.stop_reason, result.n_evaluations) == (reason, model.inputs)


def test_the_last_round_of_an_ensemble_is_large_enough_for_the_rule():
    members = [Counted(game), Counted(lambda coalitions: 1.0001 * game(coalitions))]
    rule = bs.Width(relative=0.02)
    result = bs.explain_game(bs.Ensemble(members), 12, until=rule, budget=1200, rounds=2)
    assert result.stop_reason == "met"
    assert [member.calls for member in members] == [2, 2]


def test_a_new_checkpoint_costs_no_round(tmp_path):
    model = Counted(game)
    result = bs.explain_game(model, 12, budget=100, rounds=2, checkpoint=tmp_path / "run")
    assert (model.calls, model.inputs) == (2, result.n_evaluations)


def test_refine_is_not_bound_by_the_first_calls_rounds():
    assert CASES["game"](rounds=1).refine(game, budget=200).n_evaluations > 190


@pytest.mark.parametrize("name", PLAIN)
def test_evaluations_are_those_that_were_paid_for(name, tmp_path):
    case, paid = CASES[name], []

    def model(batch):
        paid.extend(case.model(batch))
        return case.model(batch)

    result = case(model)
    result.save(tmp_path / "file")
    table = bs.load(tmp_path / "file").evaluations()
    assert list(table) == [*result.feature_names, "value"]
    assert set(table["value"]) == set(paid)
    assert len(table) == result.n_evaluations
    if case.entry == "explain_game":
        np.testing.assert_allclose(game(table.iloc[:, :-1].to_numpy()), table["value"], atol=1e-12)


def test_evaluations_name_their_outputs_apart_from_the_features():
    assert list(bs.explain_game(np.copy, 1, feature_names=["value"]).evaluations()) == [
        "value",
        "value_",
    ]
    assert list(bs.explain_game(np.copy, 2).evaluations())[2:] == ["value[0]", "value[1]"]
    with pytest.raises(TypeError, match="a game, a text or an image"):
        CASES["table"]().evaluations()


@pytest.fixture
def slow(monkeypatch):
    """Makes a model take a millisecond an input, on a clock that nothing else moves."""
    now = [time.time()]
    monkeypatch.setattr(time, "time", lambda: now[0])

    def slowed(model):
        def timed(batch):
            now[0] += len(batch) / 1000
            return model(batch)

        return Counted(timed)

    return slowed


@pytest.mark.parametrize("rows", [1, 6, 32])
def test_the_time_is_used_and_shared_fairly(slow, rows):
    model, seconds = slow(score), 0.3 * rows + 1
    result = bs.explain(model, TRAIN[:rows], np.tile(TRAIN, (5, 1)), budget=10**4, seconds=seconds)
    assert set(result.stop_reason) == {"time"}
    assert "time limit" in str(result.summary())
    assert 1000 * seconds <= model.inputs <= 1100 * seconds
    used = result.n_evaluations - 201
    assert used.sum() > 0.8 * (1000 * seconds - 200)
    assert used.max() < 1.5 * used.min()


@pytest.mark.parametrize("name", ["game", "text", "image", "loss", "global"])
def test_every_entry_point_stops_on_time_and_refine_goes_on(slow, name):
    case = CASES[name]
    model = slow(case.model)
    result = case(model, seconds=case.budget / 1500)
    assert np.all(result.stop_reason == "time")
    assert np.isfinite(result.interval()).all()
    assert model.inputs < 0.85 * case.budget
    assert np.all(result.refine(case.model).stop_reason == "budget")


def test_time_to_spare_changes_no_answer():
    assert_same(CASES["table"](seconds=1e6), CASES["table"]())


def test_rows_that_time_never_reached_are_named(slow):
    with pytest.warns(UserWarning, match=r"before a first estimate for \d+ of 20 rows.*NaN"):
        result = bs.explain(slow(score), TRAIN[:20], TRAIN, budget=400, seconds=0.5)
    assert np.isfinite(result.refine(score).values).all()


def test_the_exact_path_says_that_it_overran():
    model = LinearRegression().fit(TRAIN, score(TRAIN))
    with pytest.warns(UserWarning, match="took longer than seconds"):
        assert bs.explain(model, TRAIN[0], TRAIN, seconds=1e-6).stop_reason == "exact"


def test_a_list_of_texts_shares_the_time(slow):
    model = slow(on_texts)
    results = bs.explain_text(model, [TEXT] * 3, budget=1000, seconds=0.3)
    assert [result.stop_reason for result in results] == ["time"] * 3
    assert min(result.n_evaluations for result in results) > 70
    assert model.inputs < 330


def test_a_rule_that_time_cut_short_warns(slow):
    with pytest.warns(UserWarning, match=r"time ran out before Width\(absolute=0.000269\) held"):
        bs.explain_game(slow(game), 12, until=bs.Width(0.0002688528663445084), seconds=0.1)


@pytest.mark.parametrize(
    "option",
    [{"seconds": 0}, {"seconds": "1"}, {"seconds": np.nan}, {"rounds": 0}, {"rounds": 1.5}],
)
def test_bad_limits_are_refused_before_any_call(option):
    with pytest.raises((TypeError, ValueError), match=next(iter(option))):
        CASES["game"](Counted(game, 1, AssertionError), **option)


def test_a_time_limit_leaves_exact_interactions_for_refine():
    rows = np.random.default_rng(0).normal(size=(100, 3))
    scores = np.column_stack([rows[:, 0] * rows[:, 1], rows[:, 2]])
    tree = DecisionTreeRegressor(max_depth=4, random_state=0).fit(rows, scores)
    options = {"order": 2, "target": np.arange(100) % 2}
    whole = bs.explain(tree, rows, rows, **options)
    with pytest.warns(UserWarning, match="before a first estimate for 36 of 100"):
        cut = bs.explain(tree, rows, rows, seconds=1e-9, **options)
    assert np.isnan(cut.interactions.values[64:]).all()
    np.testing.assert_array_equal(cut.interactions.values[:64], whole.interactions.values[:64])
    np.testing.assert_array_equal(cut.refine(tree).interactions.values, whole.interactions.values)
