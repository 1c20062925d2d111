"""The two ways to sum a linked surrogate's predictions into Shapley values."""

from __future__ import annotations

from functools import cached_property, lru_cache, partial

import numpy as np
from scipy.linalg import hadamard
from scipy.special import erf

from bayeshap._core.algebra import (
    beyond_equal_shares,
    centred,
    kernel_mass,
    pair_sizes,
    pairs_of_size,
    point_weights,
    sample_weights,
)
from bayeshap._core.types import Bools, Floats, Ints
from bayeshap._estimators.coalitions.kernel import Kernel, size_curves, size_effects, sizes_of
from bayeshap._estimators.coalitions.process import Part
from bayeshap._estimators.coalitions.regression import influence_of, weighted_influence
from bayeshap._estimators.coalitions.surrogate import Linked, Slopes
from bayeshap._estimators.coalitions.unseen import draw_evenly
from bayeshap._estimators.coalitions.vote import soft_vote

MOST_PLAYERS = 16  # of a game whose pairs are all summed
MOST_SAMPLED = 8192


class Enumerated(Linked):
    """For few players: the sum is over every pair, by Walsh-Hadamard transforms.

    Pairs are numbered by their member without the last player, read as a binary number.
    """

    @cached_property
    def _spectra(self) -> list[Floats]:
        return [_spectrum(process.kernel) for process in self.processes]

    @cached_property
    def _linked_everywhere(self) -> list[Floats]:
        """The odd and the even part of every pair, on the link's scale."""
        d = self.signs.shape[1]
        place, flip = _locate(self.signs)
        fits = []
        for process, spectrum in zip(self.processes, self._spectra, strict=True):
            spikes = np.zeros((1, 1 << (d - 1)))
            spikes[0, place] = process.solved[:, 0] * (flip if process.kernel.odd else 1)
            fits.append(_convolve(spikes, process.kernel, spectrum)[0])
        return fits

    @cached_property
    def _everywhere(self) -> Floats:
        """Every pair's odd part: as observed, or else as predicted."""
        place, flip = _locate(self.signs)
        odd = self.unlink(*self._linked_everywhere)[0]
        odd[place] = self.odd[:, 0] * flip
        return odd

    @property
    def even_everywhere(self) -> Floats:
        """(2^(d-1),) every pair's even part: as observed, or else as predicted."""
        even = self.unlink_even(*self._linked_everywhere)
        even[_locate(self.signs)[0]] = self.even[:, 0]
        return even

    @property
    def estimate(self) -> tuple[Floats, Floats | float]:
        return _lattice(self.signs.shape[1])[1] @ self._everywhere[:, None], 0.0

    def _parts(self, slopes_at: Slopes) -> list[Part]:
        sizes, to_values = _lattice(self.signs.shape[1])
        slopes = slopes_at(*self._linked_everywhere)
        slopes[:, _locate(self.signs)[0]] = 0
        parts = []
        for process, spectrum, slope in zip(self.processes, self._spectra, slopes, strict=True):
            kernel, weights = process.kernel, to_values * slope
            cross = _convolve(weights, kernel, spectrum)
            cross += weights * kernel.noise[sizes]
            parts.append(Part.of(process, cross @ weights.T, partial(_look_up, cross, kernel.odd)))
        return parts


def _members(d: int) -> Bools:
    return (np.arange(1 << (d - 1))[:, None] >> np.arange(d) & 1) > 0


@lru_cache(maxsize=4)
def _lattice(d: int) -> tuple[Ints, Floats]:
    """Each pair's size, and the (d, pairs) matrix from the odd part to the Shapley values."""
    members = _members(d)
    sizes = members.sum(axis=1)
    return sizes, np.ascontiguousarray(2 * centred(members).T * point_weights(d)[sizes])


@lru_cache(maxsize=4)
def _by_size(d: int, odd: bool) -> tuple[Floats, Floats]:
    """Each pair's curves in size, and its size-dependent main effects."""
    return size_curves(d, odd)[_lattice(d)[0]], size_effects(2.0 * _members(d) - 1, odd)


def _locate(signs: Floats) -> tuple[Ints, Floats]:
    """Each pair's number, and -1 where it is given by its other member."""
    flip = -signs[:, -1]
    return (signs * flip[:, None] > 0) @ (1 << np.arange(signs.shape[1])), flip


def _look_up(cross: Floats, odd: bool, signs: Floats) -> Floats:
    place, flip = _locate(signs)
    return (cross[:, place] * (flip if odd else 1)).T


def _spectrum(kernel: Kernel) -> Floats:
    """The prior variance of each set of players, the last joining it where parity asks."""
    d = kernel.rates.shape[1]
    strength = np.tanh(kernel.rates)
    spectra = (kernel.heights / (1 + strength).prod(axis=1))[:, None]
    for column in strength.T[:-1]:
        spectra = np.hstack([spectra, spectra * column[:, None]])
    joins = _lattice(d)[0] % 2 != kernel.odd
    spectrum: Floats = np.where(joins, strength[:, -1] @ spectra, spectra.sum(axis=0))
    spectrum[np.append(0, 1 << np.arange(d - 1)) if kernel.odd else 0] += kernel.level
    return spectrum


def _convolve(rows: Floats, kernel: Kernel, spectrum: Floats) -> Floats:
    """Each row times the covariance among all pairs, without its noise."""
    d = kernel.rates.shape[1]
    (curves, parts), sd = _by_size(d, kernel.odd), kernel.size_effect_sd[_lattice(d)[0]]
    found = ((rows * sd) @ parts) @ parts.T
    found *= sd
    found += (kernel.curve * (rows @ curves)) @ curves.T
    step = max(1, 32768 // rows.shape[1])  # rows that fit in the processor's cache
    for start in range(0, len(rows), step):
        found[start : start + step] += _walsh(_walsh(rows[start : start + step]) * spectrum)
    return found


def _walsh(rows: Floats) -> Floats:
    """The transform of each row, four bits at a time."""
    bits = rows.shape[1].bit_length() - 1
    done = min(bits, 4)
    found = rows.reshape(-1, 1 << done) @ _hadamard(done)
    while done < bits:
        more = min(bits - done, 4)
        found = _hadamard(more) @ found.reshape(-1, 1 << more, 1 << done)
        done += more
    return found.reshape(rows.shape)


@lru_cache(maxsize=8)
def _hadamard(bits: int) -> Floats:
    return np.asarray(hadamard(1 << bits, float))


class Sampled(Linked):
    """For many players: the sum is over a large sample of unseen pairs.

    The link is split into a straight line, whose Shapley values are in closed form, and a bend.
    Only the bend is sampled, with ramps of known Shapley values as control variates.
    """

    def _sample(self, count: int) -> tuple[Bools, Floats]:
        """The pairs seen and `count` others, and the signs of those others."""
        seen = self.signs[1:] > 0
        others = draw_evenly(seen, count, np.random.default_rng([len(seen), count]))
        return np.concatenate([seen, others]), 2.0 * others - 1

    @cached_property
    def estimate(self) -> tuple[Floats, Floats | float]:
        n, d = self.signs.shape
        count = int(np.clip(16 * n, 3072, MOST_SAMPLED))
        mean, error = self._summed(count)
        # A long run would stall at this sample's error, however well the surrogate fits.
        own = sum(part.process.variance[0] * np.trace(part.covariance) for part in self.parts)
        if n > 20 * d and np.trace(error) > own:
            return self._summed(4 * count)
        return mean, error

    def _summed(self, count: int) -> tuple[Floats, Floats]:
        coalitions, signs = self._sample(count)
        odd, even = self.processes
        linked = odd.predict(signs)
        predicted, slopes = self.unlink(linked, even.predict(signs))
        line = slopes[0].mean()
        bend = np.concatenate([self.odd - line * self.linked[0], predicted - line * linked])
        ramps, known = _ramps(np.vstack([self.signs, signs]), np.vstack([self.linked[0], linked]))
        both = np.hstack([bend, ramps])
        response = beyond_equal_shares(coalitions, both[1:], 2 * both[0])
        influence, sampling = _summing(coalitions, len(self.signs) - 1)
        shifts = influence.T @ response
        left = response - centred(coalitions) @ shifts
        weighted = left * np.linalg.norm(sampling, axis=1, keepdims=True)
        shares = np.linalg.lstsq(weighted[:, 1:], weighted[:, :1], rcond=1e-6)[0]
        shift = shifts[:, :1] + (known - shifts[:, 1:]) @ shares
        moves = sampling * (left[:, :1] - left[:, 1:] @ shares)
        return line * odd.kernel.with_values(self.signs).T @ odd.solved + shift, moves.T @ moves

    def _parts(self, slopes_at: Slopes) -> list[Part]:
        coalitions, signs = self._sample(int(np.clip(3 * len(self.signs), 512, 1024)))
        influence = influence_of(coalitions)[0][-len(signs) :]
        slopes = slopes_at(*(process.predict(signs) for process in self.processes))
        parts = []
        for process, slope in zip(self.processes, slopes, strict=True):
            kernel = process.kernel
            line = slope.mean() if kernel.odd else 0.0
            weights = influence * (slope - line)
            prior = weights.T @ kernel.among(signs) @ weights
            if kernel.odd:
                mixed = line * weights.T @ kernel.with_values(signs)
                prior += line**2 * kernel.of_values() + mixed + mixed.T
            parts.append(Part.of(process, prior, partial(_cross, kernel, line, signs, weights)))
        return parts


def _summing(coalitions: Bools, seen: int) -> tuple[Floats, Floats]:
    """(n, d) how the values move with each pair, and the part of that which is left to chance.

    The first `seen` pairs were chosen, so each stands for itself. The others stand for the rest.
    """
    d = coalitions.shape[1]
    weights, included = sample_weights(coalitions[seen:], coalitions[:seen])
    own = (kernel_mass(d) / pairs_of_size(d))[pair_sizes(coalitions[:seen]) - 1]
    influence = weighted_influence(coalitions, np.append(own, weights))
    return influence, influence * np.sqrt(np.append(np.zeros(seen), 1 - included))[:, None]


def _cross(kernel: Kernel, line: float, sample: Floats, weights: Floats, signs: Floats) -> Floats:
    cross = kernel.times(signs, sample, weights)
    return cross + line * kernel.with_values(signs) if kernel.odd else cross


def _ramps(signs: Floats, linked: Floats) -> tuple[Floats, Floats]:
    """Odd games with known values: soft votes along the additive trend, and curves in size."""
    trend = np.linalg.solve(signs.T @ signs, signs.T @ linked[:, 0])
    score = signs @ trend
    blur = max(np.abs(score).max() / 10, np.abs(trend).sum() / 100) + 1e-12
    quotas = blur * np.arange(11)
    inside, outside = (erf((side * score[:, None] + quotas) / (blur * 2**0.5)) for side in (1, -1))
    known = np.column_stack([soft_vote(np.append(trend, quota), blur)[0] for quota in quotas])
    curves = size_curves(signs.shape[1], odd=True)[sizes_of(signs)]
    known = np.pad(known - known.mean(axis=0), [(0, 0), (0, curves.shape[1])])
    return np.hstack([(inside - outside) / 2, curves]), known
