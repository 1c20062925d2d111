"""A short run must not be sure of what a few background rows would change."""

import numpy as np
import pytest
from truth import least_hits, table_shapley

import bayeshap as bs


def held(result, truth):
    low, high = result.interval()
    return (low - 1e-9 <= truth) & (truth <= high + 1e-9)


@pytest.mark.parametrize("weighted", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_rule_that_few_ordinary_rows_trigger_is_found(weighted):
    rng = np.random.default_rng(0)
    background, row = rng.uniform(size=(2500, 5)), np.array([1.1, 0.9, 0.2, 0.8, 0.4])
    weights = rng.uniform(0.5, 2, 2500) if weighted else None

    def model(x):  # no row triggers it by itself, so the predictions look additive
        return x[:, 1:].sum(axis=1) + 60 * ((x[:, 0] > 1) & (np.abs(x[:, 2] - 0.5) < 0.003))

    truth = table_shapley(model, row, background, weights)
    assert truth[0] > 0.1
    options = {"background_weights": weights}
    runs = [bs.explain(model, row, background, seed=seed, **options) for seed in range(12)]
    assert sum(held(result, truth)[0, 0] for result in runs) >= least_hits(12, 0.95)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["pairs", "ensemble"])
def test_pairs_and_ensembles_are_screened_too(kind):
    background = np.random.default_rng(1).uniform(size=(1500, 9))
    row = np.array([1.1, *background[0, 1:]])

    def model(x, slope=1.0):
        return slope * x[:, 1:].sum(axis=1) + 200 * (
            (x[:, 0] > 1) & (np.abs(x[:, 2] - 0.5) < 0.003)
        )

    truth = 100 * np.mean(np.abs(background[:, 2] - 0.5) < 0.003)
    members = bs.Ensemble([lambda x, s=s: model(x, s) for s in (0.99, 1, 1.01)])
    for seed in range(3):
        if kind == "pairs":
            result = bs.explain(
                model, row, background, order=2, until=bs.Width(relative=0.5), seed=seed
            )
        else:
            result = bs.explain(members, row, background, seed=seed)
        assert abs(result.values[0, 0] - truth) <= 4 * result.std[0, 0] + 1e-9


def test_an_additive_model_still_ends_after_its_first_round():
    background = np.random.default_rng(0).normal(size=(5000, 12))
    result = bs.explain(lambda x: x @ np.arange(12.0), background[:1], background)
    assert result.stop_reason[0] == "met"
    assert result.n_evaluations[0] < 2 * len(background)
    assert result.std[0, 0] == 0


@pytest.mark.slow
def test_an_uncommon_flag_under_an_exponential_link_is_covered():
    rng = np.random.default_rng(3)
    flags = rng.random((2000, 7)) < [0.05, 0.05, 0.5, 0.5, 0.3, 0.3, 0.5]
    table = np.column_stack([flags, rng.poisson(2, 2000)]).astype(float)
    slopes = np.array([-0.5, 1.7, 0.2, -0.1, 0.3, 0.1, 0.15, 0.15])
    rows = np.unique(table[:150], axis=0)[:60]
    patterns, weights = np.unique(table, axis=0, return_counts=True)

    def model(x):
        return np.exp(x @ slopes)

    truth = np.array([table_shapley(model, row, patterns, weights) for row in rows])
    covered = held(bs.explain(model, rows, table), truth)
    assert covered.sum(axis=0).min() >= least_hits(len(rows), 0.95)


def test_a_feature_that_matters_only_beside_a_rare_flag_is_not_overstated():
    rng = np.random.default_rng(0)
    background, rows = rng.normal(size=(3000, 16)), rng.normal(size=(16, 16))
    background[:, 0], rows[:, :2] = np.arange(3000) < 24, [0, 1.5]
    background[:24, 1] = -1

    def model(x):
        return 10 * x[:, 0] * (x[:, 1] > 0) + x[:, 2:].sum(axis=1) / 2 + x[:, 2] * x[:, 3] / 5

    truth = 5 * 24 / 3000  # half of the step, in the flagged rows
    result = bs.explain(model, rows, background)
    assert held(result, truth)[:, 1].sum() >= least_hits(16, 0.95)
    errors = result.values[:, 1] - truth
    assert abs(errors.mean()) < 3 * errors.std(ddof=1) / 16**0.5


def test_a_run_that_ends_before_it_samples_a_screened_rule_covers_it():
    rng = np.random.default_rng(0)
    background, rows = rng.uniform(size=(2000, 12)), rng.uniform(size=(40, 12))
    background[:16, 1], rows[:, 0] = 0.5, 1.1

    def model(x):
        return x[:, 2:].sum(axis=1) + ((x[:, 0] > 1) & (x[:, 1] == 0.5))

    result = bs.explain(model, rows, background, until=bs.Width(0.5))
    assert np.mean(result.values[:, 0] < 1e-9) > 0.5
    assert held(result, 0.5 * 16 / 2000)[:, 0].sum() >= least_hits(40, 0.95)
