"""What a result is about, as plain data. Tables, plots and reports read this, and no problem."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self

import narwhals as nw
import numpy as np
from numpy.typing import NDArray

from bayeshap._core.answers import Parts
from bayeshap._core.types import Ints
from bayeshap._tables.base import Table
from bayeshap._tables.compact import of_columns, without_background
from bayeshap._tables.players import Players

Kind = Literal["game", "text", "image", "prediction", "loss", "global", "gap"]


@dataclass(frozen=True)
class TableRows:
    """The explained rows of one table, and the columns that each feature stands for."""

    table: Table
    players: Players

    def __len__(self) -> int:
        return self.table.n_rows

    def take(self, rows: Ints) -> Self:
        return replace(self, table=self.table.take(rows))

    @property
    def has_cells(self) -> bool:
        """False where a feature is a whole slice of an array, which is too long for a label."""
        sliced = self.table.sliced
        return sliced is None or len(sliced.axes) == len(sliced.shape)

    def feature_cells(self, feature: int) -> list[Any]:
        columns = [self.table.column(j) for j in self.players.members[feature]]
        if len(columns) == 1:
            return columns[0]
        return list(zip(*columns, strict=True)) if columns else [()] * len(self)

    def numbers(self) -> NDArray[Any] | None:
        return self.table.plain_numbers() if self.players.are_columns else None

    def of_features(self, places: Ints, names: tuple[str, ...]) -> Self:
        """`places` has each feature's new position. Those at `len(places)` lose their columns."""
        owners = np.append(places, len(places))[self.players.owners]  # FIXED takes the last
        kept = np.flatnonzero(owners < len(places))
        kept = kept[np.argsort(owners[kept], kind="stable")]
        if self.table.sliced is None:
            return type(self)(of_columns(self.table, kept), Players(names, owners[kept]))
        # An array keeps its shape, with zeros in the slices that are left out.
        owners = np.where(owners < len(places), owners, -1)
        return type(self)(of_columns(self.table, kept), Players(names, owners))


@dataclass(frozen=True)
class Rows(Parts[TableRows]):
    """The explained rows. They come from one table, or from several after `concat`."""

    @cached_property
    def index(self) -> Any:
        """The rows' labels, if they all come from pandas frames."""
        indexes = [getattr(part.table, "index", None) for part in self.parts]
        first, *others = indexes
        if first is None or any(index is None for index in others):
            return None
        return first.append(others)[self.order] if others else first

    def numbers(self) -> NDArray[Any] | None:
        """(rows, features) a new array of the cells, if each feature is a column of numbers."""
        each = [numbers for part in self.parts if (numbers := part.numbers()) is not None]
        if len(each) < len(self.parts):
            return None
        return each[0] if len(each) == 1 else np.concatenate(each)[self.order]

    @property
    def data(self) -> Any:
        """A new table of the type that the user gave."""
        tables = [part.table.data for part in self.parts]
        if len(tables) == 1:
            return tables[0]
        if all(hasattr(table, "iloc") for table in tables):
            import pandas as pd

            return pd.concat(tables).iloc[self.order]
        if all(hasattr(table, "tocsr") for table in tables):
            from scipy.sparse import vstack

            return vstack(tables, "csr")[self.order]
        if all(hasattr(table, "lazy") for table in tables):
            polars = nw.get_native_namespace(tables[0])
            return polars.concat(tables, how="diagonal_relaxed")[self.order]
        dense = [table.toarray() if hasattr(table, "toarray") else table for table in tables]
        return np.concatenate(dense)[self.order]


@dataclass(frozen=True)
class Text:
    text: str
    spans: Ints  # (features, 2) where each token starts and stops, in order and without overlap

    @property
    def tokens(self) -> list[str]:
        return [self.text[start:stop] for start, stop in self.spans]

    def of_features(self, features: Ints, rest: tuple[str, ...]) -> Text:
        """Those tokens alone, and then `rest`, with a space between them."""
        tokens = [*map(self.tokens.__getitem__, features), *rest]
        lengths = np.array([len(token) for token in tokens])
        stops = np.cumsum(lengths + 1) - 1
        return Text(" ".join(tokens), np.column_stack([stops - lengths, stops]))


@dataclass(frozen=True)
class Generation:
    """A language model's answer to a question. Its context is the description's `text`."""

    question: str | None
    answer: str
    start: int  # of the part of the answer that is explained
    stop: int

    @property
    def part(self) -> str:
        return self.answer[self.start : self.stop]

    @property
    def is_whole(self) -> bool:
        return self.part.strip() == self.answer.strip()


@dataclass(frozen=True)
class Image:
    pixels: NDArray[Any]  # (height, width), or with channels last or first
    segments: Ints  # (height, width) each pixel's feature
    channels_first: bool

    def of_features(self, places: Ints) -> Self:
        """`places` is as for `TableRows`. The other segments become one, whose pixels are zero."""
        kept = (places < len(places))[self.segments]
        if self.pixels.ndim == 3:
            kept = kept[None] if self.channels_first else kept[..., None]
        segments = np.minimum(places, (places < len(places)).sum())[self.segments]
        return replace(self, pixels=self.pixels * kept, segments=segments)


@dataclass(frozen=True, kw_only=True)
class Description:
    """`Problem.describe` gives it. It slices and joins as the answers do."""

    kind: Kind
    feature_names: tuple[str, ...]
    output_names: tuple[str, ...] | None = None  # None for a lone output that has no name
    link: str | None = None  # the scale: "logit", "log", "margin", or None for the model's own
    game: str = ""  # which game of its kind, as in "marginal removal", where there are several
    ranking: Literal["magnitude", "positive"] = "magnitude"  # which features lead by default

    title: str = "Shapley value"  # what tables call one value
    ends: str = "Base value {}, prediction {}."  # a template for the values of none and of all
    covers: str = "the coalitions not tried"  # completes "The intervals cover ..."
    assumption: str = ""  # a sentence on what the intervals take for granted

    rows: Rows | None = None  # None where the result has no axis of rows
    targets: tuple[str, ...] | None = None  # under `target=`, the output that each row is for
    text: Text | None = None
    image: Image | None = None
    generation: Generation | None = None
    # The number of features that the last one is the sum of: see `with_rest`. Else 0.
    n_rest: int = 0

    def __len__(self) -> int:
        return 1 if self.rows is None else len(self.rows)

    @property
    def per_row(self) -> bool:
        return self.rows is not None

    @property
    def n_features(self) -> int:
        """The number of features that were explained, with each of those in a rest."""
        return len(self.feature_names) + max(self.n_rest - 1, 0)

    @property
    def targets_differ(self) -> bool:
        return self.targets is not None and len(set(self.targets)) > 1

    @property
    def index(self) -> Any:
        """The rows' labels, as a pandas index. None where they have only positions."""
        return None if self.rows is None else self.rows.index

    @property
    def data(self) -> Any:
        """A new copy of what is explained: the rows, the tokens or the image. Else None."""
        if self.rows is not None:
            return self.rows.data
        if self.text is not None:
            return self.text.tokens
        return None if self.image is None else self.image.pixels.copy()

    @property
    def has_cells(self) -> bool:
        """Whether features have values of their own in each row, to label them with."""
        return self.rows is not None and all(part.has_cells for part in self.rows.parts)

    def feature_values(self, row: int) -> list[Any] | None:
        """Each feature's cell in one row, or a group's tuple of cells. None unless `has_cells`."""
        if self.rows is None or not self.has_cells:
            return None
        part, place = self.rows.locate(row)
        return part.players.shown(part.table.cells(place))

    def feature_cells(self, feature: int) -> list[Any]:
        """One feature's cell in each row, or a group's tuple of cells. It needs `has_cells`."""
        assert self.rows is not None
        cells = [cell for part in self.rows.parts for cell in part.feature_cells(feature)]
        return cells if len(self.rows.parts) == 1 else [cells[i] for i in self.rows.order]

    def take(self, rows: Ints) -> Self:
        if self.rows is None:
            return self
        taken = replace(self, rows=self.rows.take(rows))
        if self.targets is None:
            return taken
        return taken.with_targets([self.targets[row] for row in rows])

    def with_targets(self, targets: Sequence[str]) -> Self:
        shared = (targets[0],) if len(set(targets)) == 1 else None
        return replace(self, targets=tuple(targets), output_names=shared)

    def of_outputs(self, places: Ints) -> Self:
        names = self.output_names and tuple(self.output_names[place] for place in places)
        return replace(self, output_names=names)

    def of_features(self, features: Ints) -> Self:
        """Those features, in that order, and nothing of the others."""
        return self._cut(features, ())

    def with_rest(self, features: Ints) -> Self:
        """Those features, and a last one that stands for all the others and has no cell."""
        count = self.n_features - len(features)
        name = f"{count:,} other feature{'s' * (count > 1)}"
        while name in (self.feature_names[j] for j in features):
            name = f"({name})"
        return replace(self._cut(features, (name,)), n_rest=count)

    def without_background(self) -> Self:
        if self.rows is None:
            return self
        parts = tuple(replace(p, table=without_background(p.table)) for p in self.rows.parts)
        return replace(self, rows=replace(self.rows, parts=parts))

    def _cut(self, features: Ints, rest: tuple[str, ...]) -> Self:
        names = (*(self.feature_names[j] for j in features), *rest)
        places = np.full(len(self.feature_names), len(self.feature_names))
        places[features] = np.arange(len(features))
        rows = self.rows
        if rows is not None:
            rows = replace(rows, parts=tuple(p.of_features(places, names) for p in rows.parts))
        return replace(
            self,
            feature_names=names,
            rows=rows,
            text=self.text and self.text.of_features(features, rest),
            image=self.image and self.image.of_features(places),
            n_rest=0,
        )


def joined(parts: Sequence[Description]) -> Description:
    """The rows of them all. They are of one game, and have the same features and outputs."""
    tables: list[TableRows] = []
    order, start = [], 0
    for part in parts:
        assert part.rows is not None
        tables += part.rows.parts
        order.append(start + part.rows.order)
        start += sum(map(len, part.rows.parts))
    names = {part.output_names for part in parts}
    whole = replace(
        parts[0],
        rows=Rows(tuple(tables), np.concatenate(order)),
        output_names=names.pop() if len(names) == 1 else None,
        assumption=" ".join(dict.fromkeys(part.assumption for part in parts)).strip(),
        targets=None,
    )
    each = [part.targets or (part.output_names or ()) * len(part) for part in parts]
    targets = [target for own in each for target in own]
    targeted = any(part.targets for part in parts) and len(targets) == len(whole)
    return whole.with_targets(targets) if targeted else whole
