"""Active sampling of permutations: balance and contrast cut the error, and favour no row."""

import itertools
import math

import numpy as np
import pytest
from scipy import stats
from truth import least_hits

import bayeshap as bs
from bayeshap._core.evidence import Permutations
from bayeshap._core.population import Covariates, Population
from bayeshap._estimators.permutations.allocation import propose_permutations
from bayeshap._estimators.permutations.balance import (
    balanced,
    contrasted,
    neighbours,
    similarity_of,
    uniform_ranks,
)
from bayeshap._estimators.permutations.strata import strata_of

SLOPES = np.array([0.2, -3, 0, 1.5, 0])


def population(size, unit=1.0):
    cells = np.random.default_rng(size).normal(size=(size, 5))
    covariates = Covariates(lambda rows: cells[rows], np.zeros(5, int), {})
    totals = unit * np.tanh(cells @ SLOPES / 4)[:, None]
    return cells, Population(totals, None, covariates, np.zeros(5))


@pytest.mark.slow
def test_balanced_samples_give_each_row_of_a_pool_the_same_chance():
    similarity, rng, runs = similarity_of(population(200)[1]), np.random.default_rng(0), 2000
    pools, counts = np.split(np.arange(200), [3, 20, 43, 90]), [1, 14, 11, 7, 9]
    taken = np.zeros(200)
    for _ in range(runs):
        picks = balanced(similarity, pools, counts, rng)
        assert [len(set(each)) for each in picks] == counts
        taken[np.concatenate(picks)] += 1
    for pool, count in zip(pools, counts, strict=True):
        assert taken[pool].sum() == runs * count
        low, high = stats.binom.interval(1 - 0.001 / 200, runs, count / len(pool))
        assert low <= taken[pool].min() <= taken[pool].max() <= high


@pytest.mark.parametrize("count", [40, 960])
def test_balanced_samples_match_the_pool_in_the_cells_that_matter(count):
    (cells, people), rng, runs = population(1000), np.random.default_rng(0), 200
    similarity = similarity_of(people)
    assert similarity.players[:2].tolist() == [1, 3]
    picks = [balanced(similarity, [np.arange(1000)], [count], rng)[0] for _ in range(runs)]
    made = ((cells[picks].mean(axis=1) - cells.mean(axis=0)) ** 2).sum(axis=0)
    by_chance = cells.var(axis=0, ddof=1) * (1 / count - 1 / 1000)
    assert (made / by_chance)[[1, 3]].max() < stats.chi2.ppf(0.001, runs) / 2
    assert (made / by_chance).max() < stats.chi2.ppf(0.999, runs)


def test_the_outputs_unit_and_sign_leave_the_similarity_alone():
    one, other = (similarity_of(population(300, unit)[1]) for unit in (1.0, -3e9))
    np.testing.assert_array_equal(one.importance, other.importance)
    np.testing.assert_array_equal(one.scores(np.arange(300)), other.scores(np.arange(300)))


@pytest.mark.slow
def test_a_round_draws_each_row_of_a_stratum_with_the_same_chance():
    people, rng, runs = population(300)[1], np.random.default_rng(0), 500
    taken = np.zeros(300)
    for _ in range(runs):  # the budget cuts the round short of what was thought sure
        rows = propose_permutations(Permutations.none(5, 1), people, None, 60, rng, True, 45)[0]
        taken[np.unique(rows[:35])] += 1
    labels = strata_of(people).labels
    for members in (labels == label for label in np.unique(labels)):
        low, high = stats.binom.interval(1 - 0.001 / 300, runs, taken[members].mean() / runs)
        assert low <= taken[members].min() <= taken[members].max() <= high


def test_only_first_permutations_of_one_stratum_are_paired():
    people, rows = population(300)[1], np.random.default_rng(0).integers(300, size=200)
    strata = strata_of(people)
    first, second = neighbours(rows, strata, similarity_of(people))
    np.testing.assert_array_equal(strata.labels[rows[first]], strata.labels[rows[second]])
    paired, firsts = [*first, *second], np.unique(rows, return_index=True)[1]
    assert len(set(paired)) == len(paired) >= len(firsts) - len(strata.sizes)
    assert set(paired) <= set(firsts)


@pytest.mark.parametrize("d", [1, 2, 3, 4, 5])
def test_contrasted_orders_are_uniform(d):
    rng, n = np.random.default_rng(0), 12_000
    orders, counts = np.unique(
        contrasted(uniform_ranks(n, d, rng), rng), axis=0, return_counts=True
    )
    assert orders.tolist() == [list(order) for order in itertools.permutations(range(d))]
    low, high = stats.binom.interval(1 - 0.001 / len(counts), n, 1 / math.factorial(d))
    assert low <= counts.min() <= counts.max() <= high


@pytest.mark.parametrize("d", [8, 200])
def test_contrasted_orders_cancel_the_error_of_a_smooth_game(d):
    rng, n = np.random.default_rng(0), 4000
    ranks = uniform_ranks(n, d, rng)
    # In a game that is cubic in a coalition's size, the error is a parabola in the rank.
    one, other = ((r[:, 0] - (d - 1) / 2) ** 2 for r in (ranks, contrasted(ranks, rng)))
    assert np.corrcoef(one, other)[0, 1] < -0.5


@pytest.mark.slow
@pytest.mark.parametrize("threshold", [1, 3, 4, 6])
def test_intervals_hold_where_only_one_place_in_the_order_counts(threshold):
    """The hardest case for orders that depend on each other: they might err alike."""
    background, runs = np.random.default_rng(0).random((600, 12)), 50
    hits = made = claimed = 0
    for seed in range(runs):
        result = bs.explain(
            lambda x: 1.0 * ((x > 1).sum(axis=1) >= threshold),
            np.full(12, 2.0),
            background,
            budget=4000,
            seed=seed,
        )
        low, high = result.interval(0.95)
        hits += ((low <= 1 / 12) & (high >= 1 / 12)).sum()
        made += ((result.values - 1 / 12) ** 2).sum()
        claimed += (((high - low) / 3.92) ** 2).sum()
    assert hits >= least_hits(12 * runs, 0.95)
    assert made / claimed < stats.chi2.ppf(0.999, 11 * runs) / (11 * runs)


@pytest.mark.slow
def test_a_run_that_dear_permutations_may_cut_short_starts_evenly():
    rng, runs = np.random.default_rng(0), 150
    background = rng.normal(size=(400, 30)) * (rng.random((400, 1)) < 0.28)
    background[:, :2] = rng.normal(size=(400, 2))
    row, budget = np.zeros(30), 401 + 8 * 58
    dear = []
    for seed in range(runs):
        result = bs.explain(lambda x: (x**2).sum(axis=1), row, background, budget=budget, seed=seed)
        first = result._record.runs[0].evidence.rows[:8]
        dear.append((background[first, 2] != 0).sum())
    low, high = stats.binom.interval(0.999, 8 * runs, (background[:, 2] != 0).mean())
    assert low <= sum(dear) <= high


@pytest.mark.slow
@pytest.mark.parametrize(("size", "count"), [(64, 32), (64, 8), (200, 100)])
def test_balance_adds_little_variance_to_what_is_not_balanced(size, count):
    """Whatever the table, not just on average: few possible samples might all err alike."""
    similarity, rng, runs = similarity_of(population(size)[1]), np.random.default_rng(0), 600
    picks = [balanced(similarity, [np.arange(size)], [count], rng)[0] for _ in range(runs)]
    assert len(np.unique(np.sort(picks), axis=0)) == runs
    others = rng.normal(size=(size, 200))
    made = ((others[picks].mean(axis=1) - others.mean(axis=0)) ** 2).sum(axis=0)
    by_chance = others.var(axis=0, ddof=1) * (1 / count - 1 / size)
    assert (made / by_chance).max() < 1.2 * stats.chi2.ppf(1 - 0.001 / 200, runs)
