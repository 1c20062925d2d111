"""A trained explainer as plain data, and how it explains rows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from bayeshap._api.fastshap.conformal import Errors
from bayeshap._api.fastshap.features import Features, Support
from bayeshap._api.fastshap.network import forward
from bayeshap._core.answers import Answer, Listed
from bayeshap._core.checks import listing
from bayeshap._core.posterior import Posterior
from bayeshap._core.types import Floats
from bayeshap._estimators.settings import Settings
from bayeshap._games.local import TableProblem
from bayeshap._models.model import Outputs
from bayeshap._run.record import Record
from bayeshap._run.repeats import RANDOM

_REMEDY = (
    "Their values may be far off, and their intervals are not calibrated. Use bayeshap.explain "
    "for them, or fit again on rows like them."
)


@dataclass(frozen=True)
class Reader:
    """From a row's cells and its prediction to what the network takes."""

    features: Features
    base: Floats  # (k,) the background's mean prediction
    unit: Floats  # (k,) of the network's outputs

    def __call__(self, cells: Floats, predictions: Floats) -> tuple[Floats, Floats]:
        totals = (predictions - self.base) / self.unit
        return self.features(np.hstack([cells, totals])), totals

    def values(self, weights: Sequence[Floats], cells: Floats, predictions: Floats) -> Floats:
        """(n, d, k) in the network's units."""
        parts = [forward(weights, *self(cells[at], predictions[at])) for at in chunks(len(cells))]
        return np.concatenate(parts)


@dataclass(frozen=True)
class Trained:
    problem: TableProblem  # the background and the players, and no training row
    outputs: Outputs
    shared: Floats  # (background rows, k) the model's answers for the background
    reader: Reader
    weights: tuple[Floats, ...]
    support: Support
    errors: Errors
    seed: int
    spent: int  # model inputs, for training and calibration
    error: float  # on the calibration rows
    random: bool = False  # whether the model gave two answers to one input

    def record(self, problem: TableProblem, predictions: Floats) -> tuple[Record, str | None]:
        """The result for the problem's rows, and a warning if they are unlike the training rows."""
        d, n = len(problem.feature_names), len(predictions)
        base, unit, players = self.reader.base, self.reader.unit, np.arange(d)
        dof, answers = np.tile(self.errors.dof, (d, 1)), []
        distance, odd = np.empty(n), np.empty(n, bool)
        columns = np.zeros(len(problem.table.columns), bool)
        for at in chunks(n):
            cells = problem.table.row_numbers(at)
            distance[at], outside = self.support.distance(cells), self.support.outside(cells)
            odd[at] = outside.any(axis=1) | (distance[at] > self.support.far)
            columns |= outside.any(axis=0)
            values = self.reader.values(self.weights, cells, predictions[at])
            scales = self.errors.scale(values, distance[at])
            scales *= (unit**2)[:, None, None]
            variances = np.einsum("nkjj->n", scales).tolist()
            each = zip(
                values * unit,
                scales,
                variances,
                predictions[at],
                _keys(cells),
                strict=True,
            )
            for mean, scale, variance, prediction, key in each:
                answer = Answer(
                    base=base,
                    prediction=prediction,
                    n_features=d,
                    players=players,
                    key=key,
                    estimator="amortized",
                    upfront=1,
                    spent=1,
                    fit=Posterior(
                        mean,
                        scale,
                        dof,
                        sources={"network": variance},
                        cautions=(RANDOM,) * self.random,
                    ),
                    reason="budget",  # the one model call is spent, and no rule was tested
                )
                answers.append(answer)
        settings = Settings(budget=1, seed=self.seed)
        record = Record(
            problem, settings, self.outputs, self.shared, (), found=Listed(tuple(answers))
        )
        if odd.any():
            names = [name for name, out in zip(problem.table.columns, columns, strict=True) if out]
            why = f" They have unseen values in {listing(names, 5)}." * bool(names)
            return record, (
                f"{odd.sum():,} of {n:,} rows are unlike those that FastSHAP was trained on: "
                f"positions {listing(np.flatnonzero(odd).tolist(), 10)}.{why} {_REMEDY}"
            )
        if self.support.drifted(distance):
            return (
                record,
                f"As a whole, these rows are unlike those that FastSHAP was trained on. {_REMEDY}",
            )
        return record, None

    def for_rows(self, rows: object) -> TableProblem:
        return self.problem.with_rows(rows)


def chunks(n: int) -> Iterator[slice]:
    return (slice(start, start + 1024) for start in range(0, n, 1024))


def _keys(cells: Floats) -> list[int]:
    """A number from each row's content, for its draws. `Table.key` would take most of the time."""
    bits = np.nan_to_num(cells + 0.0, nan=np.pi).astype(float, order="C").view(np.uint64)
    odd = np.random.default_rng(0).integers(2**63, size=cells.shape[1], dtype=np.uint64) * 2 + 1
    keys: list[int] = (((bits ^ (bits >> 32)) * odd).sum(axis=1) >> 1).tolist()
    return keys
