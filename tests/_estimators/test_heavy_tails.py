"""Where a few rows carry much of a value, and where sampling may end in enumeration."""

import numpy as np
import pytest
from scipy.special import expit
from truth import all_coalitions, least_hits, shapley, table_shapley

import bayeshap as bs

RNG = np.random.default_rng(0)
X = RNG.normal(size=(3000, 5)) + RNG.normal(size=(3000, 1)) / 2
SLOPES = np.array([1.6, -1.2, 0.9, 0.6, -0.3])
COALITIONS = all_coalitions(5)
SHARES = shapley(lambda coalitions: np.eye(32), 5).T  # from the 32 worths to the 5 values


def held(result, exact):
    low, high = result.interval()
    return (low - 1e-9 <= exact) & (exact <= high + 1e-9)


def log_loss_values(rows, labels, background, shift):
    others = background * SLOPES @ ~COALITIONS.T + shift
    chances = np.array([expit(own + others).mean(axis=0) for own in rows * SLOPES @ COALITIONS.T])
    return np.log(np.where(labels[:, None], chances, 1 - chances)) @ SHARES


@pytest.fixture(scope="module")
def counts():
    """An exponential link on columns with a few cells dozens of standard deviations out."""
    table = np.column_stack(
        [np.floor(np.exp(1.7 * X[:, :3])), X[:, 3:], RNG.normal(size=(3000, 5))]
    )
    slopes = np.r_[[3, 1.5, -2] / table[:, :3].max(axis=0), np.full(7, 0.15)]
    rows, theirs, exact = table[:80], np.exp(table[80:] * slopes), 0
    for node, weight in zip(*np.polynomial.legendre.leggauss(6), strict=True):  # Owen's integral
        steps = np.exp(rows * slopes)[:, None] - theirs
        mixed = theirs + (node + 1) / 2 * steps
        exact += weight / 2 * (mixed.prod(axis=2, keepdims=True) * steps / mixed).mean(axis=1)
    return lambda x: np.exp(x @ slopes), rows, table[80:], exact


@pytest.mark.slow
def test_every_long_tailed_feature_is_covered_and_has_no_bias(counts):
    *case, exact = counts
    result = bs.explain(*case, until=bs.Width(relative=0.1))
    assert held(result, exact).sum(axis=0).min() >= least_hits(80, 0.95, 1e-4)
    errors = result.values - exact
    assert (abs(errors.mean(axis=0)) < 3.9 * errors.std(axis=0) / 80**0.5).all()
    importance = result.importance(1 - 1e-4).loc[list(result.feature_names)]
    truth = abs(exact).mean(axis=0)
    assert ((importance["lower"] <= truth) & (truth <= importance["upper"])).all()


def test_intervals_hold_at_the_least_budget(counts):
    *case, exact = counts
    result = bs.explain(*case, budget=len(case[2]) + 1 + 8 * 18)
    assert held(result, exact).sum() >= least_hits(exact.size, 0.95)


@pytest.mark.slow
@pytest.mark.parametrize(("shift", "side"), [(-7.5, 1), (0, -1)], ids=["rare", "confidently wrong"])
def test_the_log_loss_is_covered_where_few_rows_make_the_mean(shift, side):
    rows, labels = X[np.argsort(-side * X @ SLOPES)[:120:2]], np.ones(60, bool)
    exact = log_loss_values(rows, labels, X, shift)
    result = bs.explain_loss(
        lambda x: expit(x @ SLOPES + shift), rows, labels, X, loss="log", budget=20_000
    )
    assert held(result, exact).mean() * 240 >= least_hits(240, 0.95)  # five errors add up to zero


def smooth(x):
    return np.tanh(x @ SLOPES)


@pytest.mark.parametrize(
    ("explain", "case", "options"),
    [
        (bs.explain, (X[0], X[-400:]), {}),
        (bs.explain_loss, (X[0], 0.5, X[-2500:]), {}),
        (bs.explain_global, (X[:30], X[:30, 0], X[-50:]), {"population": False}),
    ],
)
def test_sampling_and_then_enumerating_costs_no_more_than_enumerating(
    explain, case, options, tmp_path
):
    exact = explain(smooth, *case, method="exact", **options)
    result = explain(smooth, *case, until=bs.Width(absolute=1e-9), **options)
    assert len(result._record.runs[0].history) > 2
    loose = explain(smooth, *case, until=bs.Width(relative=0.3), **options)
    assert np.all(loose.stop_reason == "met")
    loose.save(tmp_path / "loose")
    refined = bs.load(tmp_path / "loose").refine(smooth, until=bs.Width(absolute=1e-9))
    assert result.n_evaluations == exact.n_evaluations
    assert refined.n_evaluations <= exact.n_evaluations + 32  # refine checks the model
    for found in (result, refined):
        assert np.all(found.stop_reason == "exact")
        np.testing.assert_allclose(found.values, exact.values, atol=1e-12)
    if explain is bs.explain:
        np.testing.assert_allclose(result.values[0], table_shapley(smooth, *case), atol=1e-12)


@pytest.mark.parametrize("loss", ["log", lambda p, y: (p - y) ** 2], ids=["log", "own"])
@pytest.mark.parametrize("events", [0, 3])
def test_too_few_rows_of_a_class_give_a_warning(events, loss):
    case = (lambda x: expit(x @ SLOPES - 7.5), X[:200], np.arange(200) < events, X[-100:])
    with pytest.warns(UserWarning, match="200 rows can't speak for their population"):
        result = bs.explain_global(*case, loss=loss)
    assert not result.diagnose().trustworthy


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
def test_population_intervals_are_about_as_wide_as_the_sampling_error():
    labels = RNG.random(3000) < expit(X @ SLOPES)
    values, runs, hits, widths = log_loss_values(X, labels, X[-60:], 0), 30, 0, 0
    for seed in range(runs):
        drawn = np.random.default_rng(seed).integers(3000, size=200)
        case = (lambda x: expit(x @ SLOPES), X[drawn], labels[drawn], X[-60:])
        result = bs.explain_global(*case, loss="log", seed=seed)
        hits += held(result, values.mean(axis=0)).sum()
        widths += np.diff(result.interval(), axis=0)[0] / runs
    assert hits >= least_hits(5 * runs, 0.95)
    assert (widths < 1.25 * 3.92 * values.std(axis=0) / 200**0.5).all()
