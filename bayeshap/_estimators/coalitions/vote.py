"""A surrogate for a game with two values: a weighted vote whose weights and quota are unknown.

Such a game is all jump, so no smooth link fits it. Here its value is the sign of a linear score
plus a little noise, and expectation propagation (Minka 2001) gives the score's posterior.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np
from scipy.special import erf, expit, log_ndtr

from bayeshap._core.algebra import centred, pairs_of_size, point_weights, size_counts
from bayeshap._core.types import Bools, Floats
from bayeshap._estimators.coalitions.calibration import FITTED, share_left
from bayeshap._estimators.coalitions.kernel import legendre
from bayeshap._estimators.coalitions.surrogate import Prospect, Surrogate
from bayeshap._estimators.coalitions.unseen import draw_evenly, fresh

_WEIGHT = 20.0  # a player's prior sd, where the noise has sd 1
_NEAR = 6.0  # the same, in a game that is nearly a vote
_LOOSE = 2.0  # the whole score's prior sd, in a game that is only roughly a vote
_LOOSE_ODDS = 2.0  # the prior log odds of each of those two: few models are exact votes
_SWEEPS = 40


class Vote(Surrogate):
    def __init__(
        self, signs: Floats, values: Floats, weight: float = _WEIGHT, sweeps: int = _SWEEPS
    ) -> None:
        d, self.values = signs.shape[1], values
        self.signs, self.odd = signs, (values[0] - values[1]) / 2
        self.design, won = _members(signs), values.ravel()
        prior = np.zeros((d + 1, d + 1))
        prior[:d, :d], prior[d, d] = np.eye(d) + 1, d * d / 4
        prior_precision = np.linalg.inv(weight**2 * prior)
        # Each coalition acts as a normal observation of its score, revised in every sweep.
        precision, pull = np.zeros((2, len(won)))
        for _ in range(sweeps):
            total = prior_precision + (self.design.T * precision) @ self.design
            self.covariance = np.linalg.inv(total)
            self.weights = self.covariance @ (pull @ self.design)
            score, variance = self._scores(self.design)
            others = 1 / np.maximum(1 / variance - precision, 1e-6 / variance)
            centre, sd = others * (score / variance - pull), np.sqrt(others + 1)
            margin = won * centre / sd
            ratio = np.exp(-(margin**2) / 2 - log_ndtr(margin)) / np.sqrt(2 * np.pi)
            bend = np.clip(ratio * (ratio + margin), 0, 1) / sd**2
            wanted = bend / (1 - bend * others)
            precision += 0.4 * (wanted - precision)
            pull += 0.4 * (wanted * centre + won * ratio / sd * (1 + wanted * others) - pull)
        each = np.log(others / variance) + centre**2 / others - score**2 / variance
        shrunk = np.linalg.slogdet(self.covariance @ prior_precision)[1]
        fitted = self.weights @ total @ self.weights
        self.log_evidence = float(log_ndtr(margin).sum() + (each.sum() + shrunk + fitted) / 2)
        self.left_out = erf(centre / sd / np.sqrt(2)).reshape(2, -1, 1)
        self.closest = float((won * score).min())
        # How well the score is known where that matters, near the quota.
        known = np.sqrt(1 + np.average(variance, weights=precision + 1e-300))
        self.blur = float(max(known, np.abs(self.weights).sum() / 300))

    @cached_property
    def _loose(self) -> tuple[Vote, float]:
        """A vote with much noise, and the log odds that the game is more like that one."""
        loose = Vote(self.signs, self.values, _LOOSE / self.signs.shape[1] ** 0.5, _SWEEPS // 3)
        return loose, _LOOSE_ODDS + loose.log_evidence - self.log_evidence

    @property
    def fits(self) -> bool:
        """Whether some vote gives what was seen, and not just by having weights near zero."""
        return self.closest > -1.5 and self._loose[1] < 8

    def _scores(self, design: Floats) -> tuple[Floats, Floats]:
        return design @ self.weights, np.einsum("nj,nj->n", design @ self.covariance, design)

    @cached_property
    def _values(self) -> tuple[Floats, Floats]:
        """The Shapley values, and their (d, d + 1) slopes in the weights."""
        d = self.signs.shape[1]
        blur = self.blur
        values, slopes = soft_vote(self.weights, blur)
        # What has been seen needs no prediction.
        members = self.design[:, :d] > 0
        effect = centred(members).T * point_weights(d)[members.sum(axis=1)]
        score = self.design @ self.weights / blur
        values += effect @ (np.append(self.odd, -self.odd) - erf(score / np.sqrt(2)))
        slopes -= (effect * np.exp(-(score**2) / 2) * np.sqrt(2 / np.pi) / blur) @ self.design
        return values - values.mean(), slopes - slopes.mean(axis=0)

    @property
    def estimate(self) -> tuple[Floats, Floats | float]:
        return self._values[0][:, None], 0.0

    @property
    def uncertainty(self) -> tuple[Floats, Floats]:
        """Some vote fits any few pairs, so a noisy one is mixed in, weighted by its evidence."""
        n, d = self.signs.shape
        loose, odds = self._loose
        scale, chance = self._scale(), expit(odds)
        if chance > 1e-4:
            apart = loose._values[0] - self._values[0]
            scale = (1 - chance) * scale + chance * (loose._scale() + np.outer(apart, apart))
        return FITTED.vote * scale[None], np.full((d, 1), FITTED.degrees_of_freedom(n - d + 1))

    @property
    def exceptions(self) -> float:
        """Each value's variance from an unseen region in which the game departs from the vote.

        Close calls pin a vote down, and test it nowhere else. A tree's or a network's label may
        still differ from it on about one in 2n coalitions (Laplace's rule of succession). It takes
        log2(2n) players to single those out, and each one's value moves by about 2 / n.

        A game that is only nearly a vote has such a region. If the close calls fit an exact vote,
        any number of players from there up to d is as likely to define one, and only the fewest
        matter. The loose vote's variance is counted already.
        """
        n, d = self.signs.shape
        players = min(np.log2(2 * n), d)
        evidence = Vote(self.signs, self.values, _NEAR).log_evidence
        near = expit(_LOOSE_ODDS + evidence - self.log_evidence)
        chance = expit(-self._loose[1]) * (near + (1 - near) / (d - players + 1))
        return float(chance * players / d * (2 / n) ** 2 * share_left(self.signs[1:] > 0))

    def _scale(self) -> Floats:
        n, d = self.signs.shape
        seen, slopes = self.signs[1:] > 0, self._values[1]
        left = pairs_of_size(d) - size_counts(seen)
        # Unseen coalitions near the quota add Bernoulli variance to that of the weights.
        sample = draw_evenly(seen, int(min(1024, left.sum())), np.random.default_rng(n))
        bernoulli = (1 - self._expected(2.0 * sample - 1) ** 2).sum(axis=0) / 4
        sizes = sample.sum(axis=1)
        share = (left / pairs_of_size(d) / np.maximum(size_counts(sample), 1))[sizes - 1]
        tosses = 4 * (bernoulli * share) @ point_weights(d)[sizes] / (d - 1)
        scale = slopes @ self.covariance @ slopes.T + tosses * (np.eye(d) - 1 / d)
        loo_residuals, sd = self.held_out
        variance_ratio = ((loo_residuals**2).sum() + 1) / ((sd**2).sum() + 1)
        return np.asarray(max(variance_ratio, 1) * scale)

    def _expected(self, signs: Floats) -> Floats:
        """(2, m) the expected value of each coalition, and of its complement."""
        score, variance = self._scores(_members(signs))
        return np.asarray(erf(score / np.sqrt(2 * variance + 2))).reshape(2, -1)

    @property
    def held_out(self) -> tuple[Floats, Floats]:
        inside, outside = self.left_out
        return self.odd - (inside - outside) / 2, np.sqrt(2 + 1e-6 - inside**2 - outside**2) / 2

    def predict_even(self, signs: Floats) -> Floats:
        """(m,) the expected even part of unseen pairs."""
        return np.asarray(self._expected(signs).mean(axis=0))

    def predict(self, signs: Floats) -> Floats:
        """The soft vote that `estimate` sums, so that its residuals measure that sum's error."""
        inside, outside = erf(_members(signs) @ self.weights / self.blur / 2**0.5).reshape(2, -1)
        odd: Floats = (inside - outside)[:, None] / 2
        return odd

    def suggest(self, count: int, rng: np.random.Generator) -> Bools:
        """Close calls: the players of a random order, up to about where they reach the quota."""
        d = self.signs.shape[1]
        orders = rng.permuted(np.tile(np.arange(d), (4 * count, 1)), axis=1)
        empty = self.weights[d] - self.weights[:d].sum()
        scores = np.abs(empty + 2 * np.cumsum(self.weights[orders[:, :-1]], axis=1))
        guesses = orders.argsort(axis=1) <= scores.argmin(axis=1)[:, None]
        score, variance = self._scores(_members(2.0 * guesses - 1)[: len(guesses)])
        closest = np.argsort(score**2 / (variance + 1), kind="stable")
        return fresh(self.signs > 0, guesses[closest])[:count]

    def prospects(self, signs: Floats) -> list[Prospect]:
        design = _members(signs)
        score, variance = self._scores(design)
        margins = np.abs(score) / np.sqrt(variance + 1)
        closer = np.arange(len(signs)) + len(signs) * margins.reshape(2, -1).argmin(axis=0)
        design, margin = design[closer], np.minimum(margins[closer], 5)
        # The share of the score's variance that learning its sign is expected to remove.
        told = np.exp(-(margin**2) - log_ndtr(margin) - log_ndtr(-margin)) / (2 * np.pi)
        cross = design @ self.covariance
        among = cross @ design.T
        np.fill_diagonal(among, (variance[closer] + 1) / told)
        return [Prospect(cross @ self._values[1].T, among, np.ones(1))]


def _members(signs: Floats) -> Floats:
    """The score's design: each coalition, then each complement, with a column for the quota."""
    return np.column_stack([np.vstack([signs, -signs]), np.ones(2 * len(signs))])


def soft_vote(weights: Floats, blur: float) -> tuple[Floats, Floats]:
    """The Shapley values of erf(score / (blur sqrt 2)), and their slopes in the weights.

    That is a sum of sines of the score. Each is a product over players, so Owen's integral of it
    is a polynomial's.
    """
    d = len(weights) - 1
    step = 2 * np.pi / (np.abs(weights).sum() + 6 * blur)
    pace = np.arange(step / 2, 5 / blur, step)[:, None, None]
    nodes, masses = legendre(2 * (min(d // 2, int(5 * d**0.5)) // 2 + 1))  # none at zero
    sine, cosine, tilt = np.sin(pace * weights[:d]), np.cos(pace * weights[:d]), nodes[:, None]
    factors = cosine + 1j * tilt * sine
    waves = np.exp(1j * pace * weights[d] - (pace * blur) ** 2 / 2) * 2 * step / (np.pi * pace)
    waves = waves * masses[:, None] * factors.prod(axis=2, keepdims=True) / factors
    terms = waves * 1j * sine
    turns = pace * (1j * tilt * cosine - sine) / factors
    slopes = (terms.reshape(-1, d).T @ turns.reshape(-1, d)).imag
    np.fill_diagonal(slopes, (waves.real * pace * cosine).sum(axis=(0, 1)))
    by_quota = (terms.real * pace).sum(axis=(0, 1))
    return terms.imag.sum(axis=(0, 1)), np.column_stack([slopes, by_quota])
