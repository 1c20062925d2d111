"""Stopping rules, first on posteriors made by hand and then in whole runs."""

import numpy as np
import pytest
from scipy.stats import norm
from truth import least_hits, network, shapley, table_shapley

import bayeshap as bs
from bayeshap._core.posterior import MOST_DOF, Posterior


def verdict(rule, mean, std, look=0, dof=MOST_DOF):
    mean = np.array(mean, float)[:, None]
    scale = np.diag(np.broadcast_to(std, len(mean)) ** 2.0)[None]
    posterior = Posterior(mean, scale, np.full(mean.shape, dof))
    return rule._test(posterior, "abcdefgh"[: len(mean)], look)


@pytest.mark.parametrize(
    ("rule", "mean", "std", "expected"),
    [
        (bs.Width(absolute=0.393), [1, 2], 0.1, "met"),
        (bs.Width(absolute=0.391), [1, 2], 0.1, None),
        (bs.Width(relative=0.2), [1, -2], 0.1, "met"),
        (bs.Width(relative=0.2, level=0.99), [1, -2], 0.1, None),
        (bs.Sign(), [1, -1, 0.001], 0.001, "met"),
        (bs.Sign(tolerance=0), [1, -1, 0.001], 0.001, None),
        (bs.Sign(tolerance=0), [1, -1, 0], [0.1, 0.1, 0], "met"),
        (bs.Sign(), [1, -1, 0.001], 0.1, None),
        (bs.Sign(["a", 1]), [1, -1, 0.001], 0.1, "met"),
        (bs.TopK(1), [1, -3, 2], 0.1, "met"),
        (bs.TopK(1), [1, -2, 2], 0.1, None),
        (bs.TopK(1, by="positive"), [1, -2, 2], 0.1, "met"),
        (bs.TopK(1, by="negative"), [-2, -2, 5], 0.1, None),
        (bs.TopK(1), [1, -2, 2], 0.001, "tied"),
        (bs.TopK(1), [1, -2, 2], 0, "tied"),
        (bs.TopK(1, tolerance=0), [1, -2, 2], 0, None),
        (bs.TopK(2), [1, -2, 2], 0.1, "met"),
        (bs.TopK(2, ordered=True), [1, -2, 2], 0.1, None),
        (bs.TopK(2, ordered=True), [1, -2, 2], 0.001, "tied"),
        (bs.TopK(1) & bs.Sign(), [1, -2, 2], 0.001, "tied"),
        (bs.TopK(1) | bs.Sign(), [1, -2, 2], 0.001, "met"),
        (bs.Sign() & bs.TopK(1), [1, -2, 2], 0.1, None),
        (bs.TopK(1) | bs.Width(1e-9), [1, -2, 2], 0.001, "tied"),
    ],
    ids=str,
)
def test_verdicts(rule, mean, std, expected):
    assert verdict(rule, mean, std) == expected


def test_the_looks_together_risk_at_most_alpha():
    def risk_taken(rule, look):
        low, high = 0, 8
        for _ in range(25):
            z = (low + high) / 2
            low, high = (low, z) if verdict(rule, [z], 1, look) else (z, high)
        return norm.sf(low)

    single = bs.Sign(tolerance=0, alpha=0.1)
    assert 0.08 < sum(risk_taken(single, look) for look in range(30)) < 0.1
    assert risk_taken(single | single, 0) == pytest.approx(risk_taken(single, 0) / 2, rel=1e-3)


def test_more_features_and_heavier_tails_need_more_evidence():
    assert verdict(bs.Sign(), [2.6], 1)
    assert not verdict(bs.Sign(), [2.6] * 8, 1)
    assert not verdict(bs.Sign(), [2.6], 1, dof=4)


@pytest.mark.slow
def test_a_near_tie_is_seldom_called_the_wrong_way():
    d, runs, wrong = 10, 60, 0
    inner = network(d, 3)
    shift = np.linspace(1, 0.1, d) - shapley(inner, d)
    shift[1] += 0.1 - 1e-6  # just behind the first
    for seed in range(runs):
        rule = bs.TopK(1, tolerance=0) | bs.Width(absolute=0.01)
        result = bs.explain_game(lambda s: inner(s) + s @ shift, d, until=rule, seed=seed)
        low, high = result.interval()
        wrong += (high - low).max() > 0.01 and result.values.argmax() != 0
    assert runs - wrong >= least_hits(runs, 0.95, alarm=0.01)


def test_a_run_that_has_seen_only_zeros_gives_no_early_verdict():
    def rare(s):
        return s[:, :6].all(axis=1) & ~s[:, 6:12].any(axis=1)

    with pytest.warns(UserWarning, match="budget ran out"):
        result = bs.explain_game(rare, 12, until=bs.Sign(), budget=40)
    assert result.stop_reason == "budget"


def test_the_forecast_is_near_the_real_need():
    model, data = network(14, 4), np.random.default_rng(4).normal(size=(3000, 14))
    rule = bs.Width(relative=0.05)
    early = bs.explain(model, data[:5], data, budget=8000)
    done = bs.explain(model, data[:5], data, until=rule, budget=10**6)
    ratio = (early.n_evaluations + early.evaluations_to_go(rule)) / done.n_evaluations
    assert 0.5 < np.median(ratio) < 2
    assert not done.evaluations_to_go().any()


@pytest.mark.slow
def test_the_forecast_knows_that_widths_fall_slowly_past_a_surrogates_capacity():
    weights = np.random.default_rng(0).normal(size=(20, 3)) / 2

    def value(s):
        return np.tanh(s @ weights).prod(axis=1)

    early, rule = bs.explain_game(value, 20, budget=5000), bs.Width(relative=0.05)
    done = early.refine(value, until=rule, budget=10**6)
    assert 0.5 < early.evaluations_to_go(rule) / (done.n_evaluations - early.n_evaluations) < 2


@pytest.mark.parametrize("value", [network(20, 1), lambda s: s @ np.arange(1, 21) > 105])
def test_a_stricter_rule_is_never_forecast_to_need_less(value):
    result = bs.explain_game(value, 20, budget=200)
    widths = [bs.Width(relative=share) for share in np.geomspace(0.1, 0.001, 12)]
    signs = [bs.Sign(tolerance=tolerance) for tolerance in (0.05, 0.01, 0.003, 0.001, 0)]
    for rules in widths, signs:
        needs = [result.evaluations_to_go(rule) for rule in rules]
        assert needs == sorted(needs)
        assert 0 < needs[-1] <= 2**20 - result.n_evaluations


@pytest.mark.parametrize(
    "make",
    [
        bs.Width,
        lambda: bs.Width(absolute=0),
        lambda: bs.Width(relative=float("nan")),
        lambda: bs.Width(1, level=95),
        lambda: bs.Sign(features=[]),
        lambda: bs.Sign(alpha=0),
        lambda: bs.TopK(0),
        lambda: bs.TopK(2, by="size"),
        lambda: bs.TopK(2, tolerance=-1),
    ],
)
def test_bad_rules_are_refused(make):
    with pytest.raises(ValueError, match=r"must|needs|empty|share"):
        make()


def test_rules_do_not_combine_with_and():
    with pytest.raises(TypeError, match="&"):
        _ = bs.Sign() and bs.TopK(1)


@pytest.mark.slow
def test_a_rare_event_in_the_background_gets_no_wrong_sign():
    def model(x):
        return (x[:, :3] > 1).all(axis=1) + 0.01 * x[:, 3:].sum(axis=1)

    data, runs, wrong = np.random.default_rng(0).normal(size=(2001, 10)), 60, 0
    rare = table_shapley(lambda x: (x > 1).all(axis=1), data[0, :3], data[1:, :3])
    for seed in range(runs):
        result = bs.explain(model, data[0], data[1:], until=bs.Sign(), seed=seed)
        wrong += (np.sign(result.values[0, :3]) != np.sign(rare)).any()
    assert runs - wrong >= least_hits(runs, 0.95, alarm=0.01)
