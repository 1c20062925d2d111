"""The interactions of all the rows of a result, as answers of their own.

Their estimands are the index of each of the p pairs, and then each of the d features' main effect:
its Shapley value less half the index of its pairs.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayeshap._core.answers import Answer, Answers, ExactAnswers, Joined, Listed
from bayeshap._core.feature_pairs import feature_sums, n_pairs
from bayeshap._core.pair_posterior import Marginals, PairPosterior
from bayeshap._core.pooled import Pooled
from bayeshap._core.posterior import Posterior
from bayeshap._core.selected import OUTPUTS, Selected
from bayeshap._core.student import satterthwaite
from bayeshap._core.types import Floats, Ints


class NoInteractions(ValueError, AttributeError):
    """It is an AttributeError too, so that `hasattr(result, "interactions")` works."""

    def __str__(self) -> str:
        return (
            "This result has rows without interactions. Explain with order=2, or go on from here "
            "with result.refine(model, order=2)."
        )


def pairs_of(answers: Answers) -> Answers:
    """For answers that were found with `order=2`. Only the result's arrays are to be read."""
    if isinstance(answers, Pooled):
        return replace(answers, members=tuple(map(pairs_of, answers.members)))
    if isinstance(answers, Joined):
        return replace(answers, parts=tuple(map(pairs_of, answers.parts)))
    if isinstance(answers, Selected) and answers.axis == OUTPUTS:
        return Selected(pairs_of(answers.whole), OUTPUTS, answers.places)
    if isinstance(answers, ExactWithPairs):
        values = _with_main_effects(answers.index, answers.values, axis=1)
        return ExactAnswers(
            values, answers.bases, answers.predictions, answers.cost, answers.estimator
        )
    ended = (each.fit for each in answers if each.reason not in ("interrupted", "time"))
    if any(fit is not None and fit.interactions is None for fit in ended):
        raise NoInteractions
    return _ListedPairs(tuple(answers))


@dataclass(frozen=True)
class ExactWithPairs(ExactAnswers):
    index: Floats  # (row, pair, output)

    def __getitem__(self, row: int) -> Answer:
        answer = super().__getitem__(row)
        if answer.fit is None:
            return answer
        pairs = PairPosterior.certain(self.index[row].copy(), answer.n_features)
        return replace(answer, fit=replace(answer.posterior, interactions=pairs))

    def take(self, rows: Ints) -> Self:
        return replace(super().take(rows), index=self.index[rows])


class _ListedPairs(Listed):
    @property
    def shape(self) -> tuple[int, int, int]:
        rows, d, k = super().shape
        return rows, n_pairs(d) + d, k

    @property
    def mean(self) -> Floats:
        return self._read(lambda marginals: marginals.mean)

    @property
    def std(self) -> Floats:
        return self._read(lambda marginals: marginals.std)

    def interval(self, level: float) -> tuple[Floats, Floats]:
        low = self._read(lambda marginals: marginals.interval(level)[0])
        return low, 2 * self.mean - low

    def probability_positive(self) -> Floats:
        return self._read(Marginals.probability_positive)

    def draws(self, n: int, seed: int, *, efficient: bool = True) -> Floats:
        """The main effects complete the values' own draws of the same seed."""
        found = np.full((n, *self.shape), np.nan)
        for row, answer in enumerate(self):
            if answer.fit is not None and (pairs := (posterior := answer.posterior).interactions):
                rng = answer.rng(seed)
                values = posterior.draws(n, rng, efficient=efficient)
                found[:, row] = _with_main_effects(pairs.draws(n, rng), values, axis=1)
        return found

    def _read(self, read: Callable[[Marginals], Floats]) -> Floats:
        found = np.full(self.shape, np.nan)
        for row, answer in enumerate(self):
            if answer.fit is not None and (pairs := (posterior := answer.posterior).interactions):
                found[row] = np.vstack([read(pairs.index), read(_main_effects(posterior, pairs))])
        return found


def _with_main_effects(index: Floats, values: Floats, axis: int) -> Floats:
    main = values - feature_sums(index, values.shape[axis], axis) / 2
    return np.concatenate([index, main], axis)


def _main_effects(values: Posterior, pairs: PairPosterior) -> Marginals:
    """The two orders rest on different parts of the evidence, so their errors are independent."""
    own, sums = values.spread, pairs.sums
    spread = np.hypot(own, sums.spread / 2)
    share = (own / np.where(spread > 0, spread, 1)) ** 2
    dof = satterthwaite(share, values.dof, sums.dof)
    return Marginals(values.mean - sums.mean / 2, spread, dof)
