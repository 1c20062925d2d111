"""A linear model gives each feature its coefficient times the row's distance from the mean."""

from __future__ import annotations

import json
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayeshap._backends.additive import Additive, Cells, Marginal, dense, numbers
from bayeshap._core.feature_pairs import n_pairs
from bayeshap._core.types import Floats, Ints
from bayeshap._tables.players import FIXED

MOST_CELLS = 2**22  # made dense at once


class Linear(Additive):
    has_terms = True

    def __init__(self, slopes: Any, intercept: Any, skips_missing: bool = False) -> None:
        """`slopes` is (margins, features)."""
        self.slopes: Floats = np.atleast_2d(dense(slopes)).T.astype(float)
        self.intercept: Floats = np.ravel(intercept).astype(float)
        self.inputs, self.n_margins = np.arange(len(self.slopes)), self.slopes.shape[1]
        self._skips_missing, self.in_float32 = skips_missing, dense(slopes).dtype == np.float32

    @property
    def coding(self) -> Hashable:
        return "linear", self._skips_missing

    def encode(self, batch: Any) -> Cells:
        if hasattr(batch, "tocsr"):
            return batch.tocsr().astype(float)
        cells = numbers(batch, self.inputs)
        return np.where(np.isnan(cells), 0, cells) if self._skips_missing else cells

    def margins(self, cells: Cells) -> Floats:
        return np.asarray(cells @ self.slopes + self.intercept)

    def magnitude(self, cells: Cells) -> float:
        return float(np.max(abs(cells) @ np.abs(self.slopes) + np.abs(self.intercept)))

    def against(
        self, background: Cells, weights: Floats, owners: Ints, n_players: int, margins: Ints
    ) -> Marginal:
        centre = np.asarray(background.T @ weights) / weights.sum()
        # The mean of a constant column is that very number, so that its value is exactly 0.
        low, high = (dense(end).ravel() for end in (background.min(axis=0), background.max(axis=0)))
        centre, slopes = np.clip(centre, low, high), self.slopes[:, margins]
        return Centred(slopes, background, centre, float(weights.sum()), owners, n_players)


@dataclass(frozen=True)
class Centred(Marginal):
    slopes: Floats  # (features, margins)
    background: Cells
    centre: Floats  # (features,) its weighted mean
    weight: float  # its total weight
    owners: Ints
    n_players: int

    def values(self, rows: Cells, workers: int, report: Callable[[float], None]) -> Floats:
        return self._terms(rows, self.centre, self.weight)

    def against_each(self, row: Floats, background_rows: Ints) -> Floats:
        return self._terms(self.background[background_rows], row, -1.0)

    def _terms(self, rows: Cells, origin: Floats, factor: float) -> Floats:
        """(m, players, margins) factor * slope * (cell - origin), added up for each player."""
        from scipy.sparse import csr_array

        (free,) = np.nonzero(self.owners != FIXED)
        m, step = rows.shape[0], max(MOST_CELLS // len(self.centre), 1)
        found = np.empty((m, self.n_players, self.slopes.shape[1]))
        for margin, slopes in enumerate(factor * self.slopes.T):
            shape = (len(self.owners), self.n_players)
            by_player = csr_array((slopes[free], (free, self.owners[free])), shape)
            for start in range(0, m, step):
                part = slice(start, start + step)
                found[part, :, margin] = (dense(rows[part]) - origin) @ by_player
        return found

    def index(self, rows: Cells, workers: int, report: Callable[[float], None]) -> Floats:
        return np.zeros((rows.shape[0], n_pairs(self.n_players), self.slopes.shape[1]))


def read_gblinear(booster: Any) -> Linear:
    """XGBoost's linear booster."""
    saved = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]
    weights = np.array(saved["weights"], np.float32).reshape(booster.num_features() + 1, -1)
    # The margin of a row of zeros is the bias plus the base score, on the objective's own scale.
    from xgboost import DMatrix

    zeros = DMatrix(np.zeros((1, len(weights) - 1)))
    intercept = booster.predict(zeros, output_margin=True, validate_features=False)
    return Linear(weights[:-1].T, intercept, skips_missing=True)
