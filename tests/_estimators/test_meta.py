"""MetaSHAP: its symmetries, its intervals, and its place in the one loop."""

import subprocess
import sys
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
from truth import Counted, least_hits, network, shapley, table_shapley

import bayeshap as bs
from bayeshap._core.evidence import Pairs
from bayeshap._estimators.coalitions.outputs import Outputs
from bayeshap._estimators.coalitions.surrogate import Direct
from bayeshap._estimators.coalitions.unseen import draw_evenly
from bayeshap._estimators.meta.fit import fit_meta, predicted_hyperparameters
from bayeshap._estimators.meta.network import shipped
from cases import synthetic

TRAINING = Path(__file__).parents[2] / "training"


def evidence_of(value, d, n):
    def ask(coalitions):
        return value(coalitions).reshape(len(coalitions), -1)

    empty = Pairs.none(d, *ask(np.repeat([[False], [True]], d, axis=1)))
    pairs = draw_evenly(empty.coalitions, n, np.random.default_rng(0))
    return empty.extended(pairs, ask(pairs), ask(~pairs))


def meta(value, d, **options):
    return bs.explain_game(value, d, method="meta", **options)


def product_game(d, seed=0):
    """A sum of products over players, and its values by Owen's integral."""
    rng = np.random.default_rng(seed)
    slopes, payoffs = rng.normal(size=(4, d)) / d**0.5, rng.normal(size=4)
    nodes, weights = np.polynomial.legendre.leggauss(24)
    factors = 1 + (nodes[:, None, None] + 1) / 2 * np.expm1(slopes)
    terms = factors.prod(axis=2, keepdims=True) * np.expm1(slopes) / factors
    return (lambda s: np.exp(s @ slopes.T) @ payoffs), weights / 2 @ (payoffs @ terms)


@pytest.mark.parametrize("n", [40, 340])  # the network reads all of the pairs, or some
def test_the_order_of_players_and_evaluations_does_not_matter(n):
    rng, seen = np.random.default_rng(1), evidence_of(network(11, 0), 11, n)
    players, pairs, swap = rng.permutation(11), rng.permutation(n), rng.random((n, 1)) < 0.5
    shuffled = replace(
        seen,
        coalitions=(seen.coalitions ^ swap)[pairs][:, players],
        inside=np.where(swap, seen.outside, seen.inside)[pairs],
        outside=np.where(swap, seen.inside, seen.outside)[pairs],
    )
    first, second = fit_meta(seen, shipped()), fit_meta(shuffled, shipped())
    np.testing.assert_allclose(second.mean, first.mean[players], atol=1e-3 * first.spread.min())
    np.testing.assert_allclose(second.spread, first.spread[players], rtol=1e-3)


@pytest.mark.parametrize(("factor", "shift"), [(1e-9, 0), (-1e12, 3e12)])
def test_units_do_not_matter(factor, shift):
    value = network(10, 1)
    first = meta(value, 10, budget=80)
    second = meta(lambda s: factor * value(s) + shift, 10, budget=80)
    np.testing.assert_allclose(second.values / factor, first.values, atol=1e-7)
    np.testing.assert_allclose(second.std / abs(factor), first.std, rtol=1e-4)


@pytest.mark.parametrize("d", [2, 3, 4, 5, 7, 100])
def test_any_number_of_players(d):
    value, exact = product_game(d)
    counted = Counted(value)
    result = meta(counted, d, budget=4 * d + 2)
    assert sum(counted.sizes) <= 4 * d + 2
    np.testing.assert_allclose(result.values.sum(), exact.sum(), atol=1e-10)
    np.testing.assert_allclose(result.draws(5).sum(axis=-1), exact.sum(), atol=1e-10)
    assert (np.abs(result.values - exact) <= 5 * result.std + 1e-10).all()
    assert np.linalg.norm(result.values - exact) < 0.2 * np.linalg.norm(exact)


@pytest.mark.slow
def test_a_thousand_players():
    value, exact = product_game(1000)
    fit = fit_meta(evidence_of(value, 1000, 1250), shipped())
    low, high = fit.interval(0.95)
    assert np.mean((low[:, 0] <= exact) & (exact <= high[:, 0])) >= 0.9
    assert np.linalg.norm(fit.mean[:, 0] - exact) < 0.3 * np.linalg.norm(exact)


def test_exact_once_all_pairs_are_in():
    value = network(7, 2)
    result = meta(value, 7, budget=60).refine(value, budget=200)
    assert result.stop_reason == "exact"
    assert not result.std.any()
    np.testing.assert_allclose(result.values, shapley(value, 7), atol=1e-12)


@pytest.mark.parametrize("k", [3, 20])  # a prior for each output, and one for them all
def test_many_outputs(k):
    parts = [network(9, seed) for seed in range(k)]

    def value(s):
        own = np.column_stack([10.0**i * part(s) for i, part in enumerate(parts)])
        return np.column_stack([own, -own[:, 0], s @ np.arange(9.0), np.ones(len(s))])

    result, exact = meta(value, 9, budget=100), shapley(value, 9)
    np.testing.assert_allclose(result.values[:, k], -result.values[:, 0], atol=1e-12)
    np.testing.assert_allclose(result.values[:, -2:], exact[:, -2:], atol=1e-9)
    low, high = result.interval()
    # The errors within one output go together, so it counts as three trials.
    assert 3 * ((low <= exact) & (exact <= high))[:, :k].mean(0).sum() >= least_hits(3 * k, 0.95)


@pytest.mark.slow
def test_intervals_cover_and_the_network_earns_its_place(monkeypatch):
    games = [network(10, seed) for seed in range(60)]
    exact = np.array([shapley(value, 10) for value in games])

    def measure(method, count=24):
        results = [bs.explain_game(value, 10, budget=80, method=method) for value in games[:count]]
        errors = np.array([result.values for result in results]) - exact[:count]
        half = np.array([result.interval()[1] - result.values for result in results])
        return np.exp(np.log(np.linalg.norm(errors[:24], axis=1)).mean()), np.abs(errors), half

    error, errors, half = measure("meta", len(games))
    # A run's coverage has an sd of about 0.07, so this is 95% less three standard errors.
    assert (errors <= half).mean() > 0.923
    assert np.median(half / errors) < 6  # 2.9 for normal errors of known size
    assert error < 0.75 * measure("kernel")[0]
    constants = dict(np.load(TRAINING / "constants.npz"))
    monkeypatch.setattr("bayeshap._estimators.meta.network.shipped", lambda: constants)
    assert error < measure("meta")[0]


@pytest.mark.slow
def test_intervals_hold_far_past_the_budgets_that_the_prior_was_trained_on():
    held = 0
    for seed in range(4):
        value = network(13, seed)
        low, high = meta(value, 13, budget=1400).interval()
        exact = shapley(value, 13)
        held += np.sum((low <= exact) & (exact <= high))
    assert held >= least_hits(4 * 13, 0.95)


def test_a_close_vote_does_better_than_kernel_shap():
    def vote(s):
        return 1.0 * (s @ np.arange(1, 13) > 39)

    def squared_error(method):
        runs = (bs.explain_game(vote, 12, budget=100, method=method, seed=i) for i in range(3))
        return sum(((run.values - exact) ** 2).sum() for run in runs)

    exact = shapley(vote, 12)
    assert squared_error("meta") < squared_error("kernel")


def test_a_table_under_a_rule_saved_and_refined(tmp_path):
    model, rows = network(10, 3), np.random.default_rng(0).normal(size=(7, 10))
    first = bs.explain(model, rows[:2], rows[2:], method="meta", until=bs.Width(relative=0.3))
    assert first.stop_reason.tolist() == ["met", "met"]
    first.save(tmp_path / "result")
    second = bs.load(tmp_path / "result").refine(model, budget=2500)
    np.testing.assert_array_equal(second.values, first.refine(model, budget=2500).values)
    assert (second.std < first.std).all()
    exact = np.array([table_shapley(model, row, rows[2:]) for row in rows[:2]])
    assert (np.abs(second.values - exact) < 5 * second.std).all()


def test_what_cannot_work_is_refused_before_any_call():
    model, rows = Counted(network(30, 0)), np.random.default_rng(0).normal(size=(20_000, 30))
    with pytest.raises(ValueError, match="noisy"):
        meta(model, 30, noisy=True)
    with pytest.raises(ValueError, match="all 20,000 background rows"):
        bs.explain(model, rows[:1] + 1, rows, method="meta")
    with pytest.raises(ValueError, match="least that works"):
        bs.explain(model, rows[:1] + 1, rows, method="meta", budget=100_000)
    assert not model.sizes


def test_it_runs_without_jax_or_an_optimiser():
    code = (
        "import sys, bayeshap as bs\n"
        "result = bs.explain_game(lambda s: (s @ range(9)) ** 0.5, 9, budget=60, method='meta')\n"
        "assert result.std.all() and not {'jax', 'optax', 'scipy.optimize'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
    assert len((files("bayeshap._estimators.meta") / "weights.npz").read_bytes()) < 2_000_000


@pytest.mark.slow
def test_the_numpy_pass_equals_the_training_one():
    jax = pytest.importorskip("jax")
    from training.differentiable import PriorCase, padded, posterior_mean

    outputs = Outputs.of(evidence_of(network(9, 4), 9, 30))
    hyper = predicted_hyperparameters(outputs.signs, outputs.values, shipped())
    ours = Direct(outputs.signs, outputs.values, hyper).estimate[0][:, 0]
    case = padded(PriorCase.of(outputs.signs, outputs.values[..., 0], ours), 40, 12)
    with jax.enable_x64(True):
        theirs = np.array(jax.jit(posterior_mean)(shipped(), case)[0])
    np.testing.assert_allclose(theirs, case.exact, atol=1e-6)


def test_the_training_games_have_exact_values():
    rng = np.random.default_rng(0)
    for family in ["trees", "machine", "ridges", "awkward", "draw"] * 8:
        game = getattr(synthetic, family)(7, rng)
        np.testing.assert_allclose(game.shapley, shapley(game.value, 7), atol=1e-9)
