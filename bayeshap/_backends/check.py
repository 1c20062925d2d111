"""A reading of the model is used only once it has given the model's own answers.

The readers take only what they know, so the checks guard against a library that has changed, or a
mistake of ours. Random inputs would miss a rare column or a rare split, so the inputs are built on
purpose: see `_telling_donors`, `separating_masks` and `trees/probes.py`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from bayeshap._backends.additive import Additive, Cells, Unreadable, dense, single
from bayeshap._backends.combine import Coder, combined
from bayeshap._backends.form import Form, InverseLink
from bayeshap._backends.pipeline import transformed
from bayeshap._backends.wrappers import read_form
from bayeshap._core.types import Bools, Floats, Ints
from bayeshap._models.answers import read_reply
from bayeshap._models.method import method_of
from bayeshap._models.model import Model
from bayeshap._tables.base import Table

PROBES = 128  # mixes of background cells, and as many inputs aimed at splits
MIXES = 32  # of the rows with the background, beyond one for each row
FIRST_CHECKED = 32  # background rows
MOST_CELLS = 2**22  # in the inputs that check the steps alone
MOST_DENSE = 2**24  # cells of the background that are made dense, where steps made them sparse
# A margin's rounding error, as a share of its terms' absolute sum; and that of an output.
SINGLE, DOUBLE = (2e-6, 6e-7), (1e-11, 2e-14)
NOT_BY_COLUMN = "its steps do not work column by column"


@dataclass(frozen=True)
class Encoded:
    """Some rows as a reading sees them."""

    cells: Cells
    margins: Floats


@dataclass(frozen=True)
class Span:
    """What each feature's cells are in the background."""

    low: Floats  # NaN where all are missing
    high: Floats
    has_missing: Bools

    @property
    def constant(self) -> Ints:
        return np.flatnonzero(np.isnan(self.low) | ((self.low == self.high) & ~self.has_missing))

    def holds(self, cells: Floats) -> Bools:
        return ((self.low <= cells) & (cells <= self.high)) | (np.isnan(cells) & self.has_missing)


@dataclass(frozen=True)
class Reading:
    """The model's outputs for a batch are link(additive.margins(coder(batch)))."""

    additive: Additive
    link: InverseLink
    coder: Coder
    columns: Ints  # (features,) the table's column that each is made from
    background: Encoded
    span: Span
    cost: int  # model inputs that the checks take for one row, with the row and the background
    cache: dict[Any, Any] = field(default_factory=dict)  # what is worked out from the background


def read_model(model: Model, table: Table, probes: int, batch_size: int) -> Reading:
    """Checked on the background, on mixes that vary every feature, and on every kind of split."""
    form = read_form(model.estimator, model.method)
    additive, link, coder = combined(form)
    columns, coder = table_columns(table, coder.sources), coder.detached()
    if not probes:
        raise Unreadable(f"the budget is too small to check a reading of its {additive.title}")
    if all(steps for steps, _, _ in coder.parts):
        coder = replace(coder, densifies=table.n_background * len(columns) <= MOST_DENSE)
    expect, parts = _Check(model, model.function, additive, link, batch_size), []
    # A few rows first, so that a wrong reading is found at little cost.
    first, *later = ranges(table.n_background, table.batch_size)
    for others in filter(len, [first[:FIRST_CHECKED], first[FIRST_CHECKED:], *later]):
        keep = np.zeros((len(others), len(table.columns)), bool)
        batch = partial(_mixed, table, 0 * others, others, keep)
        cells = coder(batch(slice(None)))
        parts.append(Encoded(cells, expect(batch, cells)))
    background, rng = _joined(parts), np.random.default_rng(0)

    donors, span = _telling_donors(background.cells, columns, len(table.columns), probes, rng)

    def gathered(part: Any) -> Any:
        return table.assemble([table.gather(0, donors[part], np.zeros(donors[part].shape, bool))])

    cells, features = coder(gathered(slice(None))), np.arange(len(columns))
    _require_same(cells, background.cells[donors[:, columns], features[None]])
    expect(gathered, cells[:probes])
    cost = table.n_background + 2 + MIXES + probes
    cost += _check_splits(model, form, partial(gathered, slice(probes)), probes, batch_size)
    return Reading(additive, link, coder, columns, background, span, cost)


def read_rows(reading: Reading, model: Model, table: Table, batch_size: int) -> Encoded:
    """The first call's rows are all checked. A later call, which has the same model, checks only
    those with a cell unlike the background's: beyond its range, or missing where it never is."""
    warm, parts = "names" in reading.cache, []
    for own in ranges(table.n_rows, table.batch_size):
        cells = reading.coder(batch_of(table, own, 0 * own, True))
        new = np.arange(len(own))
        if warm and isinstance(cells, np.ndarray):
            new = np.flatnonzero(~reading.span.holds(cells).all(axis=1))
        if len(new):
            extra = MIXES * (own[0] == 0)
            checked = _check_rows(reading, model, table, own[new], cells[new], extra, batch_size)
        margins = checked if len(new) == len(own) else reading.additive.margins(cells)
        parts.append(Encoded(cells, margins))
    model.select(reading.link.matrix, reading.cache["names"])  # which learns the outputs' names
    return _joined(parts)


def _check_rows(
    reading: Reading, model: Model, table: Table, rows: Ints, cells: Cells, extra: int, size: int
) -> Floats:
    """On each row, on one mix of it with the background, and on `extra` more. Returns the margins.

    The background can't show where a feature comes from if it never varies it. So a row that does
    is mixed under the separating masks, and also gets the extra mixes.
    """
    rng, known, width = np.random.default_rng(0), reading.background.cells, len(table.columns)
    every, constant = np.arange(len(rows)), reading.span.constant
    differs = _differ(dense(cells[:, constant]), dense(known[:1][:, constant]))
    telling = np.unique(differs.argmax(axis=0)[differs.any(axis=0)])
    if len(telling):
        places, keep = separating_masks(telling, width)
        mixes = _mix(cells[places], known[0 * places], keep[:, reading.columns])
        batch = _mixed(table, rows[places], 0 * places, keep, slice(None))
        _require_same(reading.coder(batch), mixes)
    places = np.concatenate([every, every, np.resize(telling if len(telling) else every, extra)])
    others = rng.integers(table.n_background, size=len(places))
    keep = rng.integers(2, size=(len(places), width), dtype=bool)
    keep[: len(rows)] = True
    mixes = _mix(cells[places], known[others], keep[:, reading.columns])
    expect = _Check(model, model.function, reading.additive, reading.link, size)
    margins = expect(partial(_mixed, table, rows[places], others, keep), mixes)
    reading.cache["names"] = expect.names
    return margins[: len(rows)]


def table_columns(table: Table, sources: Callable[[Any], Ints]) -> Ints:
    """From `sources(batch)`, which gives columns of the model's input, to the table's columns."""
    order = np.argsort(table.by_column(np.arange(len(table.columns), dtype=float)[None])[0])
    columns: Ints = order[sources(batch_of(table, 0, np.zeros(1, int), False))]
    return columns


def separating_masks(items: Ints, width: int) -> tuple[Ints, Bools]:
    """Each item repeated with masks (m, width), among which any column is kept without any other.

    The masks are the bits of the columns' numbers, and their complements. So an output that
    depends on another column than it is thought to differs from what is expected under one of them.
    """
    bits = (np.arange(width) >> np.arange(max(width - 1, 1).bit_length())[:, None]) % 2 > 0
    masks = np.concatenate([bits, ~bits])
    items = items[:: -(-len(items) * masks.size // MOST_CELLS) or 1]
    return items.repeat(len(masks)), np.tile(masks, (len(items), 1))


def batch_of(table: Table, rows: int | Ints, others: Ints, keep: bool) -> Any:
    """Those rows or, with `keep=False`, those background rows, as the model gets them."""
    return table.assemble(
        [table.mix(rows, others, np.full((len(others), len(table.columns)), keep))]
    )


def function_of(model: Model, estimator: Any, method: str) -> Callable[[Any], Any]:
    """That method of an estimator inside the model, called as the model's own would be."""
    if estimator is model.final and method == model.method and not model.steps:
        return model.function
    return method_of(getattr(estimator, method, estimator), margin=method == "margin").function


def ranges(size: int, step: int) -> Iterator[Ints]:
    return (np.arange(start, min(start + step, size)) for start in range(0, size, step))


@dataclass
class _Check:
    """Compares a function's answers with those of its reading."""

    model: Model  # which counts the inputs
    function: Callable[[Any], Any]
    additive: Additive
    link: InverseLink
    batch_size: int
    names: Any = None  # of the outputs, where the answers have any

    def __call__(self, batch: Callable[[Ints], Any], cells: Cells) -> Floats:
        """The margins of `cells`, which stand for the inputs `batch(places)`."""
        found = []
        for part in ranges(cells.shape[0], self.batch_size):
            self.model.checked += len(part)
            reply = read_reply(self.function(batch(part)), len(part))
            if self.function is self.model.function:
                self.model.select(reply.values, reply.names)  # which learns the outputs' names
            found.append(reply.values)
            self.names = reply.names
        margins = self.additive.margins(cells)
        if not self._agree(np.concatenate(found), margins, self.additive.magnitude(cells)):
            raise Unreadable(f"its answers differ from those of its {self.additive.title}")
        return margins

    def _agree(self, theirs: Floats, margins: Floats, magnitude: float) -> bool:
        """Up to the outputs' rounding, and to what the link makes of the margins' rounding."""
        ours = self.link(margins)
        if ours.shape != theirs.shape or not np.isfinite([ours, theirs]).all():
            return False
        rough = self.additive.in_float32 or (single(theirs) == theirs).all()
        of_margin, of_output = SINGLE if rough else DOUBLE
        excess = np.abs(ours - theirs) - of_output * np.abs(ours).sum(axis=1, keepdims=True)
        for step in of_margin * magnitude * np.eye(margins.shape[1]):
            left = (excess > 0).any(axis=1)
            if not left.any():
                break
            excess, margins, ours = excess[left], margins[left], ours[left]
            excess -= np.fmax(*(np.abs(self.link(margins + s) - ours) for s in (step, -step)))
        return bool((excess <= 0).all())


def _telling_donors(
    cells: Cells, columns: Ints, width: int, least: int, rng: np.random.Generator
) -> tuple[Ints, Span]:
    """For each cell of at least so many probes, the background row that it is taken from; and the
    span of the background's cells.

    In half of the probes, a column comes from a row in which one of its features is at its lowest,
    at its highest, or missing. So a flag that one row in thousands has is tried as often as any.
    """
    if isinstance(cells, np.ndarray):
        missing = np.isnan(cells)
        ends = np.fmin.reduce(cells), np.fmax.reduce(cells)
        rows = np.array([*((cells == end).argmax(axis=0) for end in ends), missing.argmax(axis=0)])
    else:
        rows = np.array([np.ravel(cells.argmin(axis=0)), np.ravel(cells.argmax(axis=0))])
    extremes = dense(cells[rows, np.arange(len(columns))[None]])
    span = Span(extremes[0], extremes[1], np.isnan(extremes[0]) | np.isnan(extremes[1]))
    owners, rows = np.divmod(np.unique(columns * cells.shape[0] + rows), cells.shape[0])
    counts = np.bincount(owners, minlength=width)
    size = max(least, min(2 * int(counts.max()), MOST_CELLS // max(width, len(columns))))
    ranks = rng.permuted(np.tile(np.arange(size)[:, None], width), axis=0)
    places = np.minimum(
        counts.cumsum() - counts + ranks // 2 % np.maximum(counts, 1), len(rows) - 1
    )
    anywhere = rng.integers(cells.shape[0], size=ranks.shape)
    return np.where((ranks % 2 == 0) & (counts > 0), rows[places], anywhere), span


def _check_splits(
    model: Model, form: Form, batch: Callable[[], Any], probes: int, batch_size: int
) -> int:
    """Each class of tree model in the form is asked by itself. Returns the inputs spent."""
    firsts = {
        type(one.source.estimator): (one.steps, one.source)
        for one in reversed(form.sums)
        if one.source is not None and getattr(one.source.additive, "has_splits", False)
    }
    if not firsts:
        return 0
    from bayeshap._backends.trees.probes import aimed_at_splits  # which loads numba

    size, rng = max(probes // len(firsts), 1), np.random.default_rng(0)
    for steps, source in firsts.values():
        trees: Any = source.additive
        aimed = aimed_at_splits(trees, transformed(steps, batch()), size, rng)
        function = function_of(model, source.estimator, source.method)
        check = _Check(model, function, trees, source.link, batch_size)
        check(partial(_part, aimed), trees.encode(aimed))
    return size * len(firsts)


def _part(batch: Any, rows: Ints) -> Any:
    if hasattr(batch, "tocsr"):
        return batch.tocsr()[rows]
    return getattr(batch, "iloc", batch)[rows[0] : rows[-1] + 1]


def _require_same(found: Cells, expected: Cells) -> None:
    """Vector instructions may round a step's result differently at another place in a batch."""
    if not np.allclose(dense(found), dense(expected), rtol=1e-6, atol=1e-12, equal_nan=True):
        raise Unreadable(NOT_BY_COLUMN)


def _differ(cells: Floats, others: Floats) -> Bools:
    return np.asarray((cells != others) & ~(np.isnan(cells) & np.isnan(others)))


def _mixed(table: Table, rows: Ints, others: Ints, keep: Bools, part: Ints | slice) -> Any:
    return table.assemble([table.mix(rows[part], others[part], keep[part])])


def _mix(ours: Cells, theirs: Cells, keep: Bools) -> Cells:
    if isinstance(ours, np.ndarray):
        return np.where(keep, ours, theirs)
    ours, theirs = ours.tocoo(copy=True), theirs.tocoo(copy=True)
    ours.data[~keep[ours.row, ours.col]] = theirs.data[keep[theirs.row, theirs.col]] = 0
    return (ours + theirs).tocsr()


def _joined(parts: list[Encoded]) -> Encoded:
    from scipy.sparse import vstack

    if len(parts) == 1:
        return parts[0]
    cells = [part.cells for part in parts]
    whole = np.concatenate(cells) if isinstance(cells[0], np.ndarray) else vstack(cells, "csr")
    return Encoded(whole, np.concatenate([part.margins for part in parts]))
