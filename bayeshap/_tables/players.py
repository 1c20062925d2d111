"""Which columns each player stands for."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, Self

import numpy as np

from bayeshap._core.checks import listing, position
from bayeshap._core.types import Bools, Ints

FIXED = -1


@dataclass(frozen=True)
class Players:
    names: tuple[str, ...]
    owners: Ints  # (columns,) each column's player, or FIXED

    @classmethod
    def of(cls, columns: Sequence[str], groups: Mapping[Any, Any] | None, fixed: Any) -> Self:
        """The groups in their order, then every other column that is not fixed, by itself."""
        if not isinstance(groups, Mapping | None):
            raise TypeError("groups must map names to columns, such as {'size': ['w', 'h']}.")
        names = [str(name) for name in groups or {}]
        claims = [*enumerate((groups or {}).values()), (FIXED, [] if fixed is None else fixed)]
        owners: dict[int, int] = {}
        find = _finder(columns)
        for owner, claimed in claims:
            members = [find(column) for column in _as_list(claimed)]
            if not members and owner != FIXED:
                raise ValueError(f"The group {names[owner]!r} is empty. Give it a column.")
            for member in members:
                if owners.setdefault(member, owner) != owner:
                    raise ValueError(
                        f"The column {columns[member]!r} is named twice in groups and fixed. "
                        f"Put it in one group, or fix it."
                    )
        for member, column in enumerate(columns):
            if member not in owners:
                owners[member] = len(names)
                names.append(column)
        if not names:
            raise ValueError("Every column is fixed. Leave at least one to explain.")
        if len(set(names)) < len(names):
            twice = [name for name, count in Counter(names).items() if count > 1]
            raise ValueError(f"Two features are called {listing(twice)}. Rename the group.")
        return cls(tuple(names), np.array([owners[j] for j in range(len(columns))]))

    @cached_property
    def has_fixed(self) -> bool:
        return bool((self.owners == FIXED).any())

    @cached_property
    def are_columns(self) -> bool:
        return np.array_equal(self.owners, np.arange(len(self.owners)))

    @cached_property
    def members(self) -> Sequence[Ints]:
        """Each player's columns."""
        order = np.argsort(self.owners, kind="stable")
        return np.split(order, np.searchsorted(self.owners[order], range(len(self.names))))[1:]

    def columns(self, coalitions: Bools) -> Bools:
        """(m, columns) the cells that keep the row's own value, for coalitions (m, players)."""
        if self.are_columns:
            return coalitions
        keep: Bools = coalitions.take(self.owners, axis=1) | (self.owners == FIXED)
        return keep

    def any(self, cells: Bools) -> Bools:
        """(..., players) whether any of a player's cells (..., columns) is set."""
        if self.are_columns:
            return cells
        starts = np.cumsum([0, *map(len, self.members[:-1])])
        return np.logical_or.reduceat(cells[..., np.concatenate(self.members)], starts, axis=-1)

    def shown(self, cells: Sequence[Any]) -> list[Any]:
        """Each player's value in a row: its cell, or a tuple of them for a group."""
        return [
            cells[members[0]] if len(members) == 1 else tuple(cells[j] for j in members)
            for members in self.members
        ]


def _finder(columns: Sequence[str]) -> Callable[[Any], int]:
    """`position` among the columns, in constant time: groups may list thousands."""
    places, width = {name: place for place, name in enumerate(columns)}, len(columns)

    def find(column: Any) -> int:
        if str(column) in places:
            return places[str(column)]
        if isinstance(column, bool | np.bool_):
            raise TypeError("groups and fixed take names or positions of columns, not a mask.")
        if isinstance(column, Integral) and 0 <= int(column) < width:
            return int(column)
        return position("column", column, columns)

    return find


def _as_list(columns: Any) -> list[Any]:
    one = isinstance(columns, str) or not isinstance(columns, Iterable)
    return [columns] if one else list(columns)
