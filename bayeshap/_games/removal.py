"""How the features outside a coalition are removed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from bayeshap._core.types import Bools, Ints
from bayeshap._tables.base import Table


@dataclass(frozen=True)
class Removal:
    """Marginal removal: a removed cell takes the background row's value."""

    # Whether a cell that is equal in the row and in the background row can't matter.
    skips_equal_cells: ClassVar[bool] = True
    # Whether a row, a background row and a coalition leave the input to chance.
    random: ClassVar[bool] = False
    # A sentence on the assumption that the values rest on, for the result's summary.
    caveat: ClassVar[str] = ""

    @property
    def name(self) -> str:
        """As `removal=` takes it; "custom" for a function."""
        return type(self).__name__.lower() if self.caveat else "marginal"

    @property
    def game(self) -> str:
        return f"{self.name} removal"

    def part(self, table: Table, rows: int | Ints, background_rows: Ints, keep: Bools) -> Any:
        """Inputs that take the `keep` cells (m, columns) from `rows`, and remove the others."""
        return table.mix(rows, background_rows, keep)

    def parts(self, make: Callable[[int, int], Any], size: int) -> Callable[[int, int], Any]:
        """A query's `part`, given `make(start, stop)`, which calls `self.part` on those cells."""
        return make

    def assemble(self, table: Table, parts: Sequence[Any]) -> Any:
        return table.assemble(parts)


@dataclass(frozen=True)
class ByBranches(Removal):
    """The path-dependent game: a tree's split on a removed feature takes both branches, weighted
    by their training rows. It needs no background, and only a reading of the trees can play it."""

    @property
    def game(self) -> str:
        return "path-dependent"
