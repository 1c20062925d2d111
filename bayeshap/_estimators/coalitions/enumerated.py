"""A linked surrogate of few players, summed over every pair by Walsh-Hadamard transforms."""

from __future__ import annotations

from functools import cached_property, lru_cache, partial

import numpy as np
from scipy.linalg import hadamard

from bayeshap._core.algebra import centred, point_weights
from bayeshap._core.types import Bools, Floats, Ints
from bayeshap._estimators.coalitions.kernel import Kernel, size_curves, size_effects
from bayeshap._estimators.coalitions.process import Part
from bayeshap._estimators.coalitions.surrogate import Linked, Slopes

MOST_PLAYERS = 16


class Enumerated(Linked):
    """Pairs are numbered by their member without the last player, read as a binary number."""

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
