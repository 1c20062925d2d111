"""Which surrogates a game gets, and how much work goes into tuning them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayeshap._engines.interactions.enumerated import MOST_PLAYERS, Enumerated
from bayeshap._engines.interactions.link import log_slope
from bayeshap._engines.interactions.outputs import Outputs
from bayeshap._engines.interactions.sampled import MOST_SAMPLED, Sampled
from bayeshap._engines.interactions.surrogate import Direct, Surrogate
from bayeshap._engines.interactions.tuning import Misfit, Tuning, tuned
from bayeshap._types import Floats, Ints

Memo = Mapping[str, NDArray[Any]]
_MOST_LINKED_PLAYERS = 200  # with more, no affordable sample pins down the link's bend


def capacity(d: int) -> int:
    """The most pairs that a surrogate is fitted to, since that costs their cube. May be 0."""
    return min(2048 + d, 3072) if d <= 1500 else 0


@dataclass(frozen=True)
class Model:
    """A tuning, and the distinct outputs that share it."""

    columns: Ints
    tuning: Tuning
    tuned_at: int  # how many pairs there were

    def surrogate(self, outputs: Outputs) -> Surrogate:
        signs, values = _fitted_to(outputs, self.columns)
        if len(signs) > 600:
            return _build(signs, values, self.tuning)
        return _recent(signs.shape, *(a.tobytes() for a in (signs, values, self.tuning.packed())))


def _build(signs: Floats, values: Floats, tuning: Tuning) -> Surrogate:
    if not tuning.linked:
        return Direct(signs, values, tuning)
    return (Enumerated if signs.shape[1] <= MOST_PLAYERS else Sampled)(signs, values, tuning)


@lru_cache(maxsize=3)
def _recent(shape: tuple[int, int], signs: bytes, values: bytes, tuning: bytes) -> Surrogate:
    """The sampler asks for the surrogate that the engine has just built."""
    return _build(
        np.frombuffer(signs).reshape(shape),
        np.frombuffer(values).reshape(2, shape[0], -1),
        Tuning.unpacked(np.frombuffer(tuning), shape[1]),
    )


def _fitted_to(outputs: Outputs, columns: Ints) -> tuple[Floats, Floats]:
    rows = capacity(outputs.signs.shape[1]) + 1
    return outputs.signs[:rows], np.ascontiguousarray(outputs.values[:, :rows, columns])


def remember(models: list[Model], outputs: Outputs) -> Memo:
    owners = np.full(outputs.values.shape[2], -1)
    for number, model in enumerate(models):
        owners[model.columns] = number
    return {
        "owners": owners[outputs.columns],
        "tunings": np.array([model.tuning.packed() for model in models]),
        "tuned_at": np.array([model.tuned_at for model in models]),
    }


def recall(memo: Memo, outputs: Outputs) -> list[Model]:
    """The models that a fit left in its memo: none, if it was another engine's."""
    if "tunings" not in memo:
        return []
    owners = memo["owners"][np.unique(outputs.columns, return_index=True)[1]]
    d = outputs.signs.shape[1]
    return [
        Model(np.flatnonzero(owners == number), Tuning.unpacked(packed, d), int(tuned_at))
        for number, (packed, tuned_at) in enumerate(
            zip(memo["tunings"], memo["tuned_at"], strict=True)
        )
        if (owners == number).any()
    ]


def choose(outputs: Outputs, columns: Ints, earlier: list[Model]) -> list[Model]:
    """A model for each of `columns` while that is cheap, and else one for them all."""
    apart = len(columns) <= 3 or len(columns) * max(len(outputs.signs), 200) <= 2600
    starts = {tuple(model.columns): model for model in earlier}
    groups = columns[:, None] if apart else columns[None]
    return [_retuned(outputs, group, starts.get(tuple(group))) for group in groups]


def _retuned(outputs: Outputs, columns: Ints, earlier: Model | None) -> Model:
    signs, values = _fitted_to(outputs, columns)
    n, d = signs.shape
    # The error of a sampled sum would soon be more than the link saves.
    may_link = len(columns) == 1 and d <= _MOST_LINKED_PLAYERS
    may_link &= d <= MOST_PLAYERS or len(outputs.signs) <= n + MOST_SAMPLED // 2
    enough = max(256, d + 160)  # pairs to tune on
    tuning, before = Tuning.first(d, may_link), 0
    if earlier is not None and (may_link or not earlier.tuning.linked):
        tuning, before = earlier.tuning, earlier.tuned_at
    if before >= enough and (n < 1.8 * before or before >= 2 * enough):
        return Model(columns, tuning, before)

    values = values[..., :: -(-len(columns) // 32)]
    tuning = tuning.guided(signs, values)
    steps = 20 if before == 0 else 12 if n > 1.4 * before else 6
    steps = max(4, int(steps * min(1, (500 / enough) ** 1.5)))

    def misfit(most: int, with_link: bool) -> Misfit:
        rows = np.linspace(0, n - 1, min(n, most)).astype(int)
        return Misfit(signs[rows], values[:, rows], with_link)

    if may_link and (before < enough or tuning.linked):
        tuning = tuned(tuning, misfit(enough, with_link=True), steps)
        bend = log_slope(tuning.shape, values.ravel())[0].std()
        if bend > (0.1 if d <= MOST_PLAYERS else 0.3):
            return Model(columns, tuning, n)
        steps //= 2
    tuning = tuned(tuning.unlinked(), misfit(enough + 200, with_link=False), steps)
    return Model(columns, tuning, n)
