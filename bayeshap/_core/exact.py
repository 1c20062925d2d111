"""Exact answers for many rows, held as three arrays."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayeshap._core.answer import Answer, Reason, Round
from bayeshap._core.answers import Answers
from bayeshap._core.posterior import Posterior
from bayeshap._core.types import Bools, Floats, Ints


@dataclass(frozen=True)
class ExactAnswers(Answers):
    values: Floats  # (row, feature, output); NaN in the rows that a time limit left out
    bases: Floats  # (row, output)
    predictions: Floats  # (row, output)
    cost: int  # evaluations for each row
    estimator: str

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, row: int) -> Answer:
        fit = Posterior.certain(self.values[row].copy())
        answer = Answer(
            base=self.bases[row].copy(),
            prediction=self.predictions[row].copy(),
            n_features=len(fit.mean),
            players=np.arange(len(fit.mean)),
            key=0,
            estimator=self.estimator,
            upfront=self.cost,
            spent=self.cost,
            exact_at=self.cost,
            fit=fit,
            history=(Round(self.cost, fit.mean, np.zeros_like(fit.mean), fit.dof, True),),
            reason="exact",
        )
        late = np.isnan(fit.mean[0, 0])
        return replace(answer, fit=None, history=(), reason="time") if late else answer

    def take(self, rows: Ints) -> Self:
        ends = {"bases": self.bases[rows], "predictions": self.predictions[rows]}
        return replace(self, values=self.values[rows], **ends)  # type: ignore[arg-type]

    @property
    def shape(self) -> tuple[int, int, int]:
        n, d, k = self.values.shape
        return n, d, k

    @property
    def late(self) -> Bools:
        late: Bools = np.isnan(self.values[:, 0, 0])
        return late

    @property
    def certain(self) -> bool:
        return not self.late.any()

    @property
    def base(self) -> Floats:
        return self.bases.copy()

    @property
    def prediction(self) -> Floats:
        return self.predictions.copy()

    @property
    def spent(self) -> list[int]:
        return [self.cost] * len(self)

    @property
    def reasons(self) -> list[Reason]:
        return ["time" if late else "exact" for late in self.late.tolist()]

    @property
    def mean(self) -> Floats:
        return self.values.copy()

    @property
    def std(self) -> Floats:
        std = np.zeros(self.shape)
        std[self.late] = np.nan
        return std

    def interval(self, level: float) -> tuple[Floats, Floats]:
        return self.mean, self.mean

    def probability_positive(self) -> Floats:
        chances = (self.values > 0).astype(float)
        chances[self.late] = np.nan
        return chances

    def draws(self, n: int, seed: int, *, efficient: bool = True) -> Floats:
        return np.repeat(self.values[None], n, axis=0)


def certain_ranks(scores: Floats) -> tuple[Ints, Ints]:
    """For exact scores (row, feature, output): how many are above each, and how many at least
    level with it. Equal ones share the ranks in between."""
    order = np.argsort(-scores, axis=1)
    ordered, d = np.take_along_axis(scores, order, axis=1), scores.shape[1]
    rounding = 1e-10 * np.abs(scores).max(axis=1, keepdims=True)
    steps = -np.diff(ordered, axis=1, prepend=np.inf, append=-np.inf) > rounding
    places = np.arange(d + 1)[:, None]
    starts = np.maximum.accumulate(np.where(steps, places, 0), axis=1)[:, :-1]
    ends = np.minimum.accumulate(np.where(steps, places, d)[:, ::-1], axis=1)[:, -2::-1]
    back = order.argsort(axis=1)
    return np.take_along_axis(starts, back, axis=1), np.take_along_axis(ends, back, axis=1)
