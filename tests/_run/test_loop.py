"""Budgets, seeds, batches and stop reasons, through explain and explain_game."""

import re
import subprocess
import sys

import numpy as np
import pytest
from truth import Counted, assert_covers, network, shapley, table_shapley

import bayeshap as bs

D = 9
MODEL = network(D, 1)
DATA = np.random.default_rng(1).normal(size=(300, D))
ESTIMATORS = {
    "game": lambda f, **options: bs.explain_game(f, D, **options),
    "baseline": lambda f, **options: bs.explain(f, DATA[0], DATA[1], **options)[0],
    "background": lambda f, **options: bs.explain(f, DATA[0], DATA[1:], **options)[0],
}
BUDGETS = {"game": 101, "baseline": 101, "background": 3001}
every_estimator = pytest.mark.parametrize("estimator", ESTIMATORS)


@every_estimator
def test_the_budget_is_spent_in_bounded_batches_and_never_exceeded(estimator):
    model, budget = Counted(MODEL), BUDGETS[estimator]
    result = ESTIMATORS[estimator](model, budget=budget, batch_size=37)
    assert result.stop_reason == "budget"
    assert budget - 2 * D < sum(model.sizes) == result.n_evaluations <= budget
    assert max(model.sizes) <= 37
    whole = ESTIMATORS[estimator](MODEL, budget=budget)
    np.testing.assert_allclose(result.values, whole.values, atol=1e-9)


@every_estimator
def test_a_small_budget_is_refused_at_once_with_the_least_that_works(estimator):
    model = Counted(MODEL)
    with pytest.raises(ValueError, match="too small") as refusal:
        ESTIMATORS[estimator](model, budget=1)
    least = int(re.search(r"works is budget=(\d+)", str(refusal.value))[1])
    with pytest.raises(ValueError, match="too small"):
        ESTIMATORS[estimator](model, budget=least - 1)
    assert not model.sizes
    assert np.isfinite(ESTIMATORS[estimator](model, budget=least).interval()).all()


@every_estimator
def test_the_seed_decides_the_answer(estimator):
    first, again, other = (
        ESTIMATORS[estimator](MODEL, budget=BUDGETS[estimator], seed=s) for s in (5, 5, 6)
    )
    np.testing.assert_array_equal(first.draws(5), again.draws(5))
    assert not np.array_equal(first.values, other.values)


@every_estimator
def test_a_constant_model_stops_early_with_zeros(estimator):
    result = ESTIMATORS[estimator](lambda x: np.full(len(x), 0.1))
    assert result.stop_reason in ("met", "exact")
    assert result.n_evaluations < 3000
    assert not np.any(result.interval())


@every_estimator
def test_a_rule_cut_short_warns_once_with_a_forecast(estimator):
    with pytest.warns(UserWarning, match=r"About [\d,]+ to [\d,]+ more evaluations") as caught:
        result = ESTIMATORS[estimator](
            MODEL, budget=BUDGETS[estimator], until=bs.Width(relative=1e-4)
        )
    assert [warning.filename for warning in caught] == [__file__]
    assert result.stop_reason == "budget"
    assert "rule not met" in str(result)


def test_a_rows_answer_is_the_same_in_any_batch():
    together = bs.explain(MODEL, DATA[:34], DATA, budget=1500)
    alone = bs.explain(MODEL, DATA[33], DATA, budget=1500)
    assert together.n_evaluations[33] == alone.n_evaluations[0]
    np.testing.assert_allclose(together[33].draws(3), alone[0].draws(3), atol=1e-9)


def test_a_rule_too_strict_for_sampling_ends_exact_where_the_budget_allows():
    model, data = network(6, 2), DATA[:, :6]
    result = bs.explain(model, data[0], data, until=bs.Width(absolute=1e-9), budget=10**6)
    assert result.stop_reason.tolist() == ["exact"]
    assert result.n_evaluations[0] <= 2 * len(data) * 2**6
    np.testing.assert_allclose(result.values[0], table_shapley(model, data[0], data), atol=1e-12)


def test_many_outputs_share_their_evaluations():
    other = network(D, 2)
    model = Counted(lambda x: np.stack([MODEL(x), other(x)], axis=1))
    result = bs.explain(model, DATA[:2], DATA[2:], budget=4000)
    assert result.values.shape == (2, D, 2)
    assert sum(model.sizes) <= 2 * 4000
    exact = table_shapley(model.function, DATA[1], DATA[2:])
    assert (abs(result.values[1] - exact) <= 5 * result.std[1]).all()


@pytest.mark.slow
@pytest.mark.parametrize("estimator", ["game", "background"])
def test_intervals_hold_the_exact_value_as_often_as_they_claim(estimator):
    shares = {0.95: [], 0.5: []}
    for game in range(10):
        model = network(D, 100 + game)
        exact = (
            shapley(model, D) if estimator == "game" else table_shapley(model, DATA[0], DATA[1:])
        )
        for seed in range(6 * game, 6 * game + 6):
            result = ESTIMATORS[estimator](model, budget=BUDGETS[estimator] * 0.7 // 1, seed=seed)
            for level, held in shares.items():
                low, high = result.interval(level)
                held.append(np.mean((low <= exact) & (exact <= high)))
    assert_covers(shares[0.95], 0.95, most_error=0.015)
    assert_covers(shares[0.5], 0.5, most_error=0.035)
    # This allows intervals 1.4 times too wide, which hold 65.5% at this level.
    assert_covers(1 - np.array(shares[0.5]), 1 - 0.655, most_error=0.035)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "magic"}, "'permutation'"),
        ({"sampler": "best"}, "'active'"),
        ({"budget": 100.5}, "whole number"),
        ({"seed": None}, "whole number"),
        ({"batch_size": 0}, "at least 1"),
        ({"until": 0.05}, "stopping rule"),
        ({"engine": "nuts"}, "Conjugate"),
        ({"antithetic": False}, "permutation"),
        ({"method": "owen", "engine": bs.Conjugate(noise=1)}, "no priors"),
        ({"method": "exact", "noisy": True}, "no exact answer"),
        ({"until": bs.TopK(10)}, "no top 10 of 9"),
        ({"until": bs.Width(1) | bs.Sign("age")}, "'age'.*'x0'"),
        ({"feature_names": ["a"] * D}, "distinct"),
    ],
)
def test_impossible_options_are_refused_before_any_call(options, message):
    model = Counted(MODEL)
    with pytest.raises((ValueError, TypeError), match=message):
        bs.explain_game(model, D, **options)
    assert not model.sizes


def test_a_run_loads_no_heavy_library():
    program = (
        "import sys, bayeshap as bs\n"
        "bs.explain_game(lambda s: s.sum(axis=1) ** 3, 9, budget=60), bs.NumPyro\n"
        "heavy = {'jax', 'arviz_base', 'arviz_plots', 'matplotlib', 'pandas', 'scipy.stats'}\n"
        "print(sorted(heavy & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"


def test_a_users_sampler_keeps_the_prediction_and_ignores_the_batch_size():
    def sampler(inputs, keep, rng):
        return np.where(keep, inputs, rng.normal(size=inputs.shape))

    small, large = (
        bs.explain(MODEL, DATA[0], DATA, removal=sampler, budget=4000, batch_size=size)
        for size in (300, None)
    )
    np.testing.assert_allclose(small.values, large.values, atol=1e-9)
    np.testing.assert_allclose(small.predictions, MODEL(DATA[:1]))


def test_one_bad_answer_loses_none_of_the_others_in_its_batch(tmp_path):
    def spoilt(s):
        return np.where((np.arange(len(s)) == 5) & (len(s) > 2), np.nan, MODEL(s))

    options = {"method": "exact", "checkpoint": tmp_path / "file"}
    with pytest.raises(ValueError, match="returned NaN") as caught:
        bs.explain_game(spoilt, D, **options)
    refined, resumed = Counted(MODEL), Counted(MODEL)
    for result in (
        caught.value.partial_result.refine(refined),
        bs.explain_game(resumed, D, **options),
    ):
        np.testing.assert_allclose(result.values, shapley(MODEL, D), atol=1e-12)
    # Each asks the one bad input again, after its check of the model.
    assert (sum(refined.sizes), sum(resumed.sizes)) == (1 + 4, 1 + 26)
