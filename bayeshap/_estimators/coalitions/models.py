"""Which surrogates a game gets, and how much work goes into their hyperparameters."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import Self, cast

import numpy as np

from bayeshap._core.posterior import State
from bayeshap._core.types import Floats, Ints
from bayeshap._estimators.coalitions.hyperparameters import (
    Hyperparameters,
    NegativeLogLikelihood,
    optimised,
)
from bayeshap._estimators.coalitions.link import log_slope
from bayeshap._estimators.coalitions.linked import MOST_PLAYERS, MOST_SAMPLED, Enumerated, Sampled
from bayeshap._estimators.coalitions.outputs import Outputs
from bayeshap._estimators.coalitions.surrogate import Direct, Surrogate
from bayeshap._estimators.coalitions.vote import Vote

MOST_LINKED_PLAYERS = 200  # with more, no affordable sample pins down the link's bend


def capacity(d: int) -> int:
    """The most pairs that a surrogate is fitted to, since that costs their cube. May be 0."""
    return min(2048 + d, 3072) if d <= 1500 else 0


@dataclass(frozen=True)
class Model:
    """Hyperparameters, and the distinct outputs that share them."""

    columns: Ints
    hyper: Hyperparameters
    fitted_at: int  # how many pairs there were; 0 for a vote, which has no hyperparameters

    def surrogate(self, outputs: Outputs) -> Surrogate:
        signs, values = fitted_to(outputs, self.columns)
        hyper = self.hyper.packed() if self.fitted_at else np.empty(0)
        build = _recent if len(signs) <= 600 or not self.fitted_at else _latest
        return build(signs.shape, signs.tobytes(), values.tobytes(), hyper.tobytes())


def _build(shape: tuple[int, int], pairs: bytes, worths: bytes, packed: bytes) -> Surrogate:
    """Takes bytes so as to be cached: the sampler asks for what the engine has just built."""
    signs = np.frombuffer(pairs).reshape(shape)
    values = np.frombuffer(worths).reshape(2, shape[0], -1)
    if not packed:
        return Vote(signs, values)
    hyper = Hyperparameters.unpacked(np.frombuffer(packed), shape[1])
    if not hyper.linked:
        return Direct(signs, values, hyper)
    return (Enumerated if shape[1] <= MOST_PLAYERS else Sampled)(signs, values, hyper)


_recent = lru_cache(maxsize=3)(_build)
_latest = lru_cache(maxsize=1)(_build)  # a large surrogate holds tens of megabytes


def fitted_to(outputs: Outputs, columns: Ints) -> tuple[Floats, Floats]:
    rows = capacity(outputs.signs.shape[1]) + 1
    return outputs.signs[:rows], np.ascontiguousarray(outputs.values[:, :rows, columns])


@dataclass(frozen=True)
class WarmStart(State):
    """A fit's models, from which the next round's start."""

    owners: Ints  # (k,) each output's model, or -1
    hyperparameters: Floats  # (models, hyperparameters) packed
    fitted_at: Ints  # (models,)

    @classmethod
    def of(cls, models: list[Model], outputs: Outputs) -> Self:
        owners = np.full(outputs.values.shape[2], -1)
        for number, model in enumerate(models):
            owners[model.columns] = number
        hyperparameters = np.array([model.hyper.packed() for model in models])
        fitted_at = np.array([model.fitted_at for model in models])
        return cls(owners[outputs.columns], hyperparameters, fitted_at)


def recall(state: State | None, outputs: Outputs) -> list[Model]:
    """The models that a fit left: none, if it was another engine's."""
    if not isinstance(state, WarmStart):
        return []
    owners = state.owners[np.unique(outputs.columns, return_index=True)[1]]
    d = outputs.signs.shape[1]
    return [
        Model(np.flatnonzero(owners == number), Hyperparameters.unpacked(packed, d), int(fitted_at))
        for number, (packed, fitted_at) in enumerate(
            zip(state.hyperparameters, state.fitted_at, strict=True)
        )
        if (owners == number).any()
    ]


def grouped(outputs: Outputs, columns: Ints) -> Ints:
    """A model for each of `columns` while that is cheap, and else one for them all."""
    apart = len(columns) <= 3 or len(columns) * max(len(outputs.signs), 200) <= 2600
    return columns[:, None] if apart else columns[None]


def choose(outputs: Outputs, columns: Ints, earlier: list[Model]) -> list[Model]:
    starts = {tuple(model.columns): model for model in earlier}
    groups = grouped(outputs, columns)
    return [_refitted(outputs, group, starts.get(tuple(group))) for group in groups]


def _refitted(outputs: Outputs, columns: Ints, earlier: Model | None) -> Model:
    signs, values = fitted_to(outputs, columns)
    n, d = signs.shape
    two_valued = len(columns) == 1 and (np.abs(outputs.values[..., columns]) == 1).all()
    if two_valued and d <= MOST_LINKED_PLAYERS and not (earlier and earlier.fitted_at):
        vote = Model(columns, Hyperparameters.first(d), fitted_at=0)
        if cast(Vote, vote.surrogate(outputs)).fits:
            return vote
    # The error of a sampled sum would soon be more than the link saves.
    may_link = len(columns) == 1 and d <= MOST_LINKED_PLAYERS and n > 1.5 * d
    may_link &= d <= MOST_PLAYERS or len(outputs.signs) <= n + 2 * MOST_SAMPLED
    enough = max(256, d + 160)  # pairs in the marginal likelihood
    hyper, before = Hyperparameters.first(d).with_powers(0.3 * may_link), 0
    if earlier and earlier.fitted_at and (may_link or not earlier.hyper.linked):
        hyper, before = earlier.hyper, earlier.fitted_at
        if may_link and before <= 1.5 * d:
            hyper = hyper.with_powers(0.3)
    if before >= enough and (n < 1.8 * before or before >= max(500, 2 * d)):
        return Model(columns, hyper, before)

    values = values[..., :: -(-len(columns) // 32)]
    hyper = hyper.with_main_effects(signs, values)
    steps = 6 if n < 1.4 * before else 8 if n <= 1.5 * d else 10 if before else 20
    steps = max(4, int(steps * min(1, (500 / enough) ** 1.5)))

    def nll(most: int, with_link: bool) -> NegativeLogLikelihood:
        rows = np.linspace(0, n - 1, min(n, most)).astype(int)
        return NegativeLogLikelihood(signs[rows], values[:, rows], with_link)

    if may_link and (before < enough or hyper.linked):
        hyper = optimised(hyper, nll(enough, with_link=True), steps)
        bend = log_slope(hyper.shape, values.ravel())[0].std()
        if bend > (0.1 if d <= MOST_PLAYERS else 0.3):
            return Model(columns, hyper, n)
        steps //= 2
    hyper = optimised(hyper.with_powers(0), nll(enough + 200, with_link=False), steps)
    return Model(columns, hyper, n)
