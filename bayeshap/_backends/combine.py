"""From a model's form to one sum over one matrix of cells, which is what the kernels take.

All the trees become one forest, and all the linear terms one set of coefficients. A column that
several members code in the same way is held once.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayeshap._backends.additive import Additive, Cells, Marginal, Mixer, dense
from bayeshap._backends.form import Form, InverseLink, Sum
from bayeshap._backends.linear import Linear
from bayeshap._backends.pipeline import Columns, sources_of
from bayeshap._core.types import Bools, Floats, Ints
from bayeshap._games.prefixes import Prefixes


@dataclass(frozen=True)
class Coder:
    """Makes the cells of a batch of the model's input."""

    # For each: the steps to apply, the sum that then codes the batch, and the features to keep.
    parts: tuple[tuple[tuple[Any, ...], Additive, Ints], ...]
    order: Ints  # (features,) each one's place among those of all the parts
    densifies: bool = False

    def __call__(self, batch: Any) -> Cells:
        from scipy.sparse import csr_array, hstack

        blocks = []
        done: list[tuple[Any, Any]] = [(None, batch)]  # the last part's steps, with their outputs
        for steps, additive, wanted in self.parts:
            for depth, step in enumerate(steps, 1):
                if depth >= len(done) or done[depth][0] is not step:
                    done[depth:] = [(step, step.transform(done[depth - 1][1]))]
            blocks.append(_taken(additive.encode(done[len(steps)][1]), wanted))
        if self.densifies or all(isinstance(block, np.ndarray) for block in blocks):
            whole = np.hstack([*map(dense, blocks)]) if len(blocks) > 1 else dense(blocks[0])
            return np.ascontiguousarray(_taken(whole, self.order))
        return _taken(hstack([*map(csr_array, blocks)], "csr"), self.order)

    def detached(self) -> Coder:
        """With its own copy of the steps, which a Pipeline fits again in place. The unpickled
        copies of an explainer share one reading, so it must not change with any one's model."""
        steps = copy.deepcopy([steps for steps, _, _ in self.parts])
        parts = tuple((own, *part[1:]) for own, part in zip(steps, self.parts, strict=True))
        return replace(self, parts=parts)

    def sources(self, batch: Any) -> Ints:
        """(features,) the column of such a batch that each is made from."""
        found = [sources_of(steps, batch)[own.inputs[wanted]] for steps, own, wanted in self.parts]
        return np.concatenate(found)[self.order]


def combined(form: Form) -> tuple[Additive, InverseLink, Coder]:
    """The sum, the link from its margins to the model's outputs, and what makes its cells."""
    form = _exact_apart(form)
    parts, places = _pooled(form.sums)
    first, n = form.sums[0], len(form.offset)
    if len(form.sums) == 1 and np.array_equal(first.weights, np.eye(n)) and not form.offset.any():
        return first.additive, form.link, Coder(parts, places[0])
    members = list(zip(form.sums, places, strict=True))
    found, offset = [], form.offset
    for kind, merge in (("trees", _one_forest), ("linear", _one_linear)):
        if own := [member for member in members if _kind(member[0].additive) == kind]:
            found.append((*merge(own, offset), np.eye(n)))
            offset = np.zeros(n)
    found += [(one.additive, at, one.weights) for one, at in members if not _kind(one.additive)]
    coder = Coder(parts, np.concatenate([at for _, at, _ in found]))
    if len(found) == 1 and _kind(found[0][0]):
        return found[0][0], form.link, coder
    return Total([(additive, weights) for additive, _, weights in found], offset), form.link, coder


def _kind(additive: Additive) -> str:
    """The kind of the sums that this one can be merged with: "trees", "linear", or none."""
    if isinstance(additive, Linear):
        return "linear"
    return "trees" if hasattr(additive, "trees") and additive.has_exact else ""


def _exact_apart(form: Form) -> Form:
    """Sums that can only be evaluated get margins of their own, so the others stay exact."""
    if len({one.additive.has_exact for one in form.sums}) == 1:
        return form
    n = len(form.offset)
    sums = tuple(
        replace(one, weights=np.pad(one.weights, ((0, 0), (0, n) if exact else (n, 0))))
        for one in form.sums
        for exact in [one.additive.has_exact]
    )
    return Form(sums, np.pad(form.offset, (0, n)), form.link.after(np.tile(np.eye(n), (2, 1))))


def _pooled(sums: Sequence[Sum]) -> tuple[Any, list[Ints]]:
    """The parts of a `Coder`, and where each sum's features are among the cells that they make."""
    if len(sums) == 1:
        every = np.arange(len(sums[0].additive.inputs))
        return ((sums[0].steps, sums[0].additive, every),), [every]
    known: dict[Hashable, int] = {}
    parts, places = [], []
    for one in sums:
        keys = list(_keys(one))
        new = []
        for feature, key in enumerate(keys):
            if key not in known:
                known[key] = len(known)
                new.append(feature)
        places.append(np.array([known[key] for key in keys]))
        if new:
            parts.append((one.steps, one.additive, np.array(new)))
    return tuple(parts), places


def _keys(one: Sum) -> Iterator[Hashable]:
    """Features with equal keys have equal cells, and are split in the same way."""
    steps, columns = list(one.steps), one.additive.inputs
    while steps and isinstance(steps[-1], Columns):
        columns = steps.pop().places[columns]
    shared = tuple(map(id, steps)), one.additive.coding
    for column, coded in zip(columns.tolist(), one.additive.categorical.tolist(), strict=True):
        yield shared, column, coded


def _one_forest(members: Sequence[tuple[Sum, Ints]], offset: Floats) -> tuple[Additive, Ints]:
    from bayeshap._backends.trees.model import Trees, plain_cells

    found = []  # each tree, with the weights from its leaves' values to the margins
    for one, places in members:
        own: Any = one.additive
        offset = offset + own.intercept @ one.weights
        for tree in own.trees():
            weights = one.weights[tree.margin : tree.margin + tree.values.shape[1]]
            feature = places[np.searchsorted(own.inputs, tree.feature)]
            found.append((replace(tree, feature=feature), weights))
    # A forest's trees each add to one margin, or else each to all of them.
    narrow = all(weights.any(axis=0).sum() <= 1 for _, weights in found)
    trees = []
    for tree, weights in found:
        margin = int(weights.any(axis=0).argmax()) if narrow else 0
        values = tree.values @ (weights[:, [margin]] if narrow else weights)
        trees.append(replace(tree, values=values, margin=margin))
    forest = Trees(trees, offset, plain_cells)
    forest.in_float32 = any(one.additive.in_float32 for one, _ in members)
    return forest, forest.inputs


def _one_linear(members: Sequence[tuple[Sum, Ints]], offset: Floats) -> tuple[Additive, Ints]:
    used = np.unique(np.concatenate([places for _, places in members]))
    slopes = np.zeros((len(used), len(offset)))
    for one, places in members:
        assert isinstance(one.additive, Linear)
        np.add.at(slopes, np.searchsorted(used, places), one.additive.slopes @ one.weights)
        offset = offset + one.additive.intercept @ one.weights
    linear = Linear(slopes.T, offset)
    linear.in_float32 = any(one.additive.in_float32 for one, _ in members)
    return linear, used


def _taken(cells: Cells, features: Ints) -> Cells:
    whole = len(features) == cells.shape[1] and (features == np.arange(len(features))).all()
    return cells if whole else cells[:, features]


class Total(Additive):
    """Sums of different kinds, added up. Each has its own stretch of the features."""

    def __init__(self, sums: Sequence[tuple[Additive, Floats]], offset: Floats) -> None:
        """Each sum comes with its weights, (its margins, margins)."""
        edges = np.cumsum([0, *(len(additive.inputs) for additive, _ in sums)]).tolist()
        self.parts = [(own, slice(*edges[i : i + 2]), w) for i, (own, w) in enumerate(sums)]
        self.offset, self.n_margins, self.inputs = offset, len(offset), np.arange(edges[-1])
        self.n_trees = sum(additive.n_trees for additive, _ in sums)
        self.has_terms = any(additive.has_terms for additive, _ in sums)
        self.in_float32 = any(additive.in_float32 for additive, _ in sums)

    @property
    def exact(self) -> Bools:
        sampled = [weights.any(axis=0) for own, _, weights in self.parts if not own.has_exact]
        exact: Bools = ~np.any([np.zeros(self.n_margins, bool), *sampled], axis=0)
        return exact

    def encode(self, batch: Any) -> Cells:
        raise NotImplementedError("A Coder makes the cells of several sums.")

    def margins(self, cells: Cells) -> Floats:
        found = (own.margins(_stretch(own, cells, at)) @ w for own, at, w in self.parts)
        return sum(found, self.offset)

    def magnitude(self, cells: Cells) -> float:
        return float(np.abs(self.offset).max()) + sum(
            own.magnitude(_stretch(own, cells, at)) * float(np.abs(weights).sum(axis=0).max())
            for own, at, weights in self.parts
        )

    def against(
        self, background: Cells, weights: Floats, owners: Ints, n_players: int, margins: Ints
    ) -> Marginal:
        def game(own: Additive, at: slice, used: Ints) -> Marginal:
            return own.against(_stretch(own, background, at), weights, owners[at], n_players, used)

        return self._games(game, margins)

    def path_dependent(self, owners: Ints, n_players: int, margins: Ints) -> Marginal:
        total = self._games(
            lambda own, at, used: own.path_dependent(owners[at], n_players, used), margins
        )
        total.base = sum((game.base @ w for _, game, _, w in total.parts), self.offset[margins])
        return total

    def _games(self, game: Callable[[Additive, slice, Ints], Marginal], margins: Ints) -> Marginals:
        games = []
        for own, at, matrix in self.parts:
            if len(used := np.flatnonzero(matrix[:, margins].any(axis=1))):
                games.append((own, game(own, at, used), at, matrix[used][:, margins]))
        return Marginals(games)

    def mixer(self, background: Floats) -> Mixer:
        return Mixers(self, background)


def _stretch(additive: Additive, cells: Cells, features: slice) -> Cells:
    """Only linear terms take sparse cells."""
    cells = cells[:, features]
    return cells if isinstance(additive, Linear) else np.ascontiguousarray(dense(cells))


class Marginals(Marginal):
    """Shapley values are linear in the game, so those of a total are the total of its parts'."""

    def __init__(self, parts: Sequence[tuple[Additive, Marginal, slice, Floats]]) -> None:
        self.parts = parts
        self.affordable = all(game.affordable for _, game, _, _ in parts)
        self.has_each = all(game.has_each for _, game, _, _ in parts)
        self.has_index = all(game.has_index for _, game, _, _ in parts)
        self.library = max((game.library for _, game, _, _ in parts), default="")

    def total(self, rows: Cells, compute: Callable[[Marginal, Cells], Floats]) -> Floats:
        found = [compute(game, _stretch(own, rows, at)) @ w for own, game, at, w in self.parts]
        return np.asarray(np.sum(found, axis=0))

    def values(self, rows: Cells, workers: int, report: Callable[[float], None]) -> Floats:
        return self.total(rows, lambda game, cells: game.values(cells, workers, report))

    def index(self, rows: Cells, workers: int, report: Callable[[float], None]) -> Floats:
        return self.total(rows, lambda game, cells: game.index(cells, workers, report))

    def against_each(self, row: Floats, background_rows: Ints) -> Floats:
        return self.total(row[None], lambda game, own: game.against_each(own[0], background_rows))


class Mixers(Mixer):
    """Each part's own mixer. A prepared row holds theirs side by side, as floats."""

    def __init__(self, total: Total, background: Floats) -> None:
        self._parts = [
            (own.mixer(_stretch(own, background, at)), at, weights)
            for own, at, weights in total.parts
        ]
        self._offset = total.offset
        super().__init__(total, np.hstack([mixer.background for mixer, _, _ in self._parts]))

    def prepare(self, cells: Cells) -> Cells:
        return np.hstack([mixer.prepare(cells[:, at]) for mixer, at, _ in self._parts])

    def _total(self, cells: Cells, compute: Callable[[Mixer, Cells, slice], Floats]) -> Floats:
        found = (
            compute(mixer, cells[..., at].astype(mixer.background.dtype, order="C"), at) @ weights
            for mixer, at, weights in self._parts
        )
        return sum(found, self._offset)

    def margins(self, cells: Cells) -> Floats:
        return self._total(cells, lambda mixer, own, at: mixer.margins(own))

    def along(self, row: Cells, owners: Ints, prefixes: Prefixes, start: int, stop: int) -> Floats:
        return self._total(
            row, lambda mixer, own, at: mixer.along(own, owners[at], prefixes, start, stop)
        )
