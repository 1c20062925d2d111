"""`explain` against a long background, on the models and columns that are hard for it."""

import numpy as np
import pandas as pd
import pytest
from truth import least_hits, network, table_shapley

import bayeshap as bs

SIZE, D = 1500, 6
RNG = np.random.default_rng(0)
BACKGROUND, ROW = RNG.normal(size=(SIZE, D)), RNG.normal(size=D)


def run(model, permutations, seed=0, row=ROW, background=BACKGROUND, **options):
    budget = len(background) + 1 + permutations * (2 * D - 2)
    return bs.explain(model, row[None], background, budget=budget, seed=seed, **options)


def covered(result, exact):
    low, high = result.interval()
    slack = 1e-9 * abs(exact).max()
    return (low[0] - slack <= exact) & (exact <= high[0] + slack)


def assert_calibrated(model, permutations, runs=50, row=ROW, background=BACKGROUND):
    exact = table_shapley(model, row, background)
    results = [run(model, permutations, seed, row, background) for seed in range(runs)]
    hits = np.array([covered(result, exact) for result in results])
    assert hits.sum() >= least_hits(hits.size, 0.95)
    assert hits.sum(axis=0).min() >= least_hits(runs, 0.95, 1e-3 / D)
    return results


@pytest.mark.parametrize("permutations", [8, 100])
def test_coverage_on_a_network(permutations):
    assert_calibrated(network(D, 0), permutations)


@pytest.mark.slow
def test_coverage_with_heavy_tails_and_missing_cells():
    background = np.exp(1.5 * BACKGROUND)
    background[::9, 1] = np.nan

    def model(x):
        return x[:, 0] * np.nan_to_num(x[:, 1], nan=5) * np.tanh(x[:, 2]) + np.log(x[:, 3])

    assert_calibrated(model, 200, row=np.exp(ROW), background=background)


@pytest.mark.slow
def test_coverage_for_a_model_that_is_zero_on_most_rows():
    def model(x):
        return 1.0 * ((x[:, 0] > 1) & (x[:, 1] > 0.5) & (x[:, 2] + x[:, 3] > 0.5))

    assert_calibrated(model, 150, row=np.array([1.5, 0, 1, 0, 0, 0]))


@pytest.mark.slow
def test_coverage_for_a_flag_that_few_rows_have():
    background, row = BACKGROUND.copy(), np.append(ROW[:-1], 0)
    background[:, -1] = background[:, -1] > 2
    assert_calibrated(network(D, 1), 300, row=row, background=background)


def test_a_feature_that_differs_in_three_rows_is_sought_out():
    background, row = BACKGROUND.copy(), np.append(ROW[:-1], 0)
    background[:, -1] = np.arange(SIZE) < 3

    def model(x):
        return np.tanh(x[:, :-1].sum(axis=1)) + 4 * x[:, -1]

    unseen = run(model, 8, row=row, background=background)
    assert unseen.std[0, -1] > 1e-3
    found = run(model, 64, row=row, background=background)
    assert found.values[0, -1] == pytest.approx(-4 * 3 / SIZE, rel=0.02)


def test_an_effect_in_the_far_tail_is_not_called_zero():
    def model(x):
        return x[:, 0] + 3 * (x[:, 1] > 2.6)

    results = assert_calibrated(model, 40)
    assert np.median([result.std[0, 1] for result in results]) > 1e-3


def test_an_unused_feature_is_exactly_zero():
    smooth = network(D - 1, 0)
    result = run(lambda x: smooth(x[:, 1:]), 64)
    assert result.values[0, 0] == result.std[0, 0] == 0

    def steps(x):
        return 1.0 * (x[:, 1] > 1) * (x[:, 2] > 0) * (1 + (x[:, 3] > 0))

    early, late = run(steps, 64), run(steps, 600)
    assert early.values[0, 0] == 0 < early.std[0, 0]
    assert late.values[0, 0] == late.std[0, 0] == 0


def test_a_linear_model_is_nearly_exact_at_once():
    slopes, background = np.arange(1.0, D + 1), np.exp(BACKGROUND)
    result = run(lambda x: x @ slopes, 40, background=background)
    exact = slopes * (ROW - background.mean(axis=0))
    np.testing.assert_allclose(result.values[0], exact, atol=1e-4)
    assert result.std.max() < 1e-4


def test_categories_are_regressed_on_their_levels():
    frame = pd.DataFrame(BACKGROUND).add_prefix("x")
    frame["x0"] = np.array(list("abcdefghij"))[np.arange(SIZE) % 10]
    effects = dict(zip("abcdefghij", RNG.normal(size=10), strict=True))

    def model(x):
        return x["x0"].map(effects).astype(float) + x.iloc[:, 1:].sum(axis=1)

    result = bs.explain(model, frame[:1], frame, budget=SIZE + 1500)
    exact = effects["a"] - np.mean(list(effects.values()))
    assert result.values[0, 0] == pytest.approx(exact, abs=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("rule", [bs.Width(relative=0.05), bs.Sign(), bs.TopK(2)], ids=repr)
def test_coverage_after_stopping(rule):
    model = network(D, 2)
    exact = table_shapley(model, ROW, BACKGROUND)
    results = [bs.explain(model, ROW[None], BACKGROUND, until=rule, seed=s) for s in range(50)]
    assert sum(covered(result, exact).sum() for result in results) >= least_hits(50 * D, 0.95)


def test_a_background_of_near_copies_ends():
    """Nearly every permutation is free, so the budget alone would never stop the run."""
    row = np.ones(40)
    background = np.tile(row, (200, 1))
    background[np.arange(200), np.arange(200) % 40] = 0
    background[0, :3] = 2
    result = bs.explain(
        lambda x: x.prod(axis=1), row[None], background, budget=50_000, sampler="random"
    )
    np.testing.assert_allclose(result.values[0, 3:], 5 / 200)
