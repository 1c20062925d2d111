"""A short run must not be sure of what a few background rows would change."""

import numpy as np
import pytest
from truth import least_hits, table_shapley

import bayeshap as bs
from bayeshap._estimators.permutations.strata import OUTLYING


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


def with_a_rare_effect(kind, seed, n_rows=20, share=0.006, size=3.0):
    """A model whose features 2 to 11 interact, rows, a background, and the exact values of
    features 0 and 1. Those two matter only together, in that share of the background."""
    rng = np.random.default_rng(seed)
    background, rows = rng.normal(size=(2500, 12)), rng.normal(size=(n_rows, 12))
    background[:, 0], rows[:, 0] = rng.integers(5, size=2500), rng.integers(5, size=n_rows)
    background[rng.choice(2500, round(share * 2500), replace=False), 0] = 2.5
    if kind == "hidden":  # no background row triggers it by itself
        background[:, 1], rows[:, 1] = background[:, 1].clip(-2, 2), 2.1
    slopes = rng.normal(size=10)

    def rare(x):
        return size * (x[:, 0] == 2.5) * (x[:, 1] > 2.05 if kind == "hidden" else x[:, 1])

    def model(x):
        pairs = (x[:, 2:6] * np.tanh(x[:, 6:10])).sum(axis=1) / 2
        return x[:, 2:] @ slopes + pairs + (x[:, 9] > 0) * np.sin(x[:, 10] * x[:, 11]) + rare(x)

    truth = np.array([table_shapley(rare, row[:2], background[:, :2]) for row in rows])
    return model, rows, background, truth


def hits_of_the_first_two(result, truth):
    low, high = (bound[:, :2] for bound in result.interval())
    return ((low <= truth) & (truth <= high)).sum(axis=0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "share", "size"),
    [("level", 0.006, 3), ("hidden", 0.006, 2), ("hidden", 0.01, 8)],
    ids=["beside a rare level", "below the screen's limit", "above it"],
)
def test_a_rare_effect_among_ordinary_interactions_is_covered(kind, share, size):
    hits = 0
    for seed in range(6):
        model, rows, background, truth = with_a_rare_effect(kind, seed, 20, share, size)
        hits += hits_of_the_first_two(bs.explain(model, rows, background, seed=seed), truth)
    assert hits.min() >= least_hits(120, 0.95)


@pytest.mark.slow
def test_an_ensemble_covers_a_rare_effect_that_its_members_share():
    model, rows, background, truth = with_a_rare_effect("hidden", 0, n_rows=40, size=6)
    members = [lambda x, s=s: model(x) + s * x[:, 2] for s in np.linspace(-0.02, 0.02, 6)]
    result = bs.explain(bs.Ensemble(members), rows, background)
    assert hits_of_the_first_two(result, truth).min() >= least_hits(40, 0.95)


@pytest.mark.parametrize("budget", [None, 10**6], ids=["shared design", "own designs"])
def test_every_member_that_decides_an_ensembles_width_samples_the_screens_outliers(budget):
    model, rows, background, _ = with_a_rare_effect("hidden", 0, n_rows=1, size=30)
    members = [lambda x, s=s: model(x) + s * x[:, 2] for s in (-0.01, 0, 0.01)]
    options = {"until": bs.Width(0.3), "budget": budget}
    result = bs.explain(bs.Ensemble(members), rows, background, **options)
    first, *others = (member[0].evidence for member in result._record.found.members)
    shown = first.screen.rows[np.abs(first.screen.curvatures[:, 0]) > 10]
    assert len(shown)
    assert (first.strata[shown] >= OUTLYING).all()
    for evidence in others:
        assert (evidence.strata[shown] >= OUTLYING).all()
        assert np.isin(shown, evidence.rows).any()


def test_an_unused_feature_beside_interactions_ends_with_no_width():
    model, rows, background, _ = with_a_rare_effect("hidden", 0, n_rows=1, size=0)
    short = bs.explain(model, rows, background)
    assert short.values[0, 1] == 0 < short.std[0, 1]
    long = bs.explain(model, rows, background, until=bs.Width(relative=0.005))
    assert long.values[0, 1] == 0 == long.std[0, 1]
