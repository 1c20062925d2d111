"""The conjugate engine and its samplers on the coalition estimator, against exact values."""

import json
from dataclasses import asdict
from functools import cache
from math import comb

import numpy as np
import pytest
from scipy.special import expit
from truth import assert_covers

from bayeshap._core.algebra import pair_sizes, regression_weights
from bayeshap._core.evidence import Pairs
from bayeshap._estimators.coalitions import fit, models
from bayeshap._estimators.coalitions import sampler as pairs
from bayeshap._estimators.coalitions.sampler import least_pairs, next_count, propose_pairs
from bayeshap._estimators.coalitions.sparse.fit import held_out
from bayeshap._estimators.conjugate import Conjugate
from cases import classifiers

PLAIN = Conjugate(interactions=False)
DEFAULT = Conjugate()


@cache
def everyone(d):
    return (np.arange(1 << d)[:, None] >> np.arange(d) & 1) > 0


def shapley(value, d):
    every = everyone(d)
    weight = np.array([1 / (d * comb(d - 1, m)) for m in range(d)] + [0])
    size = every.sum(axis=1)
    return value(every) @ (weight[size - 1, None] * every - weight[size, None] * ~every)


def network(d, seed=0):
    rng = np.random.default_rng(seed)
    inner = rng.standard_normal((d, 5)) * rng.lognormal(-1, 0.7, (d, 1))
    outer = rng.standard_normal(5)
    return lambda s: expit(2 * np.tanh((s - 0.3) @ inner) @ outer)


def play(value, d, n, engine=DEFAULT, sampler="active", seed=0):
    def ask(coalitions):
        return np.reshape(value(coalitions), (len(coalitions), -1)).astype(float)

    rng = np.random.default_rng(seed)
    evidence, posterior = Pairs.none(d, *ask(np.repeat([[False], [True]], d, axis=1))), None
    while count := min(next_count(evidence, False), n - len(evidence), evidence.unseen):
        new = propose_pairs(evidence, posterior, count, rng, sampler)
        assert new.shape == (count, d)
        evidence = evidence.extended(new, ask(new), ask(~new))
        posterior = engine._fit_pairs(evidence, posterior, 0)
        assert np.isfinite(posterior.scale).all()
        assert (posterior.dof > 2).all()
        size = np.abs(posterior.mean).max()
        np.testing.assert_allclose(posterior.mean.sum(axis=0), evidence.total, atol=1e-9 * size)
    return evidence, posterior


def judge(posterior, exact):
    low, high = posterior.interval(0.95)
    error = np.linalg.norm(posterior.mean[:, 0] - exact) / np.linalg.norm(exact)
    return error, np.mean((low[:, 0] <= exact) & (exact <= high[:, 0]))


@pytest.mark.parametrize("sampler", ["active", "random", "focused"])
@pytest.mark.parametrize("d", [2, 3, 4, 5, 8])
def test_rounds_reach_every_pair_once_and_the_exact_values(d, sampler):
    engine = Conjugate(prior_mean=5, prior_scale=0.01)
    evidence, posterior = play(network(d), d, 1000, engine, sampler)
    canonical = evidence.coalitions ^ evidence.coalitions[:, :1]
    assert len(np.unique(canonical, axis=0)) == 2 ** (d - 1) - 1
    assert canonical.any(axis=1).all()
    assert posterior.exact
    assert not posterior.scale.any()
    np.testing.assert_allclose(posterior.mean[:, 0], shapley(network(d), d), atol=1e-12)


@pytest.mark.parametrize("sampler", ["active", "random"])
def test_the_least_design_tells_all_players_apart(sampler):
    for d in range(2, 15):
        for seed in range(10):
            nothing = Pairs.none(d, np.zeros(1), np.ones(1))
            new = propose_pairs(nothing, None, least_pairs(d), np.random.default_rng(seed), sampler)
            assert np.linalg.matrix_rank(np.vstack([new, np.ones(d)])) == d
            assert len(np.unique(new ^ new[:, :1], axis=0)) == least_pairs(d)


def test_weights_give_each_size_its_share_of_the_kernel():
    evidence, _ = play(network(9), 9, 100, PLAIN)
    weights, included = regression_weights(evidence.coalitions)
    sizes = pair_sizes(evidence.coalitions)
    totals = np.bincount(sizes, weights)[1:] * [m * (9 - m) for m in range(1, 5)]
    np.testing.assert_allclose(totals, totals[0])
    assert (included[sizes == 1] == 1).all()


def textbook(evidence, centre, sd):
    """Mean, covariance and sum of squares for unit noise, in a basis of the constraint."""
    d, total = evidence.n_players, evidence.total[0]
    basis = np.linalg.svd(np.ones((1, d)))[2][1:].T
    weights = 2 * regression_weights(evidence.coalitions)[0]
    start = centre + (total - centre.sum()) * sd**2 / (sd**2).sum()
    design = (evidence.coalitions - 0.5) @ basis
    response = evidence.odd[:, 0] - (evidence.coalitions - 0.5) @ start
    precision = (basis.T / sd**2) @ basis + (design.T * weights) @ design
    shift = np.linalg.solve(precision, design.T @ (weights * response))
    squares = weights @ response**2 - shift @ precision @ shift
    return start + basis @ shift, basis @ np.linalg.inv(precision) @ basis.T, squares


def test_known_noise_is_the_normal_normal_model():
    evidence, _ = play(network(8), 8, 30, PLAIN)
    centre, sd = np.linspace(-0.1, 0.2, 8), np.linspace(0.02, 0.1, 8)
    engine = Conjugate(interactions=False, noise=0.2, prior_mean=centre, prior_scale=sd)
    posterior = engine._fit_pairs(evidence, None, 0)
    mean, covariance, _ = textbook(evidence, centre, sd / 0.2)
    np.testing.assert_allclose(posterior.mean[:, 0], mean, atol=1e-10)
    np.testing.assert_allclose(posterior.scale[0], 0.2**2 * covariance, atol=1e-12)
    assert posterior.dof.min() >= 1e6


@pytest.mark.parametrize("vague", [False, True])
def test_unknown_noise_is_the_normal_inverse_chi_square_model(vague):
    evidence, _ = play(network(8), 8, 30, PLAIN)
    centre, sd = np.linspace(-0.1, 0.2, 8), np.linspace(0.02, 0.1, 8) * (1e6 if vague else 1)
    prior = {} if vague else {"prior_mean": centre, "prior_scale": sd}
    posterior = Conjugate(interactions=False, n0=4, s0=0.2, **prior)._fit_pairs(evidence, None, 0)
    mean, covariance, squares = textbook(evidence, centre, sd / 0.2)
    dof = 4 + 30 - 7 * vague
    np.testing.assert_allclose(posterior.mean[:, 0], mean, atol=1e-10)
    np.testing.assert_allclose(posterior.scale[0], (0.16 + squares) / dof * covariance, atol=1e-12)
    np.testing.assert_allclose(posterior.dof, dof)


def test_priors_act_with_interactions_too():
    evidence, _ = play(network(9), 9, 36)
    exact = shapley(network(9), 9)

    def fitted(**priors):
        return Conjugate(**priors)._fit_pairs(evidence, None, 0)

    flat = fitted()
    np.testing.assert_allclose(fitted(prior_mean=exact, prior_scale=1e-7).mean[:, 0], exact)
    np.testing.assert_allclose(fitted(prior_scale=1e6).mean, flat.mean, atol=1e-9)
    assert judge(fitted(prior_mean=exact), exact)[0] < judge(flat, exact)[0]
    np.testing.assert_allclose(fitted(noise=2).spread, 2 * fitted(noise=1).spread)
    assert (flat.spread < fitted(n0=5, s0=1).spread).all()
    assert (fitted(n0=5, s0=1).spread < fitted(noise=1).spread).all()


def test_the_default_beats_the_plain_regression_and_both_cover():
    runs = {"default": [], "plain": [], "least": []}
    for seed in range(40):
        value = network(11, seed)
        exact = shapley(value, 11)
        runs["default"].append(judge(play(value, 11, 56, seed=seed)[1], exact))
        runs["plain"].append(judge(play(value, 11, 56, PLAIN, seed=seed)[1], exact))
        runs["least"].append(judge(play(value, 11, least_pairs(11), seed=seed)[1], exact))
    means = {name: np.mean(each, axis=0) for name, each in runs.items()}
    assert means["default"][0] < 0.6 * means["plain"][0]
    for each in runs.values():
        assert_covers([coverage for _, coverage in each])


@pytest.mark.parametrize(("d", "n"), [(9, 48), (18, 60)])
def test_units_change_neither_the_pairs_nor_the_answer(d, n):
    value = network(d)
    evidence, posterior = play(value, d, n)
    for factor, offset in ((1e-12, 0), (-1e12, 0), (3, 100)):
        other, scaled = play(lambda s, a=factor, b=offset: a * value(s) + b, d, n)
        np.testing.assert_array_equal(other.coalitions, evidence.coalitions)
        np.testing.assert_allclose(scaled.mean / factor, posterior.mean, atol=1e-11)
        np.testing.assert_allclose(scaled.spread / abs(factor), posterior.spread, rtol=1e-9)


@pytest.mark.parametrize(("dtype", "slack"), [(np.float64, 1e-12), (np.float32, 1e-6)])
def test_two_class_probabilities_share_one_model(dtype, slack):
    def both(s):
        chance = network(9)(s).astype(dtype)
        return np.column_stack([chance, 1 - chance])

    evidence, posterior = play(both, 9, 40)
    np.testing.assert_array_equal(
        evidence.coalitions, play(lambda s: both(s)[:, 0], 9, 40)[0].coalitions
    )
    np.testing.assert_allclose(posterior.mean[:, 0], -posterior.mean[:, 1], atol=slack)
    assert len(posterior.state.hyperparameters) == 1


def test_many_outputs_of_every_kind_share_the_evaluations():
    games = [network(9, seed) for seed in range(40)]
    games += [lambda s: np.ones(len(s)), lambda s: s @ np.arange(9.0)]
    _, posterior = play(lambda s: np.column_stack([game(s) for game in games]), 9, 60)
    exact = np.column_stack([shapley(game, 9) for game in games])
    low, high = posterior.interval(0.95)
    assert np.mean(((low <= exact) & (exact <= high))[:, :40]) > 0.9
    np.testing.assert_allclose(posterior.mean[:, 40:], exact[:, 40:], atol=1e-9)
    assert posterior.spread[:, 40:].max() < 1e-9


def test_a_pairwise_game_is_solved_at_once_and_trusted_only_later():
    table = np.random.default_rng(0).standard_normal((12, 12))

    def value(s):
        return ((s @ table) * s).sum(axis=1)

    early, later = (play(value, 12, n)[1] for n in (60, 530))
    np.testing.assert_allclose(early.mean[:, 0], (table + table.T).sum(axis=1) / 2)
    assert later.spread.max() < 1e-12
    assert later.trusted
    assert not early.trusted


def test_zeros_alone_support_no_early_verdict():
    assert not play(lambda s: np.zeros(len(s)), 20, 500)[1].trusted
    assert play(lambda s: np.zeros(len(s)), 20, 540)[1].trusted
    assert not play(lambda s: s.all(axis=1), 20, 100)[1].trusted


@pytest.mark.parametrize("needed", [4, 10])
def test_intervals_hold_on_a_rare_event(needed):
    _, posterior = play(lambda s: s[:, :needed].all(axis=1), 16, 64)
    assert judge(posterior, (np.arange(16) < needed) / needed)[1] >= 14 / 16


def test_a_label_that_has_followed_one_player_so_far_may_yet_flip():
    def value(s):
        return s[:, 0] ^ (s[:, 1:5].all(axis=1) & ~s[:, 5:8].any(axis=1))

    evidence, posterior = play(value, 12, 20)
    assert (np.abs(evidence.odd) == 0.5).all()  # no flip has been seen
    assert judge(posterior, shapley(value, 12))[1] == 1


@pytest.mark.slow
def test_intervals_hold_where_the_game_goes_past_the_values_seen():
    runs = []
    for seed in range(20):
        gains = 1.6 * np.tanh(np.random.default_rng(seed).standard_normal(11))

        def value(s, gains=gains):
            return (1 + s * gains).prod(axis=1)

        def bounded(s, gains=gains):
            return np.exp(s @ gains / 2)

        runs += [judge(play(v, 11, 60, seed=seed)[1], shapley(v, 11)) for v in (value, bounded)]
    assert_covers([coverage for _, coverage in runs])


@pytest.mark.slow
def test_intervals_hold_on_labels_that_are_no_vote():
    runs = []
    for seed in range(40):
        score = network(11, seed)
        cut = np.median(score(everyone(11)))

        def value(s, score=score, cut=cut):
            return score(s) > cut

        runs.append(judge(play(value, 11, 44, seed=seed)[1], shapley(value, 11)))
    assert_covers([coverage for _, coverage in runs])


def looked_up(table):
    return lambda s: table[s @ (1 << np.arange(s.shape[1]))]


@pytest.mark.slow
def test_intervals_hold_on_a_text_classifiers_uncommon_label():
    shares = []
    for seed in range(40):
        chances = classifiers.attention(1.0 * everyone(10), np.random.default_rng(seed))
        value = looked_up(chances > np.quantile(chances, 0.15))
        shares.append(judge(play(value, 10, 60, seed=seed)[1], shapley(value, 10))[1])
    assert_covers(shares)


@pytest.mark.slow
def test_intervals_hold_on_a_vote_with_a_region_of_exceptions():
    """The region is defined by 7 to 10 players, and most runs never meet it."""
    shares = []
    for seed in range(32):
        rng = np.random.default_rng(seed)
        score = (everyone(10) - 0.5) @ rng.normal(size=10)
        matches = everyone(10) == (rng.random(10) < 0.5)
        value = looked_up((score > 0) ^ matches[:, : 7 + seed % 4].all(axis=1))
        shares.append(judge(play(value, 10, 110, seed=seed)[1], shapley(value, 10))[1])
    assert_covers(shares, most_error=0.04)


@pytest.mark.parametrize("family", ["signed_confidence", "redundant_patches"])
@pytest.mark.slow
def test_intervals_hold_on_text_and_image_games_at_a_small_budget(family):
    make, shares = getattr(classifiers, family), []
    for seed in range(40):
        value = looked_up(make(1.0 * everyone(10), np.random.default_rng(seed)))
        shares.append(judge(play(value, 10, 39, seed=seed)[1], shapley(value, 10))[1])
    assert_covers(shares)


def test_dear_rounds_double_only_while_a_width_is_far_off():
    evidence, _ = play(network(12), 12, 240, PLAIN, "random")
    assert [next_count(evidence, True, far) for far in (None, 2, 4)] == [60, 60, 240]


def test_a_weighted_vote_is_learned_from_close_calls():
    def value(s):
        return (s @ np.arange(1, 15) >= 60).astype(float)

    exact = shapley(value, 14)
    error, coverage = judge(play(value, 14, 140)[1], exact)
    assert error < 0.2 * judge(play(value, 14, 140, PLAIN)[1], exact)[0]
    assert coverage >= 12 / 14


def test_pairs_beyond_a_surrogates_capacity_still_help(monkeypatch):
    for module in (fit, models, pairs):
        monkeypatch.setattr(module, "capacity", lambda d: 40)
    scores = []
    for seed in range(6):
        value = network(11, seed)
        runs = [play(value, 11, n, seed=seed) for n in (40, 45, 600, 1020)]
        scores.append([judge(posterior, shapley(value, 11)) for _, posterior in runs])
    errors, coverage = np.mean(scores, axis=0).T
    assert errors[1] < 1.1 * errors[0]
    assert errors[2] < 0.4 * errors[0]
    assert errors[3] < 0.4 * errors[2]
    assert coverage.mean() > 0.91  # 95% less 3 standard errors of 24 runs
    assert all(part.shape == (1020, 1) for part in held_out(*runs[-1])[:3])


def test_intervals_hold_on_a_rare_event_beyond_a_votes_capacity():
    _, posterior = play(lambda s: s[:, :8].all(axis=1), 20, 4000)
    assert judge(posterior, (np.arange(20) < 8) / 8)[1] >= 17 / 20  # 95% less 2 standard errors


def test_a_sampled_sum_does_not_drown_a_game_decided_by_small_coalitions():
    costs = np.arange(1, 21)
    exact = np.cumsum(1 / costs[::-1])  # the airport game
    default, plain = (
        play(lambda s: (s * costs).max(axis=1), 20, 300, engine)[1] for engine in (DEFAULT, PLAIN)
    )
    error, coverage = judge(default, exact)
    assert error < 0.3 * judge(plain, exact)[0]
    assert coverage >= 17 / 20
    assert default.std.max() < 0.3 * plain.std.max()


@pytest.mark.slow
def test_intervals_hold_where_each_further_player_adds_less():
    """The logarithm of a sum of weights 1 to 4, solved by counting the coalitions of each sum."""
    d, weights = 48, np.tile([1, 2, 3, 4], 12)
    sums, exact = np.arange(weights.sum() + 1), []
    for player in range(4):
        counts = np.zeros((d, len(sums)))
        counts[0, 0] = 1
        for other in np.delete(weights, player):
            counts[1:, other:] += counts[:-1, :-other].copy()
        gains = counts @ (np.log1p(sums + weights[player]) - np.log1p(sums))
        exact.append(np.mean(gains / counts.sum(axis=1)))
    runs = [play(lambda s: np.log1p(s @ weights), d, 400, seed=seed)[1] for seed in range(10)]
    covered = [judge(posterior, np.tile(exact, 12))[1] for posterior in runs]
    assert np.mean(covered) > 0.9  # 95% less 2 standard errors, as in `assert_covers`


@pytest.mark.parametrize("engine", [PLAIN, DEFAULT])
def test_held_out_predictions_miss_by_about_their_sd(engine):
    observed, predicted, sd, _ = held_out(*play(lambda s: -7 * network(10)(s), 10, 100, engine))
    assert 0.6 < np.sqrt(((observed - predicted) ** 2).sum() / (sd**2).sum()) < 1.6
    assert np.corrcoef(observed[:, 0], predicted[:, 0])[0, 1] > 0.8


def test_an_engine_hashes_goes_into_json_and_follows_its_players():
    engine = Conjugate(prior_mean=np.arange(6).reshape(3, 2), prior_scale=[1, 2, 3])
    assert {engine} == {Conjugate(**json.loads(json.dumps(asdict(engine))))}
    cut = engine._for_players(np.array([0, 2]), 3)
    assert (cut.prior_mean, cut.prior_scale) == (((0, 1), (4, 5)), (1, 3))
    with pytest.raises(ValueError, match="3 entries and there are 4 features"):
        engine._for_players(np.arange(4), 4)
    with pytest.raises(ValueError, match="2 columns and there are 1 outputs"):
        play(network(3), 3, 3, engine)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"prior_scale": 0}, ValueError, "prior_scale must be finite and positive"),
        ({"prior_mean": [1, np.nan]}, ValueError, "prior_mean must be finite"),
        ({"prior_mean": "high"}, TypeError, "must be a number or an array"),
        ({"prior_mean": np.ones((2, 2, 2))}, ValueError, "has shape"),
        ({"noise": [1, 2]}, TypeError, "one positive number"),
        ({"noise": 1, "n0": 2, "s0": 1}, ValueError, "either noise, or n0 and s0"),
        ({"n0": 2}, ValueError, "both or neither"),
        ({"interactions": "no"}, TypeError, "True or False"),
    ],
)
def test_bad_priors_are_refused(options, error, message):
    with pytest.raises(error, match=message):
        Conjugate(**options)
