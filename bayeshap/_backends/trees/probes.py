"""Inputs that are built to reach a forest's splits, and to sit where a misreading would show.

Random inputs seldom reach a deep split, and almost never lie on its threshold. So each probe is
aimed at one split: its cells pass every test on the way there, and its cell at the split is the
threshold, a neighbouring float, a missing value, or some category.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from bayeshap._backends.additive import dense, single
from bayeshap._backends.trees.forest import Forest
from bayeshap._backends.trees.model import Trees
from bayeshap._core.types import Bools, Floats, Ints

LARGEST = 1e38  # a threshold beyond this only sets missing cells apart


def aimed_at_splits(trees: Trees, batch: Any, size: int, rng: np.random.Generator) -> Any:
    """A batch of `size` inputs for the trees' estimator. `batch` supplies the other cells."""
    forest, cells, columns = trees.forest, trees.encode(batch), _columns(batch)
    targets = _targets(forest, size, rng)
    low, high, fits = _bounds(forest, targets, cells)
    donors = np.tile(rng.integers(len(cells), size=size), (len(columns), 1))
    for (probe, feature), allowed in fits.items():
        if allowed.any():
            donors[trees.inputs[feature], probe] = rng.choice(np.flatnonzero(allowed))

    moved = np.take_along_axis(cells, donors[trees.inputs].T, axis=0)
    missing = np.nan if trees.takes_missing and not hasattr(batch, "tocsr") else 0.0
    with np.errstate(over="ignore"):
        above = np.nextafter(low.astype(np.float32), np.inf)
        below = np.nextafter(high.astype(np.float32), -np.inf)
    inside = np.where(low > LARGEST, missing, np.where(np.abs(high) < LARGEST, below, above))
    passes = ((low < moved) & (moved <= high)) | (np.isinf(low) & np.isinf(high) & (low < high))
    moved = np.where(passes, moved, inside)
    moved[np.arange(size), forest.feature[targets]] = _near(forest, targets, missing, rng)
    moved[np.abs(moved) > LARGEST] = 0

    probes = [column[rows] for column, rows in zip(columns, donors, strict=True)]
    for feature in np.flatnonzero(~trees.categorical).tolist():
        if _is_uncoded(columns[trees.inputs[feature]], cells[:, feature]):
            probes[trees.inputs[feature]] = np.ascontiguousarray(moved[:, feature])
    return _like(batch, probes)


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


def _is_uncoded(column: Any, cells: Floats) -> bool:
    """Whether the cells are the column's own numbers, so that any other number can be put there."""
    if type(column.dtype).__name__ in ("CategoricalDtype", "Categorical", "Enum"):
        return False
    given = np.array(np.asarray(column).tolist())
    if given.dtype.kind not in "iuf":
        return False
    return bool(((single(given) == single(cells)) | np.isnan(cells)).all())


def _columns(batch: Any) -> list[Any]:
    if hasattr(batch, "iloc"):
        return [column.array for _, column in batch.items()]
    return list(batch.get_columns() if hasattr(batch, "get_columns") else dense(batch).T)


def _like(batch: Any, columns: list[Any]) -> Any:
    """A table of the batch's kind."""
    if hasattr(batch, "iloc"):
        return type(batch)(dict(enumerate(columns))).set_axis(batch.columns, axis=1)
    if hasattr(batch, "get_columns"):
        return type(batch)(dict(zip(batch.columns, columns, strict=True)))
    cells = np.column_stack(columns)
    if batch.dtype == np.float32:
        cells = cells.astype(np.float32)
    return type(batch)(cells) if hasattr(batch, "tocsr") else cells
