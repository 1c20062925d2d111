"""The permutations' engine and sampler, on populations whose rows' values are known."""

import numpy as np
import pytest
from truth import least_hits

from bayeshap._core.evidence import Permutations
from bayeshap._core.population import Covariates, Population
from bayeshap._estimators.permutations.allocation import propose_permutations
from bayeshap._estimators.permutations.columns import Columns
from bayeshap._estimators.permutations.fit import fit_mean, fit_permutations, held_out
from bayeshap._estimators.permutations.regression import Regression
from bayeshap._estimators.permutations.sampler import next_count
from bayeshap._estimators.permutations.strata import Seen


class World:
    """Rows whose permutations give their values plus noise that adds to zero over the players."""

    def __init__(self, size=400, d=5, noise=0.3, weighted=False, covariates=True, noisy=False):
        rng = np.random.default_rng(size + d)
        cells = rng.normal(size=(size, d))
        cells[:, 0] = np.expm1(cells[:, 0]) / 2
        self.cells, self.row, self.noise, self.noisy = cells, rng.normal(size=d), noise, noisy
        self.values = (self.row - cells) * (1 + np.tanh(np.roll(cells, 1, axis=1))) / 2
        self.values += 0.2 * rng.normal(size=(size, d))
        self.weights = rng.dirichlet(np.full(size, 0.5)) if weighted else None
        self.covariates = Covariates(lambda u: cells[u], np.zeros(d, int), {})
        self.known = covariates

    @property
    def exact(self):
        return np.average(self.values, axis=0, weights=self.weights)

    def run(self, n, seed=0, active=True, fit=None, outputs=(1.0,)):
        rng, d = np.random.default_rng(seed), self.values.shape[1]
        totals = self.values.sum(axis=1, keepdims=True) * outputs
        known = (self.covariates, self.row) if self.known else ()
        population = Population(totals, self.weights, *known, noisy=self.noisy)
        evidence, posterior = Permutations.none(d, len(outputs)), None
        while len(evidence) < n:
            count = min(next_count(evidence, population, False), n - len(evidence))
            rows, ranks = propose_permutations(evidence, population, posterior, count, rng, active)
            noise = self.noise * rng.normal(size=(count, d))
            noise -= noise.mean(axis=1, keepdims=True) * (not self.noisy)
            found = (self.values[rows] + noise)[..., None] * outputs
            evidence = evidence.extended(rows, ranks, found)
            posterior = (fit or (lambda e, p: fit_permutations(e, p, None)))(evidence, population)
        return evidence, population, posterior


@pytest.mark.slow
@pytest.mark.parametrize(
    ("world", "n", "options"),
    [
        ({}, 8, {}),
        ({}, 60, {}),
        ({}, 60, {"active": False}),
        ({"size": 100}, 90, {}),
        ({"size": 100}, 350, {}),
        ({"size": 2}, 12, {}),
        ({"size": 1, "covariates": False}, 20, {}),
        ({"covariates": False}, 60, {}),
        ({"weighted": True}, 60, {}),
        ({"weighted": True, "size": 70}, 200, {}),
        ({"noisy": True, "size": 30}, 100, {}),
        ({}, 60, {"active": False, "fit": fit_mean}),
        ({"size": 100}, 95, {"active": False, "fit": fit_mean}),
    ],
)
def test_intervals_are_calibrated(world, n, options):
    world, hits, made, claimed, runs = World(**world), 0, 0, 0, 120
    for seed in range(runs):
        posterior = world.run(n, seed, **options)[2]
        low, high = (end[:, 0] for end in posterior.interval(0.95))
        hits += ((low <= world.exact) & (world.exact <= high)).sum()
        made += ((posterior.mean[:, 0] - world.exact) ** 2).sum()
        claimed += (posterior.spread**2).sum()
        assert (posterior.dof > 2).all()
    assert hits >= least_hits(5 * runs, 0.95)
    assert claimed / made < 2


def test_the_total_is_exact_unless_the_game_is_noisy():
    _, population, posterior = World().run(50)
    assert posterior.mean.sum() == pytest.approx(population.total[0], abs=1e-13)
    assert abs(posterior.scale.sum(axis=2)).max() < 1e-15
    assert np.linalg.eigvalsh(posterior.scale).min() > -1e-15
    assert sum(posterior.sources.values()) == pytest.approx((posterior.spread**2).sum())

    noisy = World(size=10, noisy=True).run(1000)[2]
    assert noisy.scale.sum() == pytest.approx(5 * 0.3**2 / 1000, rel=0.2)


def test_the_variance_between_rows_ends_once_all_are_seen():
    assert World(noise=0.02).run(150)[2].sources["background rows"] > 0
    posterior = World(size=50).run(200)[2]
    assert posterior.sources["background rows"] == 0 < posterior.sources["coalitions"]


def test_the_regression_cuts_the_variance():
    world, variances = World(noise=0.05), np.zeros(2)
    for seed in range(30):
        evidence, population, posterior = world.run(150, seed, active=False)
        variances += [np.trace(fit.scale[0]) for fit in (posterior, fit_mean(evidence, population))]
    assert variances[0] < 0.3 * variances[1]


def test_the_regressors_means_are_those_of_the_population():
    """With every row seen, nothing is left to predict, whatever the columns hold."""
    rng = np.random.default_rng(0)
    cells, levels = rng.normal(size=(90, 40)), np.zeros(40, int)
    cells[:, 1], levels[1] = rng.integers(20, size=90), 20
    cells[::7, 2], cells[:, 3] = np.nan, cells[:, 3] > 1
    row = np.concatenate([[0.5, -1, np.nan, 0], cells[0, 4:]])
    differs = (cells != row) & ~(np.isnan(cells) & np.isnan(row))
    values = differs * np.nan_to_num(cells + cells * cells[:, :1]) + differs * rng.normal(size=40)
    covariates = Covariates(lambda u: cells[u], levels, {})
    for weights in (None, rng.dirichlet(np.ones(90)), rng.dirichlet(np.ones(90))):
        totals = np.column_stack([rng.normal(size=90), values.sum(axis=1)])
        population = Population(totals, weights, covariates, row, lambda u: differs[u])
        evidence = Permutations.none(40, 1).extended(np.arange(90), 0 * differs, values[..., None])
        regression = Regression(population, Seen.of(evidence, population))
        assert abs(regression.predict(values.T.copy(), 1).unseen).max() < 1e-10


def test_a_table_too_long_to_hold_gives_the_same_answer(monkeypatch):
    held = World().run(100)[2]
    monkeypatch.setattr("bayeshap._estimators.permutations.columns.HELD_CELLS", 0)
    monkeypatch.setattr("bayeshap._estimators.permutations.columns.CHUNK_CELLS", 200)
    world = World()
    np.testing.assert_allclose(world.run(100)[2].mean, held.mean, rtol=1e-8)
    assert "plain" not in Columns(world.covariates, 400).covariates.cache


@pytest.mark.parametrize("factor", [1e-12, 1e12])
@pytest.mark.parametrize("weighted", [False, True])
def test_the_outputs_unit_changes_nothing(factor, weighted):
    evidence, _, posterior = World(weighted=weighted).run(600)
    scaled_evidence, _, scaled = World(weighted=weighted).run(600, outputs=(factor,))
    np.testing.assert_array_equal(scaled_evidence.rows, evidence.rows)
    np.testing.assert_allclose(scaled.mean / factor, posterior.mean, rtol=1e-9)
    np.testing.assert_allclose(scaled.spread / factor, posterior.spread, rtol=1e-9)


def test_outputs_are_fitted_apart():
    posterior = World().run(100, outputs=(1.0, -1.0, 0.0, -3.0))[2]
    np.testing.assert_allclose(posterior.mean, posterior.mean[:, :1] * [1, -1, 0, -3], rtol=1e-9)
    np.testing.assert_allclose(posterior.spread, posterior.spread[:, :1] * [1, 1, 0, 3], atol=1e-10)
    assert posterior.trusted


def test_trust_needs_enough_permutations_that_are_not_zero():
    world = World(noise=0)
    assert not world.run(12)[2].trusted
    assert world.run(40)[2].trusted
    world.values[3:] = 0
    assert not world.run(40, active=False)[2].trusted
    world.values[:] = 0
    constant = world.run(8)[2]
    assert constant.trusted
    assert not constant.mean.any()
    assert constant.spread.max() < 1e-18


def test_known_noise_and_a_prior_on_it():
    evidence, population, free = World(size=1, covariates=False).run(40)
    known = fit_permutations(evidence, population, None, noise=2.0)
    np.testing.assert_allclose(known.scale[0], 4 / 40 * (np.eye(5) - 1 / 5))
    prior = fit_permutations(evidence, population, None, n0=40, s0=2.0)
    np.testing.assert_allclose(prior.scale, (known.scale + free.scale) / 2)
    np.testing.assert_allclose(prior.dof, free.dof + 40)


@pytest.mark.parametrize("size", [1, 400])
def test_held_out_errors_have_their_stated_size(size):
    evidence, population, _ = World(size=size).run(300)
    observed, predicted, sd = held_out(evidence, population)
    np.testing.assert_array_equal(observed, evidence.contributions)
    assert np.sqrt(np.mean(((observed - predicted) / sd) ** 2)) == pytest.approx(1, abs=0.1)
    assert size == 1 or (observed - predicted).std() < 0.7 * observed.std()


def test_random_sampling_goes_round_without_replacement():
    rows = World(size=100).run(250, active=False)[0].rows
    assert len(set(rows[:100])) == len(set(rows[100:200])) == 100
    assert len(set(rows[200:])) == 50


def test_weighted_sampling_follows_the_weights():
    world = World(size=30, weighted=True)
    counts = np.bincount(world.run(3000, active=False)[0].rows, minlength=30)
    assert abs(counts - 3000 * world.weights).max() < 3


def test_active_sampling_favours_hard_rows():
    world = World(size=2000, noise=0)
    hard = np.argsort(-abs(world.values.sum(axis=1)))[:100]
    world.values[hard] *= np.random.default_rng(0).uniform(2, 20, (100, 5))
    assert np.isin(world.run(400)[0].rows, hard).sum() > 3 * 400 * 0.05


@pytest.mark.parametrize("weighted", [False, True])
def test_outliers_are_taken_with_certainty_however_light(weighted):
    world = World(size=3000, weighted=weighted)
    world.cells[:10, 0] = np.linspace(8, 30, 10)
    evidence = world.run(400)[0]
    assert np.isin(np.arange(10), evidence.rows).all()


@pytest.mark.parametrize("d", [1, 3, 256, 300])
def test_orders_are_uniform_permutations(d):
    rng, population = np.random.default_rng(0), Population(np.zeros((1, 1)))
    ranks = propose_permutations(Permutations.none(d, 1), population, None, 601, rng, True)[1]
    assert (np.sort(ranks, axis=1) == np.arange(d)).all()
    assert abs(ranks.mean(axis=0) - (d - 1) / 2).max() <= 4.5 * d / np.sqrt(12 * 601)
