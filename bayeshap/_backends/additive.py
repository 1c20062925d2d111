"""Models whose margins, or raw scores, are sums of leaves or of terms."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from functools import cache
from typing import Any, cast

import numpy as np

from bayeshap._core.path import parts_of
from bayeshap._core.types import Bools, Floats, Ints
from bayeshap._games.prefixes import Prefixes

Cells = Any  # (m, features) the numbers that the model works on: an array, or a sparse matrix
PREDICTING = (
    *("predict", "predict_proba", "predict_log_proba"),
    *("decision_function", "score_samples", "inplace_predict"),
)
# The attributes that a subclass may override, because no prediction depends on them.
NOT_PREDICTING = re.compile(
    r"(?!__getattribute__)__\w+__|_?(partial_)?fit\w*|_boost\w*|\w*_oob_\w*|_more_tags|score"
    r"|_(validate|make|get)_estimator|_validate_y\w*|[gs]et_params|_get_param_names|set_\w+_request"
    r"|_parameter_constraints|_abc_impl|_sklearn_auto_wrap_output_keys|feature_importances_"
)


class Unreadable(Exception):
    """Its text completes "The model ran as a black box, because ..."."""


class Additive(ABC):
    """Our own copy of a fitted model, up to its inverse link."""

    inputs: Ints  # (features,) each one's column in the model's input; unused ones are left out
    n_margins: int
    n_trees: int = 0
    has_terms: bool = False  # whether it has linear terms
    in_float32: bool = False  # whether the library always adds its terms in that precision
    has_exact: bool = True  # False for a sum that can only be evaluated

    @property
    def estimator(self) -> str:
        """The name that an exact answer carries."""
        return "trees" if self.n_trees else "linear"

    @property
    def title(self) -> str:
        return parts_of(self.n_trees, self.has_terms)

    @property
    def coding(self) -> Hashable:
        """Two sums have equal ones only if `encode` gives both the same cells for any column."""
        return self

    @property
    def categorical(self) -> Bools:
        """(features,) those whose cells are codes of categories."""
        return np.zeros(len(self.inputs), bool)

    @property
    def exact(self) -> Bools:
        """(margins,) those that have exact values. `against` is asked for no others."""
        return np.full(self.n_margins, self.has_exact)

    @abstractmethod
    def encode(self, batch: Any) -> Cells:
        """A batch of the model's input, coded and rounded as the model's library does it."""

    @abstractmethod
    def margins(self, cells: Cells) -> Floats:
        """(m, margins)."""

    @abstractmethod
    def magnitude(self, cells: Cells) -> float:
        """A bound on the terms' absolute sum, to which a margin's rounding error is relative."""

    def against(
        self, background: Cells, weights: Floats, owners: Ints, n_players: int, margins: Ints
    ) -> Marginal:
        """`owners` (features,) holds each feature's player, or FIXED.

        The values are the sum, with `weights`, of those against each background row.
        """
        raise NotImplementedError

    def path_dependent(self, owners: Ints, n_players: int, margins: Ints) -> Marginal:
        """The game with no background, whose branches are weighted by their training rows."""
        raise Unreadable("it has linear terms" if self.has_terms else "its trees are not read so")

    def mixer(self, background: Floats) -> Mixer:
        return Mixer(self, background)


class Marginal(ABC):
    """The game of some of a model's margins: against one background, or path-dependent."""

    affordable: bool = True  # whether its exact values cost less than sampling would
    has_each: bool = True  # whether `against_each` is quicker than permutations would be
    has_index: bool = True  # whether exact interactions can be computed too
    base: Floats  # (margins,) the value of no player. Only a path-dependent game has it.
    library: str = ""  # the name of the library that computes the values, if it is not this one

    @abstractmethod
    def values(self, rows: Cells, workers: int, report: Callable[[float], None]) -> Floats:
        """(m, players, margins) exact Shapley values. `report` is told the share that is done."""

    @abstractmethod
    def index(self, rows: Cells, workers: int, report: Callable[[float], None]) -> Floats:
        """(m, pairs of players, margins) the exact Shapley interaction index."""

    def against_each(self, row: Floats, background_rows: Ints) -> Floats:
        """(n, players, margins) a row's exact values against each of those background rows.
        Only a game that is not `affordable` is asked."""
        raise NotImplementedError


class Mixer:
    """The margins of mixes of rows with one background."""

    def __init__(self, additive: Additive, background: Cells) -> None:
        self._additive, self.background = additive, background

    def prepare(self, cells: Cells) -> Cells:
        """Rows in the form that the other methods take."""
        return cells

    def margins(self, cells: Cells) -> Floats:
        return self._additive.margins(cells)

    def mixed(self, rows: Cells, background_rows: Ints, keep: Bools) -> Floats:
        """(m, margins) with the `keep` cells (m, features) from `rows`."""
        return self.margins(np.where(keep, rows, self.background.take(background_rows, axis=0)))

    def along(self, row: Cells, owners: Ints, prefixes: Prefixes, start: int, stop: int) -> Floats:
        """The same for those of the cells of `prefixes`. `owners` (features,) holds each one's
        player, or -1 where it always has the row's cell."""
        background_rows, coalitions = prefixes.cells(start, stop)
        return self.mixed(row, background_rows, coalitions.take(owners, axis=1) | (owners < 0))


def dense(cells: Cells) -> Floats:
    return np.asarray(cells.toarray() if hasattr(cells, "toarray") else cells)


def numbers(batch: Any, columns: Ints) -> Floats:
    """(m, columns) a new array of those columns of an array, a frame or a sparse matrix."""
    if hasattr(batch, "iloc"):
        frame = batch if np.array_equal(columns, range(batch.shape[1])) else batch.iloc[:, columns]
        return np.array(frame.to_numpy(float, na_value=np.nan), order="C")
    if hasattr(batch, "tocsr"):
        return dense(batch.tocsr()[:, columns]).astype(float, order="C")
    if hasattr(batch, "get_column"):
        batch = batch[:, columns.tolist()].cast(float)
        return np.array(batch.to_numpy(), order="C")
    return np.asarray(batch)[:, columns].astype(float, order="C")


def single(cells: Floats) -> Floats:
    """Rounded to float32."""
    with np.errstate(over="ignore"):
        return cells.astype(np.float32).astype(float)


def version(text: str) -> tuple[int, ...]:
    """A library's major and minor version."""
    return tuple(map(int, re.findall(r"\d+", text)[:2]))


def is_from(thing: Any, package: str, *names: str) -> bool:
    """Whether it predicts as a class of that package does: one of those named, or else any."""
    kind = library_class(cast(type, type(thing)), package)
    return kind is not None and (not names or kind.__name__ in names)


@cache
def library_class(kind: type, package: str) -> type | None:
    """The class itself if it is the package's own. Or else the package's class that it extends,
    if it changes nothing there but how it is fitted."""
    own = [parent for parent in kind.__mro__ if f"{parent.__module__}.".startswith(f"{package}.")]
    if kind in own:
        return kind
    base = next((p for p in own if hasattr(p, "predict") or hasattr(p, "transform")), None)
    if base is None:
        return None
    inherited = {*PREDICTING, *(name for parent in base.__mro__ for name in vars(parent))}
    added = {name for parent in kind.__mro__ if parent not in base.__mro__ for name in vars(parent)}
    return base if all(map(NOT_PREDICTING.fullmatch, added & inherited)) else None
