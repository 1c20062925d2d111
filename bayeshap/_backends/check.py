"""A reading of the model is used only once it has given the model's own answers."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from bayeshap._backends.additive import Additive, Cells, Unreadable, single
from bayeshap._backends.libraries import read_additive
from bayeshap._backends.links import InverseLink, candidates
from bayeshap._backends.pipeline import sources_of, transformed
from bayeshap._core.types import Bools, Floats, Ints
from bayeshap._models.answers import read_reply
from bayeshap._models.method import method_of
from bayeshap._models.model import Model
from bayeshap._tables.base import Table
from bayeshap._tables.read import read_table

PROBES = 128  # mixes of background rows, and as many inputs with cells on thresholds
MIXES = 32  # of the rows with the background, beyond one for each row
FIRST_CHECKED = 32  # background rows
# A margin's rounding error, as a share of its terms' absolute sum; and that of a probability.
SINGLE, DOUBLE = (2e-6, 3e-7), (1e-11, 1e-14)


@dataclass(frozen=True)
class Encoded:
    """Some rows as a reading sees them."""

    cells: Cells
    margins: Floats


@dataclass(frozen=True)
class Reading:
    additive: Additive
    link: InverseLink
    columns: Ints  # (features,) each one's column in the table
    background: Encoded
    cost: int  # model inputs that the checks take for one row, with the row and the background
    cache: dict[Any, Any] = field(default_factory=dict)  # what is worked out from the background


def read_model(model: Model, table: Table, probes: int, batch_size: int) -> Reading:
    """Checked on the background, on mixes of its rows, and on the splits' thresholds."""
    additive = read_additive(model.final)
    columns = sources(model, table)[additive.inputs]
    if not probes:
        raise Unreadable(f"the budget is too small to check a reading of its {additive.title}")
    answers = _Answers(model, additive, batch_size)
    parts = []
    # A few rows first, so that a wrong reading is found at little cost.
    first, *later = _ranges(table.n_background, table.batch_size)
    for others in filter(len, [first[:FIRST_CHECKED], first[FIRST_CHECKED:], *later]):
        keep = np.zeros((len(others), len(table.columns)), bool)
        batch = partial(_mixed, table, 0 * others, others, keep)
        cells = additive.encode(transformed(model.steps, batch(np.arange(len(others)))))
        parts.append(Encoded(cells, answers.expect(model.function, batch, cells)))
    background = _joined(parts)

    rng, width = np.random.default_rng(0), len(table.columns)
    first, second = rng.integers(table.n_background, size=(2, probes))
    keep = rng.integers(2, size=(probes, width), dtype=bool)

    def mixed(part: Ints) -> Any:
        donors = np.where(keep[part], first[part, None], second[part, None])
        return table.assemble([table.gather(0, donors, np.zeros(donors.shape, bool))])

    cells = _mix(background.cells[first], background.cells[second], keep[:, columns])
    answers.expect(model.function, mixed, cells)
    cost = table.n_background + 2 + MIXES + probes
    if len(additive.thresholds()[0]):
        moved = _on_thresholds(additive, transformed(model.steps, mixed(np.arange(probes))), rng)
        answers.expect(final_function(model), moved, additive.encode(moved(np.arange(probes))))
        cost += probes
    return Reading(additive, answers.link(), columns, background, cost)


def read_rows(reading: Reading, model: Model, table: Table, batch_size: int) -> Encoded:
    """Checked on each row, and on mixes of the rows with the background."""
    additive = reading.additive
    answers = _Answers(model, additive, batch_size, [reading.link])
    parts, rng = [], np.random.default_rng(0)
    for own in _ranges(table.n_rows, table.batch_size):
        cells = additive.encode(transformed(model.steps, batch_of(table, own, 0 * own, True)))
        places = np.arange(2 * len(own) + MIXES * (own[0] == 0)) % len(own)
        others = rng.integers(table.n_background, size=len(places))
        keep = rng.integers(2, size=(len(places), len(table.columns)), dtype=bool)
        keep[: len(own)] = True
        mixes = _mix(cells[places], reading.background.cells[others], keep[:, reading.columns])
        batch = partial(_mixed, table, own[places], others, keep)
        parts.append(Encoded(cells, answers.expect(model.function, batch, mixes)[: len(own)]))
    return _joined(parts)


def sources(model: Model, table: Table) -> Ints:
    """For each column of the final estimator's input, the table's column that it comes from."""
    width = len(table.columns)
    order = np.argsort(table.by_column(np.arange(width, dtype=float)[None])[0])
    return order[sources_of(model.steps, width)]


def batch_of(table: Table, rows: int | Ints, others: Ints, keep: bool) -> Any:
    """Those rows or, with `keep=False`, those background rows, as the model gets them."""
    return table.assemble(
        [table.mix(rows, others, np.full((len(others), len(table.columns)), keep))]
    )


def final_function(model: Model) -> Callable[[Any], Any]:
    """What `model.function` calls after its steps."""
    if not model.steps:
        return model.function
    named = getattr(model.final, model.method, model.final)
    return method_of(named, margin=model.method == "margin").function


class _Answers:
    """Asks the model, and keeps the inverse links under which the reading agrees with it."""

    def __init__(
        self,
        model: Model,
        additive: Additive,
        batch_size: int,
        links: list[InverseLink] | None = None,
    ) -> None:
        self._model, self._additive, self._batch_size = model, additive, batch_size
        self._links = links

    def expect(
        self, function: Callable[[Any], Any], batch: Callable[[Ints], Any], cells: Cells
    ) -> Floats:
        """The margins of `cells`, which stand for the inputs `batch(places)`."""
        additive, found = self._additive, []
        for part in _ranges(cells.shape[0], self._batch_size):
            self._model.checked += len(part)
            reply = read_reply(function(batch(part)), len(part))
            self._model.select(reply.values, reply.names)  # which learns the outputs' names
            found.append(reply.values)
        theirs, margins = np.concatenate(found), additive.margins(cells)
        if self._links is None:
            self._links = list(candidates(additive.n_margins, theirs.shape[1], additive.steepness))
        rough = additive.in_float32 or (single(theirs) == theirs).all()
        relative, absolute = SINGLE if rough else DOUBLE
        error = relative * additive.magnitude(cells) * additive.steepness

        def agrees(link: InverseLink) -> bool:
            ours = link(margins)
            slack = error if link.name == "identity" else (2 * error + absolute) * ours + absolute
            return bool(np.isfinite(ours).all() and (np.abs(ours - theirs) <= slack).all())

        self._links = [link for link in self._links if agrees(link)]
        self.link()
        return margins

    def link(self) -> InverseLink:
        if not self._links:
            raise Unreadable(f"its answers differ from those of its {self._additive.title}")
        return self._links[0]


def _on_thresholds(
    additive: Additive, batch: Any, rng: np.random.Generator
) -> Callable[[Ints], Any]:
    """The batch with half of its numeric cells on a threshold, or one float32 or float64 away."""
    table, _ = read_table(batch, batch)
    cells, (features, thresholds) = table.numbers(slice(None)), additive.thresholds()
    usable = np.abs(thresholds) < 1e38  # an infinite one only sets missing cells apart
    features, thresholds = additive.inputs[features[usable]], thresholds[usable]
    for column in np.unique(features[table.levels[features] == 0]):
        at = rng.choice(thresholds[features == column], len(cells))
        near = [np.nextafter(at.astype(kind), end) for kind in "fd" for end in (-np.inf, np.inf)]
        moved = np.choose(rng.integers(5, size=len(at)), [at, *near])
        cells[:, column] = np.where(rng.random(len(at)) < 0.5, moved, cells[:, column])
    return lambda part: table.from_numbers(cells[part])


def _mixed(table: Table, rows: Ints, others: Ints, keep: Bools, part: Ints) -> Any:
    return table.assemble([table.mix(rows[part], others[part], keep[part])])


def _ranges(size: int, step: int) -> Iterator[Ints]:
    return (np.arange(start, min(start + step, size)) for start in range(0, size, step))


def _mix(ours: Cells, theirs: Cells, keep: Bools) -> Cells:
    if isinstance(ours, np.ndarray):
        return np.where(keep, ours, theirs)
    return (ours.multiply(keep) + theirs.multiply(~keep)).tocsr()


def _joined(parts: list[Encoded]) -> Encoded:
    from scipy.sparse import vstack

    cells = [part.cells for part in parts]
    whole = np.concatenate(cells) if isinstance(cells[0], np.ndarray) else vstack(cells, "csr")
    return Encoded(whole, np.concatenate([part.margins for part in parts]))
