"""Trees as flat arrays, in one convention for every library."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayeshap._core.types import Bools, Floats, Ints


class Forest(NamedTuple):
    """A cell goes left if it is at most the threshold or, at a categorical split, a member."""

    roots: Ints  # (trees + 1,) a tree's nodes start with its root, and end before the next
    left: Ints  # (nodes,) -1 at a leaf
    right: Ints
    feature: Ints
    threshold: Floats
    missing_left: Bools  # where NaN goes
    categories: Ints  # (nodes + 1,) each node's stretch of `members`; empty at a numeric split
    members: Bools  # by category code
    values: Floats  # (nodes, width) what a leaf adds to the margins
    margin: Ints  # (trees,) the first of the `width` margins that a tree adds to
    cover: Floats  # (nodes,) the training weight that reached a node; NaN if it was not recorded


@dataclass(frozen=True)
class Tree:
    """As in `Forest`, with the nodes counted from this tree's root."""

    left: Ints
    right: Ints
    feature: Ints
    threshold: NDArray[Any]
    missing_left: NDArray[Any]
    values: NDArray[Any]
    margin: int = 0
    categories: Mapping[int, Ints] = field(default_factory=dict)  # node -> the codes that go left
    cover: NDArray[Any] | None = None


def joined(trees: Sequence[Tree]) -> tuple[Forest, Ints]:
    """One forest over the features that some split uses, and those features' old numbers."""
    sizes = [len(tree.left) for tree in trees]
    roots = np.cumsum([0, *sizes])

    def column(name: str, dtype: Any) -> NDArray[Any]:
        return np.concatenate([getattr(tree, name) for tree in trees]).astype(dtype)

    splits, shift = column("left", np.intp) >= 0, np.repeat(roots[:-1], sizes)
    left, right = (np.where(splits, column(s, np.intp) + shift, -1) for s in ("left", "right"))
    feature = np.zeros(len(splits), np.intp)
    used, feature[splits] = np.unique(column("feature", np.intp)[splits], return_inverse=True)

    lengths, members = np.zeros(len(splits) + 1, np.intp), [np.empty(0, bool)]
    for root, tree in zip(roots, trees, strict=False):
        for node, codes in sorted(tree.categories.items()):
            members.append(np.bincount(codes.astype(np.intp), minlength=1) > 0)
            lengths[root + node + 1] = len(members[-1])
    covers = [np.full(len(t.left), np.nan) if t.cover is None else t.cover for t in trees]
    forest = Forest(
        roots=roots,
        left=left,
        right=right,
        feature=feature,
        threshold=column("threshold", float),
        missing_left=column("missing_left", bool),
        categories=lengths.cumsum(),
        members=np.concatenate(members),
        values=np.where(splits[:, None], 0, column("values", float).reshape(len(splits), -1)),
        margin=np.array([tree.margin for tree in trees], np.intp),
        cover=np.concatenate(covers).astype(float),
    )
    return forest, used if len(used) else np.zeros(1, np.intp)


def on_grid(values: Floats, bounds: Floats) -> Floats:
    """Rounded so that every sum of them up to `bounds` is exact, in whatever order it is added.

    Each margin has a bound of its own, since a model's targets may differ widely in size.
    """
    grid = np.spacing(np.where(bounds > 0, bounds, 1.0))
    return np.asarray(np.round(values / grid) * grid)


def separate(forest: Forest, inputs: Ints) -> list[Tree]:
    """The inverse of `joined`."""
    trees, coded, feature = [], np.diff(forest.categories) > 0, inputs[forest.feature]
    for margin, (root, stop) in zip(forest.margin.tolist(), pairwise(forest.roots), strict=True):
        own, categories = slice(root, stop), {}
        for node in np.flatnonzero(coded[own]).tolist():
            start, end = forest.categories[root + node : root + node + 2]
            categories[node] = np.flatnonzero(forest.members[start:end])
        left, right = (np.maximum(side[own] - root, -1) for side in (forest.left, forest.right))
        splits = left, right, feature[own], forest.threshold[own], forest.missing_left[own]
        trees.append(Tree(*splits, forest.values[own], margin, categories, forest.cover[own]))
    return trees


def of_margins(forest: Forest, margins: Ints) -> Forest:
    """The forest of those margins alone, which are in rising order."""
    if forest.values.shape[1] > 1:
        return forest._replace(values=np.ascontiguousarray(forest.values[:, margins]))
    kept, sizes = np.isin(forest.margin, margins), np.diff(forest.roots)
    nodes, lengths = np.repeat(kept, sizes), np.diff(forest.categories)
    places = np.append(nodes.cumsum() - 1, -1)
    return Forest(
        roots=np.append(0, sizes[kept].cumsum()),
        left=places[forest.left[nodes]],
        right=places[forest.right[nodes]],
        feature=forest.feature[nodes],
        threshold=forest.threshold[nodes],
        missing_left=forest.missing_left[nodes],
        categories=np.append(0, lengths[nodes].cumsum()),
        members=forest.members[np.repeat(nodes, lengths)],
        values=forest.values[nodes],
        margin=np.searchsorted(margins, forest.margin[kept]),
        cover=forest.cover[nodes],
    )
