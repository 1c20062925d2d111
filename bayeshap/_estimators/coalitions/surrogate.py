"""A model of a whole game, fitted to the pairs seen, and the Shapley values that it implies.

`signs` is (n, d) and starts with the full coalition. `values` is (2, n, k): those coalitions'
values, then their complements'. Shapley values here are less their mean over players, which is
known.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayeshap._core.types import Bools, Floats
from bayeshap._estimators.coalitions.calibration import FITTED, Statistics, statistics
from bayeshap._estimators.coalitions.hyperparameters import Hyperparameters
from bayeshap._estimators.coalitions.link import Link
from bayeshap._estimators.coalitions.process import Part, Process
from bayeshap._estimators.coalitions.regression import influence_of

_BLOCK = 512  # pairs
_BANDWIDTH = 0.05  # of a kernel smoother over the coalitions seen, as a share of their ranks

# From both linked parts of m pairs, to the (2, m, ...) slopes of the game's odd part in them.
Slopes = Callable[[Floats, Floats], Floats]


class Prospect(NamedTuple):
    """Posterior covariances of something that each of m unseen pairs would show."""

    cross: Floats  # (m, d) with the values
    among: Floats  # (m, m)
    variance: Floats  # (k,) the factor on both, for each output


class Surrogate(ABC):
    @property
    @abstractmethod
    def uncertainty(self) -> tuple[Floats, Floats]:
        """(k, d, d) scale matrices and (d, k) degrees of freedom."""

    @property
    @abstractmethod
    def estimate(self) -> tuple[Floats, Floats | float]:
        """(d, k) the posterior mean, and the covariance of the error made in computing it."""

    @property
    @abstractmethod
    def held_out(self) -> tuple[Floats, Floats]:
        """(n, k) each: the odd part less its prediction from the other pairs, and the sd."""

    @abstractmethod
    def predict(self, signs: Floats) -> Floats:
        """(m, k) the odd part of unseen pairs."""

    @cached_property
    def _predicted(self) -> dict[bytes, Floats]:
        return {}

    def predict_later(self, signs: Floats) -> Floats:
        """`predict`, remembered by blocks: each round past capacity asks for the last one's too."""
        found = []
        for block in np.split(signs, range(_BLOCK, len(signs), _BLOCK)):
            key = np.packbits(block > 0, axis=1).tobytes()
            if key not in self._predicted:
                self._predicted[key] = self.predict(block)
            found.append(self._predicted[key])
        return np.concatenate(found)

    @abstractmethod
    def prospects(self, signs: Floats) -> list[Prospect]:
        """The independent things that these unseen pairs would show."""

    def suggest(self, count: int, rng: np.random.Generator) -> Bools | None:
        """Up to `count` promising unseen pairs, where pairs at random would hold few."""
        return None


class Smooth(Surrogate):
    """A surrogate made of Gaussian processes."""

    @property
    @abstractmethod
    def parts(self) -> list[Part]:
        """The independent sources of the values' uncertainty."""

    @cached_property
    def _plain_influence(self) -> Floats:
        """(n, d) on a plain regression. A pair counts less as the pairs of its size run out."""
        influence, _, included = influence_of(self.parts[0].process.signs[1:] > 0)
        return np.pad(influence * (1 - included)[:, None], [(1, 0), (0, 0)])

    def statistics(self) -> Iterator[Statistics]:
        mean = self.estimate[0] - self.estimate[0].mean(axis=0)
        return statistics(self.parts, self._plain_influence, self.held_out[0], mean)

    @property
    def uncertainty(self) -> tuple[Floats, Floats]:
        (n, d), k = self.parts[0].influence.shape, len(self.parts[0].process.variance)
        scale = np.fromiter(map(FITTED.scale, self.statistics()), (float, (d, d)), k)
        return scale, np.full((d, k), FITTED.degrees_of_freedom(n - d + 1))

    def prospects(self, signs: Floats) -> list[Prospect]:
        return [Prospect(*part.covariances(signs), part.process.variance) for part in self.parts]


class Direct(Smooth):
    """A process on the game's own scale. All is in closed form, and the even part drops out."""

    def __init__(self, signs: Floats, values: Floats, hyper: Hyperparameters) -> None:
        self.odd = (values[0] - values[1]) / 2
        self.process = Process(hyper.kernel(odd=True), signs, self.odd)

    @cached_property
    def parts(self) -> list[Part]:
        kernel = self.process.kernel
        return [Part.of(self.process, kernel.of_values(), kernel.with_values)]

    @property
    def estimate(self) -> tuple[Floats, Floats | float]:
        return self.parts[0].influence.T @ self.odd, 0.0

    @property
    def held_out(self) -> tuple[Floats, Floats]:
        process = self.process
        return process.loo_residuals, np.sqrt(process.loo_variances)

    def predict(self, signs: Floats) -> Floats:
        return self.process.predict(signs)


class Linked(Smooth):
    """A process behind a link, for one output. The link mixes the odd and the even part.

    Subclasses sum the predictions over the unseen pairs. The uncertainty is that of the same sum
    with the link replaced by its slope at each coalition.
    """

    def __init__(self, signs: Floats, values: Floats, hyper: Hyperparameters) -> None:
        self.signs, self.odd = signs, (values[0] - values[1]) / 2
        self.even = (values[0] + values[1]) / 2
        self.link = Link.of(hyper.shape)
        linked = self.link.forward(values)
        self.middle = linked.mean()
        self.linked = (linked[0] - linked[1]) / 2, (linked[0] + linked[1]) / 2 - self.middle
        self.processes = [
            Process(hyper.kernel(odd), signs, observed)
            for odd, observed in zip((True, False), self.linked, strict=True)
        ]
        typical = sum(np.median(each.loo_variances) for each in self.processes)
        self.blur = 0.6 * float(np.sqrt(typical))

    @abstractmethod
    def _parts(self, slopes_at: Slopes) -> list[Part]:
        """The sources of the values' uncertainty, with the link replaced by these slopes."""

    @cached_property
    def parts(self) -> list[Part]:
        return self._parts(lambda odd, even: self.unlink(odd, even)[1])

    def prospects(self, signs: Floats) -> list[Prospect]:
        parts = self._parts(self._empirical_slopes)
        return [Prospect(*part.covariances(signs), part.process.variance) for part in parts]

    def _empirical_slopes(self, odd: Floats, even: Floats) -> Floats:
        """The link's slopes, floored at the leave-one-out error of similar predictions.

        A coalition that is wrongly predicted on the link's flat end has a small slope and a large
        error, so a sampler that went by slope alone would ignore saturated regions. The floor is
        a variance function (Carroll and Ruppert 1988): the leave-one-out errors, divided by their
        sd on the link's scale, and smoothed against the rank of the prediction.
        """
        left_out = self._members(*self._left_out)
        errors = np.stack([self.even + self.odd, self.even - self.odd])
        errors -= self.link.back(left_out, self.blur)[0]
        variance = sum(each.loo_variances for each in self.processes)
        order = np.argsort(left_out, axis=None)
        squares = (errors**2 / variance).ravel()[order]
        lags = np.arange(1 - len(order), len(order)) / len(order)
        window = np.exp(-((lags / _BANDWIDTH) ** 2) / 2)
        total, weight = (np.convolve(x, window, "valid") for x in (squares, np.ones(len(order))))
        members = self._members(odd, even)
        shown = np.interp(members, left_out.ravel()[order], np.sqrt(total / weight))
        return _by_part(np.maximum(self.link.back(members, self.blur)[1], shown))

    def _members(self, odd: Floats, even: Floats) -> Floats:
        """Each coalition's linked value, then its complement's."""
        members: Floats = self.middle + np.stack([even + odd, even - odd])
        return members

    @property
    def _left_out(self) -> tuple[Floats, Floats]:
        """(n, 1) each linked part, as predicted from the other pairs."""
        odd, even = self.processes
        return self.linked[0] - odd.loo_residuals, self.linked[1] - even.loo_residuals

    def unlink(self, odd: Floats, even: Floats) -> tuple[Floats, Floats]:
        """The game's odd part, given both linked parts, and its slopes in those two."""
        worth, slope = self.link.back(self._members(odd, even), self.blur)
        return (worth[0] - worth[1]) / 2, _by_part(slope)

    def unlink_even(self, odd: Floats, even: Floats) -> Floats:
        """The game's even part, given both linked parts."""
        worth = self.link.back(self._members(odd, even), self.blur)[0]
        mean: Floats = worth.mean(axis=0)
        return mean

    @property
    def even_residuals(self) -> Floats:
        """(n, 1) the even part less its prediction from the other pairs."""
        residuals: Floats = self.even - self.unlink_even(*self._left_out)
        return residuals

    @cached_property
    def held_out(self) -> tuple[Floats, Floats]:
        predicted, slopes = self.unlink(*self._left_out)
        variances = np.stack([each.loo_variances for each in self.processes])
        return self.odd - predicted, np.sqrt((slopes**2 * variances).sum(axis=0))

    def predict(self, signs: Floats) -> Floats:
        return self.unlink(*(process.predict(signs) for process in self.processes))[0]


def _by_part(slope: Floats) -> Floats:
    """The odd part's slopes in the two linked parts, from the link's at a pair's two members."""
    slopes: Floats = np.stack([slope[0] + slope[1], slope[0] - slope[1]]) / 2
    return slopes
