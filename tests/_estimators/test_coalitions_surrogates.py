"""Each closed form and fast transform behind the prior on interactions, against brute force."""

from dataclasses import replace
from math import comb

import numpy as np
import pytest
from scipy.special import erf, expit

from bayeshap._estimators.coalitions.calibration import FITTED, statistics
from bayeshap._estimators.coalitions.hyperparameters import Hyperparameters, NegativeLogLikelihood
from bayeshap._estimators.coalitions.link import Link
from bayeshap._estimators.coalitions.linked import Enumerated, Sampled
from bayeshap._estimators.coalitions.surrogate import Direct
from bayeshap._estimators.coalitions.unseen import draw_evenly
from bayeshap._estimators.coalitions.vote import soft_vote


def all_pairs(d):
    """The signs of one member of each pair, and the map from odd parts to centred values."""
    members = (np.arange(1 << (d - 1))[:, None] >> np.arange(d) & 1) > 0
    weight = np.array([1 / (d * comb(d - 1, m)) for m in range(d)])
    size = members.sum(axis=1, keepdims=True)
    to_values = 2 * np.where(members, weight[size - 1], -weight[size])
    return 2.0 * members - 1, (to_values - to_values.mean(axis=1, keepdims=True)).T


def case(d, n):
    rng = np.random.default_rng(0)
    signs = np.vstack([np.ones(d), 2.0 * draw_evenly(np.zeros((0, d), bool), n, rng) - 1])
    inner = rng.standard_normal((d, 3)) / d**0.5
    values = expit(np.tanh(np.stack([signs, -signs]) @ inner + 0.3).sum(axis=2, keepdims=True) * 2)
    values = 2 * (values - values.min()) / np.ptp(values) - 1
    first = Hyperparameters.first(d)
    hyper = replace(first, numbers=first.numbers + rng.normal(0, 0.3, len(first.numbers)))
    return signs, values, hyper.with_powers(0.6).with_main_effects(signs, values)


@pytest.mark.parametrize("d", [6, 9])
def test_the_kernels_shapley_values(d):
    kernel = case(d, 12)[2].kernel(odd=True)
    signs, to_values = all_pairs(d)
    gram = kernel.among(signs)
    np.testing.assert_allclose(kernel.with_values(signs), gram @ to_values.T, atol=1e-12)
    np.testing.assert_allclose(kernel.of_values(), to_values @ gram @ to_values.T, atol=1e-12)


@pytest.mark.parametrize("with_link", [False, True])
def test_the_likelihoods_gradient(with_link):
    signs, values, hyper = case(6, 20)
    nll = NegativeLogLikelihood(signs, values, with_link)

    def at(move):
        return nll(replace(hyper, numbers=hyper.numbers + move))[0]

    differences = [(at(move) - at(-move)) / 2e-5 for move in 1e-5 * np.eye(len(hyper.numbers))]
    np.testing.assert_allclose(nll(hyper)[1], differences, atol=1e-5)


@pytest.mark.parametrize("d", [7, 10])
def test_the_transform_sums_over_every_pair(d):
    seen, values, hyper = case(d, 25)
    surrogate = Enumerated(seen, values, hyper)
    signs, to_values = all_pairs(d)
    match = np.trunc(signs @ seen.T / d)  # +1 or -1 where a pair has been seen
    unseen = ~match.any(axis=1)
    odd, slopes = surrogate.unlink(*(each.predict(signs) for each in surrogate.processes))
    odd = np.where(unseen[:, None], odd, match @ surrogate.odd)
    np.testing.assert_allclose(surrogate.estimate[0], to_values @ odd, atol=1e-9)
    even = surrogate.unlink_even(*(each.predict(signs) for each in surrogate.processes))
    even = np.where(unseen[:, None], even, np.abs(match) @ surrogate.even)
    np.testing.assert_allclose(surrogate.even_everywhere, even[:, 0], atol=1e-9)
    for part, slope in zip(surrogate.parts, slopes, strict=True):
        weights = (to_values * slope[:, 0])[:, unseen]
        cross, among = part.covariances(signs[unseen])
        np.testing.assert_allclose(cross, among @ weights.T, atol=1e-8)
        np.testing.assert_allclose(part.covariance, weights @ among @ weights.T, atol=1e-8)


def test_a_sampled_sum_agrees_with_the_whole_one():
    whole, sampled = (kind(*case(15, 60)) for kind in (Enumerated, Sampled))
    mean, error = sampled.estimate
    assert (np.abs(mean - whole.estimate[0])[:, 0] < 4 * np.sqrt(error.diagonal())).all()
    ratio = sampled.uncertainty[0][0].diagonal() / whole.uncertainty[0][0].diagonal()
    assert 0.7 < ratio.min() <= ratio.max() < 1.5


def test_residuals_that_line_up_with_the_values_add_variance_along_them():
    surrogate = Direct(*case(20, 400))
    signs, mean = surrogate.process.signs, np.linspace(-1, 1, 20)[:, None]
    influence, noise = surrogate._plain_influence, np.random.default_rng(0).normal(size=(401, 1))

    def seen(residuals):
        return next(statistics(surrogate.parts, influence, residuals, mean))

    calm, biased = seen(noise), seen(noise + signs @ mean / 2)
    assert np.trace(calm.bias) < 0.01 * np.trace(biased.bias)
    np.testing.assert_allclose(biased.bias, mean @ mean.T, rtol=0.3)
    for scale in map(FITTED.scale, (calm, biased)):  # the total stays certain
        np.testing.assert_allclose(scale.sum(axis=0), 0, atol=1e-9)


@pytest.mark.parametrize("odd", [True, False])
def test_the_kernel_is_the_same_by_blocks(odd):
    signs, _, hyper = case(12, 700)
    kernel, weights = hyper.kernel(odd), np.random.default_rng(0).normal(size=(701, 2))
    gram = np.vstack([kernel.between(row[None], signs) for row in signs])
    noise = np.diag(kernel.noise[(signs > 0).sum(axis=1)])
    np.testing.assert_allclose(kernel.among(signs), gram + noise, atol=1e-12)
    np.testing.assert_allclose(kernel.times(signs, signs, weights), gram @ weights, atol=1e-9)


def test_remembered_predictions_are_those_of_a_fresh_surrogate():
    later = case(12, 1200)[0]
    used, fresh = Direct(*case(12, 30)), Direct(*case(12, 30))
    used.predict_later(later[:700])
    np.testing.assert_array_equal(used.predict_later(later), fresh.predict_later(later))
    np.testing.assert_allclose(used.predict_later(later), fresh.predict(later), atol=1e-12)


def test_a_soft_votes_values_and_slopes():
    signs, to_values = all_pairs(9)
    weights = np.random.default_rng(0).normal(1, 1, 10)

    def exact(weights):
        inside, outside = (erf((s @ weights[:9] + weights[9]) / 2**0.5) for s in (signs, -signs))
        return to_values @ (inside - outside) / 2

    values, slopes = soft_vote(weights, 1.0)
    np.testing.assert_allclose(values - values.mean(), exact(weights), atol=1e-6)
    moves = [(exact(weights + move) - exact(weights - move)) / 2e-5 for move in 1e-5 * np.eye(10)]
    np.testing.assert_allclose(slopes - slopes.mean(axis=0), np.transpose(moves), atol=1e-5)


def test_a_link_is_bounded_only_where_it_bends():
    link = Link.of(np.array([0.0, 1.0, -3.0, -3.0]))  # -log(1 + margin - x)
    top = 1 + np.exp(-3)
    values = np.array([-5, -1.5, -1, 0, 1, 1.04])
    linked = link.forward(values)
    np.testing.assert_allclose(linked - linked[3], -np.log(1 - values / top), atol=0.05)
    assert link.values.max() < top
