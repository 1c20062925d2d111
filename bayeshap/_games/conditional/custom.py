"""Conditional removal by the user's own sampler."""

from __future__ import annotations

import hashlib
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar, Self

import numpy as np

from bayeshap._core.query import UserFunction
from bayeshap._core.types import Bools, Ints
from bayeshap._games.removal import Removal
from bayeshap._tables.base import Table
from bayeshap._tables.tensors import TensorType, is_tensor

BLOCK = 1024  # inputs that the sampler gets at once
CONTRACT = (
    "The removal function is called as removal(inputs, keep, rng). It must return a table like "
    "inputs, with the cells where keep is False drawn given the others."
)


@dataclass(frozen=True)
class Custom(Removal):
    """The sampler is asked only about inputs with some cells kept and some removed."""

    sampler: UserFunction

    skips_equal_cells: ClassVar[bool] = False
    random: ClassVar[bool] = True
    caveat: ClassVar[str] = "Removed features are drawn by your own sampler."

    @classmethod
    def of(cls, sampler: Callable[..., Any], table: Table) -> Self:
        """Tries the sampler once, so that a wrong one fails before any model call."""
        custom = cls(UserFunction("removal", sampler))
        keep = np.random.default_rng(0).random((16, len(table.columns))) < 0.5
        background_rows = np.arange(16) % table.n_background
        drawn = _cells(custom.part(table, 0, background_rows, keep))
        asked = _cells(table.assemble([table.mix(0, background_rows, keep)]))
        kept = _like_batch(table, keep)
        if not all(map(_same, drawn[kept], asked[kept])):
            raise ValueError(f"The removal function changed a cell that is kept. {CONTRACT}")
        return custom

    def part(self, table: Table, rows: int | Ints, background_rows: Ints, keep: Bools) -> Any:
        rows = np.broadcast_to(rows, len(background_rows))
        mixed = np.asarray(keep.any(axis=1) & ~keep.all(axis=1))

        def batch(at: Bools) -> Any:
            return table.assemble([table.mix(rows[at], background_rows[at], keep[at])])

        if not mixed.any():
            return batch(~mixed)
        # The cells asked about come from the run's seed, and so the generator does too.
        digest = hashlib.blake2b(background_rows.astype("<i8").tobytes() + keep.tobytes()).digest()
        rng = np.random.default_rng([table.key(int(rows[0])), *digest[:16]])
        inputs = batch(mixed)
        kind, shape, columns = type(inputs), inputs.shape, list(getattr(inputs, "columns", ()))
        drawn = self.sampler(inputs, _like_batch(table, keep[mixed]), rng)
        if not isinstance(drawn, kind):
            raise TypeError(
                f"The removal function got {kind.__name__} and returned {type(drawn).__name__}. "
                f"{CONTRACT}"
            )
        if drawn.shape != shape or list(getattr(drawn, "columns", ())) != columns:
            raise ValueError(
                f"The removal function returned another shape, or other columns, than it got: "
                f"{drawn.shape} for {shape}. {CONTRACT}"
            )
        if mixed.all():
            return drawn
        places = np.argsort(np.argsort(~mixed, kind="stable"))
        return _take(_stack([drawn, batch(~mixed)]), places)

    def parts(self, make: Callable[[int, int], Any], size: int) -> Callable[[int, int], Any]:
        """The sampler gets fixed blocks of inputs, so that `batch_size` changes no draw."""

        @lru_cache(maxsize=1)
        def block(number: int) -> Any:
            return make(number * BLOCK, min((number + 1) * BLOCK, size))

        def part(start: int, stop: int) -> Any:
            blocks = _stack([block(n) for n in range(start // BLOCK, -(-stop // BLOCK))])
            return _take(blocks, np.arange(stop - start) + start % BLOCK)

        return part

    def assemble(self, table: Table, parts: Sequence[Any]) -> Any:
        return _stack(parts)


def _like_batch(table: Table, keep: Bools) -> Bools:
    places = table.by_column(np.arange(keep.shape[1], dtype=float)[None])[0]
    shape = table.sliced.shape if table.sliced else keep.shape[1:]
    return keep[:, np.argsort(places)].reshape(-1, *shape)


def _stack(batches: Sequence[Any]) -> Any:
    first = batches[0]
    if len(batches) == 1:
        return first
    if isinstance(first, np.ndarray):
        return np.concatenate(batches)
    if hasattr(first, "iloc"):
        return sys.modules["pandas"].concat(batches, ignore_index=True)
    if hasattr(first, "columns"):
        return sys.modules["polars"].concat(batches, how="vertical_relaxed")
    if hasattr(first, "toarray"):
        return type(first)(sys.modules["scipy.sparse"].vstack(batches))
    return sys.modules["torch"].cat(list(batches))


def _take(batch: Any, rows: Ints) -> Any:
    if hasattr(batch, "iloc"):
        return batch.iloc[rows].reset_index(drop=True)
    return type(batch)(batch.tocsr()[rows]) if hasattr(batch, "toarray") else batch[rows]


def _cells(batch: Any) -> Any:
    if is_tensor(batch):
        return TensorType.split(batch)[0]
    return np.asarray(batch.toarray() if hasattr(batch, "toarray") else batch)


def _same(one: Any, other: Any) -> bool:
    """Up to the rounding of a sampler that works the kept cells out again."""
    try:
        return bool(np.isclose(float(one), float(other), rtol=1e-5, equal_nan=True))
    except (TypeError, ValueError):
        return str(one) == str(other)
