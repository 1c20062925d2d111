"""Who is compared with whom, and on which of the model's outputs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from bayeshap._core.checks import listing, position
from bayeshap._core.types import Bools, Floats, Ints
from bayeshap._games.local import TableProblem
from bayeshap._models.model import Model
from bayeshap._run.evaluate import evaluate
from bayeshap._tables.given import Given


@dataclass(frozen=True)
class Comparison:
    """The gap is the mean over the `first` rows less the mean over the `second`."""

    name: str  # of the sensitive feature
    column: int | None  # its place in the table; None where it is not a model input
    labels: tuple[str, str]
    first: Ints
    second: Ints
    criterion: str = "demographic parity"

    @classmethod
    def of(cls, X: Any, columns: Sequence[str], sensitive: Any, compare: Any) -> Self:
        given = Given.of("X", X)
        if isinstance(sensitive, str | Integral):
            column: int | None = position("sensitive column", sensitive, columns)
            name, cells = columns[column or 0], _column(given, column or 0)
        else:
            cells = one_for_each_row("sensitive", sensitive, X)
            name = str(getattr(sensitive, "name", None) or "sensitive")
            column = _same_column(given, columns, getattr(sensitive, "name", None), cells)
            name = name if column is None else columns[column]
        codes, found = _codes(cells)
        if compare is None:
            _require_two(name, found, int((codes < 0).sum()))
            pair = [1, 0]
        else:
            pair = _chosen(name, found, compare)
        first, second = (np.flatnonzero(codes == code) for code in pair)
        return cls(name, column, (str(found[pair[0]]), str(found[pair[1]])), first, second)

    def among(self, rows: Bools, which: str) -> Self:
        """`which` describes those rows, for an error."""
        first, second = self.first[rows[self.first]], self.second[rows[self.second]]
        for label, members in zip(self.labels, (first, second), strict=True):
            if len(members) < 2:
                raise ValueError(
                    f"The group {self.name}={label} has {len(members)} of the rows {which}, and "
                    f"a gap needs at least 2. Pass more rows of that group."
                )
        return replace(self, first=first, second=second)

    def deserving(self, favourable: Bools) -> Self:
        chosen = self.among(favourable, "whose label y is the explained outcome")
        return replace(chosen, criterion="equal opportunity")

    @property
    def description(self) -> str:
        return f"{self.name}={self.labels[0]} minus {self.name}={self.labels[1]}"

    def gap(self, scores: Floats) -> float:
        return float(scores[self.first].mean() - scores[self.second].mean())

    def gap_in_population(self, scores: Floats, level: float) -> tuple[float, float, float]:
        """The gap, and Welch's interval for the population that the rows were drawn from."""
        sizes = np.array([len(self.first), len(self.second)])
        parts = np.array([scores[rows].var(ddof=1) for rows in (self.first, self.second)]) / sizes
        gap, variance = self.gap(scores), parts.sum()
        dof = 1 / ((parts / variance) ** 2 / (sizes - 1)).sum() if variance else 1.0
        half = float(stdtrit(dof, (1 + level) / 2) * np.sqrt(variance))
        return gap, gap - half, gap + half


def one_for_each_row(name: str, values: Any, X: Any) -> NDArray[Any]:
    cells = np.asarray(values, object if isinstance(values, list | tuple) else None)
    cells = cells[:, 0] if cells.shape[1:] == (1,) else cells
    n = Given.of("X", X).shape[0]
    if cells.shape != (n,):
        raise ValueError(
            f"{name} has shape {cells.shape} and X has {n} rows. Give one value for each row"
            f"{', or one column by its name or position' * (name == 'sensitive')}."
        )
    if hasattr(values, "iloc") and hasattr(X, "iloc"):
        ours, theirs = values.index, X.index
        if not ours.equals(theirs) and set(ours) == set(theirs):
            raise ValueError(
                f"{name} has the rows of X in another order. Pass {name}.loc[X.index], or "
                f"{name}.to_numpy() to match them by position."
            )
    return cells


def predictions(problem: TableProblem, model: Model, batch_size: int | None) -> Floats:
    """(rows, outputs)."""

    def cells(start: int, stop: int) -> tuple[Ints, Ints, Bools]:
        rows = np.arange(start, stop)
        return rows, 0 * rows, np.ones((len(rows), len(problem.feature_names)), bool)

    return evaluate(model, [problem.query(len(problem), cells)], batch_size or problem.batch_size)[
        0
    ]


def outcome(model: Model, wanted: Any) -> int:
    """Which output the gap is measured on, once the model has answered."""
    names = list(model.outputs.names)
    if wanted is None and len(names) > 2:
        raise ValueError(
            f"The model has {len(names)} outputs, and a gap is measured on one. Pass output=, "
            f"one of {listing(names)}."
        )
    return len(names) - 1 if wanted is None else model.position(wanted)


def class_positions(y: NDArray[Any], model: Model) -> Ints:
    """(rows,) each label's place among the model's classes. A lone output is that of class 1."""
    classes = getattr(model.estimator, "classes_", None) if model.classes else None
    known = list(range(max(len(model.outputs.names), 2)) if classes is None else classes)
    codes, found = _codes(y)
    unknown = [label for label in found if label not in known] + [None] * bool((codes < 0).any())
    if unknown:
        raise ValueError(
            f"y holds {listing(unknown, 3)}, and the model's classes are "
            f"{listing(np.array(known).tolist())}. Give each row one of those labels."
        )
    places: Ints = np.array([known.index(label) for label in found])[codes]
    return places


def is_outcome(y: NDArray[Any], model: Model, output: int) -> Bools:
    """(rows,) whose label is the class that the output scores."""
    found: Bools = class_positions(y, model) == (output if len(model.outputs.names) > 1 else 1)
    return found


def _column(given: Given, column: int) -> NDArray[Any]:
    if given.kind == "sparse":
        return np.ravel(given.cells.tocsc()[:, [column]].toarray())
    return np.asarray((given.cells.iloc if given.kind == "pandas" else given.cells)[:, column])


def _codes(cells: NDArray[Any], sort: bool = True) -> tuple[Ints, list[Any]]:
    """Each cell's place among the distinct ones, or -1 where it is missing."""
    import pandas as pd

    codes, found = pd.factorize(cells, sort=sort)
    whole = found.dtype.kind == "f" and np.isfinite(found).all() and not (found % 1).any()
    return codes, (found.astype(int) if whole else found).tolist()


def _same_column(
    given: Given, columns: Sequence[str], name: Any, cells: NDArray[Any]
) -> int | None:
    """The column of that name, or else the first that parts the rows just as `cells` do."""
    if name is not None and str(name) in columns:
        return columns.index(str(name))
    if given.kind == "sparse":
        given = replace(given, cells=given.cells.tocsc())
    codes = _codes(cells, sort=False)[0]
    for j in range(len(columns)):
        if np.array_equal(_codes(_column(given, j), sort=False)[0], codes):
            return j
    return None


def _require_two(name: str, found: list[Any], missing: int) -> None:
    if len(found) < 2:
        raise ValueError(f"{name} has only the value {listing(found)}. Pass rows of two groups.")
    pair = f"compare=({found[1]!r}, {found[0]!r})"
    if len(found) > 2:
        raise ValueError(
            f"{name} has {len(found)} values ({listing(found, 6)}), and a gap is between two. "
            f"Name them, as in {pair}, or pass your own two groups as a Series of that name, "
            f"such as X[{name!r}] == {found[0]!r}."
        )
    if missing:
        raise ValueError(
            f"{name} is missing in {missing} rows. Pass {pair} to leave them out of the gap."
        )


def _chosen(name: str, found: list[Any], compare: Any) -> list[int]:
    if not isinstance(compare, tuple | list) or len(compare) != 2 or compare[0] == compare[1]:
        raise ValueError(f"compare must be two different values of {name}, not {compare!r}.")
    for label in compare:
        if label not in found:
            raise ValueError(f"No row has {name}={label!r}. Its values are {listing(found)}.")
    return [found.index(label) for label in compare]
