"""Inputs that are built to reach a forest's splits, and to sit where a misreading would show.

Random inputs seldom reach a deep split, and almost never lie on its threshold. So each probe is
aimed at one split: its cells pass every test on the way there, and its cell at the split is the
threshold, a neighbouring float, a missing value, or some category.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from bayeshap._backends.additive import dense, numbers, single
from bayeshap._backends.trees.forest import Forest
from bayeshap._backends.trees.model import Trees
from bayeshap._core.types import Bools, Floats, Ints
from bayeshap._tables.read import read_table

LARGEST = 1e38  # a threshold beyond this only sets missing cells apart


def aimed_at_splits(trees: Trees, batch: Any, size: int, rng: np.random.Generator) -> Any:
    """A batch of `size` inputs for the trees' estimator. `batch` supplies the other cells."""
    forest, cells, (table, _) = trees.forest, trees.encode(batch), read_table(batch, batch)
    targets = _targets(forest, size, rng)
    low, high, fits = _bounds(forest, targets, cells)
    donors = np.tile(rng.integers(len(cells), size=(len(targets), 1)), len(table.columns))
    for (probe, feature), allowed in fits.items():
        if allowed.any():
            donors[probe, trees.inputs[feature]] = rng.choice(np.flatnonzero(allowed))
    probes = table.assemble([table.gather(0, donors, np.zeros(donors.shape, bool))])

    # Any number can be put only where a cell is the input's own number, and not a code for it.
    free = ~trees.categorical & (table.levels[trees.inputs] == 0)
    free[free] = _same(table.numbers(slice(None))[:, trees.inputs[free]], cells[:, free])
    if not free.any():
        return probes
    missing = np.nan if trees.takes_missing and not hasattr(batch, "tocsr") else 0.0
    moved = np.zeros(low.shape)
    moved[:, free] = numbers(probes, trees.inputs[free])
    with np.errstate(over="ignore"):
        above = np.nextafter(low.astype(np.float32), np.inf)
        below = np.nextafter(high.astype(np.float32), -np.inf)
    inside = np.where(low > LARGEST, missing, np.where(np.abs(high) < LARGEST, below, above))
    passes = ((low < moved) & (moved <= high)) | (np.isinf(low) & np.isinf(high) & (low < high))
    moved = np.where(passes, moved, inside)
    moved[np.arange(len(targets)), forest.feature[targets]] = _near(forest, targets, missing, rng)
    moved[np.abs(moved) > LARGEST] = 0
    return _with_numbers(probes, trees.inputs[free], moved[:, free])


def _targets(forest: Forest, size: int, rng: np.random.Generator) -> Ints:
    """Splits of every kind, then on as many features as `size` allows, then any."""
    splits = np.flatnonzero(forest.left >= 0)
    kinds = forest.missing_left[splits] + 2 * (np.abs(forest.threshold[splits]) > LARGEST)
    kinds += 4 * (np.diff(forest.categories)[splits] > 0)
    chosen = []
    for groups, repeats in ((kinds, size // 16), (8 * forest.feature[splits] + kinds, 1)):
        last = np.full(groups.max() + 1, -1)
        last[groups] = splits
        chosen.append(rng.permutation(last[last >= 0]).repeat(repeats))
    return np.concatenate([*chosen, rng.choice(splits, size)])[:size]


def _bounds(
    forest: Forest, targets: Ints, cells: Floats
) -> tuple[Floats, Floats, dict[tuple[int, int], Bools]]:
    """What reaches each target: the numbers in (low, high], each (probes, features), and for each
    categorical feature on the way, which rows of `cells` have a category that passes."""
    splits, parents = np.flatnonzero(forest.left >= 0), np.full(len(forest.left), -1)
    parents[forest.left[splits]] = parents[forest.right[splits]] = splits
    high = np.full((len(targets), cells.shape[1]), np.inf)
    low, coded = -high, np.diff(forest.categories) > 0
    fits = {
        (probe, int(forest.feature[targets[probe]])): np.ones(len(cells), bool)
        for probe in np.flatnonzero(coded[targets]).tolist()
    }
    probes, children = np.arange(len(targets)), targets
    while len(probes := probes[going := parents[children] >= 0]):
        nodes = parents[children[going]]
        left, children = forest.left[nodes] == children[going], nodes
        at, threshold = (probes, forest.feature[nodes]), forest.threshold[nodes]
        high[at] = np.where(left & ~coded[nodes], np.minimum(high[at], threshold), high[at])
        low[at] = np.where(~left & ~coded[nodes], np.maximum(low[at], threshold), low[at])
        for probe, node, side in np.column_stack([probes, nodes, left])[coded[nodes]].tolist():
            key = probe, int(forest.feature[node])
            members = forest.members[forest.categories[node] : forest.categories[node + 1]]
            column = cells[:, key[1]]
            goes_left = (column[:, None] == np.flatnonzero(members)).any(axis=1)
            goes_left |= np.isnan(column) & forest.missing_left[node]
            fits[key] = fits.get(key, True) & (goes_left == side)
    return low, high, fits


def _near(forest: Forest, targets: Ints, missing: float, rng: np.random.Generator) -> Floats:
    """Each threshold, or the next float32 or float64 on either side, or zero, or a missing cell."""
    at = np.clip(forest.threshold[targets], -LARGEST / 2, LARGEST / 2)
    at[np.abs(forest.threshold[targets]) > LARGEST] = 1.0
    near = [np.nextafter(at.astype(kind), end) for kind in "fd" for end in (-np.inf, np.inf)]
    choices = [at, *near, 0 * at, 0 * at + missing]
    return np.asarray(np.choose((np.arange(len(at)) + rng.integers(7)) % 7, choices))


def _same(given: Floats, cells: Floats) -> Bools:
    """(columns,) whether cells are the given numbers, but for rounding and for missing ones."""
    return np.asarray(((single(given) == single(cells)) | np.isnan(cells)).all(axis=0))


def _with_numbers(batch: Any, columns: Ints, values: Floats) -> Any:
    """The batch with those columns replaced. The others keep their dtypes."""
    if hasattr(batch, "iloc"):
        for place, column in zip(columns.tolist(), values.T, strict=True):
            batch.isetitem(place, column.copy())
    elif hasattr(batch, "get_column"):
        for place, column in zip(columns.tolist(), values.T, strict=True):
            batch.replace_column(place, type(batch.to_series(0))(batch.columns[place], column))
    else:
        cells = dense(batch)
        cells = cells.astype(cells.dtype if cells.dtype.kind in "fO" else float)
        cells[:, columns] = values
        return type(batch)(cells) if hasattr(batch, "tocsr") else cells
    return batch
