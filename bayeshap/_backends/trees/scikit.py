"""scikit-learn's trees, which it already holds as arrays.

treelite takes neither a lone tree nor histogram boosting on strings, so it is not used here.
"""

from __future__ import annotations

import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bayeshap._backends.additive import Unreadable, is_from, numbers
from bayeshap._backends.trees.forest import Tree
from bayeshap._backends.trees.model import Encoder, Trees, plain_cells, single_cells
from bayeshap._core.types import Floats, Ints

NUMERIC, BITSET, HASHED = 0, 1, 2  # its kinds of split, from version 1.10 on


def read_forest(estimator: Any) -> Trees:
    """A forest or a lone tree. A classifier's margins are its probabilities."""
    members = getattr(estimator, "estimators_", [estimator])
    if estimator.n_outputs_ > 1 and hasattr(estimator, "classes_"):
        raise Unreadable("it has several sets of classes")
    trees = [_tree(member.tree_, 1 / len(members)) for member in members]
    encoder: Encoder = single_cells
    if getattr(estimator, "is_categorical_", None) is not None:
        encoder = partial(_preprocessed_cells, copy.copy(estimator))  # safe from a new fit
    return Trees(trees, np.zeros(trees[0].values.shape[1]), encoder, _takes_missing(members[0]))


def read_isolation(forest: Any) -> Trees:
    """The margin is the mean path length, over the length that is expected of a random point."""
    from sklearn.ensemble._iforest import _average_path_length

    expected = len(forest.estimators_) * _average_path_length([forest._max_samples])[0]
    if not expected:
        raise Unreadable("its trees were fitted to one row each")
    trees = []
    for number, member in enumerate(forest.estimators_):
        tree = _tree(member.tree_, 1.0)
        # A leaf's depth, plus the expected depth of a tree over the rows that it holds.
        lengths = forest._decision_path_lengths[number] - 1.0
        lengths = lengths + forest._average_path_length_per_tree[number]
        if forest._max_features != forest.n_features_in_:
            feature = forest.estimators_features_[number][np.maximum(tree.feature, 0)]
            tree = replace(tree, feature=feature)
        trees.append(replace(tree, values=lengths / expected))
    return Trees(trees, [0.0], single_cells)


def read_boosting(estimator: Any) -> Trees:
    start = estimator.init_
    constant = is_from(start, "sklearn.dummy") and start.strategy not in ("stratified", "uniform")
    if not constant and start != "zero":
        raise Unreadable("its boosting starts from another model")
    trees = [
        _tree(member.tree_, estimator.learning_rate, margin)
        for stage in estimator.estimators_
        for margin, member in enumerate(stage)
    ]
    intercept = estimator._raw_predict_init(np.zeros((1, estimator.n_features_in_)))
    return Trees(trees, intercept, single_cells)


def read_histogram_boosting(estimator: Any) -> Trees:
    # Its encoder of categories moves their columns to the front.
    order = np.arange(estimator.n_features_in_)
    if estimator.is_categorical_ is not None:
        order = np.argsort(~estimator.is_categorical_, kind="stable")
    trees = [
        _histogram_tree(predictor, order, margin)
        for stage in estimator._predictors
        for margin, predictor in enumerate(stage)
    ]
    encoder: Encoder = plain_cells
    if estimator._preprocessor is not None:
        encoder = partial(_encoded_cells, estimator._preprocessor, np.argsort(order))
    return Trees(trees, estimator._baseline_prediction, encoder, takes_missing=True)


def _tree(tree: Any, scale: float, margin: int = 0) -> Tree:
    values = scale * tree.value.reshape(tree.node_count, -1)
    splits = tree.children_left, tree.children_right, tree.feature, tree.threshold
    cover = tree.weighted_n_node_samples
    return Tree(*splits, tree.missing_go_to_left, values, margin, _categories(tree), cover)


def _categories(tree: Any) -> dict[int, Ints]:
    """For each categorical split, the codes that go left."""
    nodes = tree.__getstate__()["nodes"]
    found: dict[int, Ints] = {}
    if "split_kind" not in nodes.dtype.names:
        return {}
    for node in np.flatnonzero((nodes["split_kind"] != NUMERIC) & (nodes["left_child"] >= 0)):
        kind, bits = nodes["split_kind"][node], nodes["left_cat_bitset"][node].astype("<u4")
        if kind == BITSET:
            goes_left = np.unpackbits(bits.view(np.uint8), bitorder="little")
        elif kind == HASHED:  # the lowest bit of the hash "lowbias32" of seed ^ code
            x = np.arange(tree._n_categories[nodes["feature"][node]], dtype=np.uint32) ^ bits[0]
            for shift, factor in ((16, 0x7FEB352D), (15, 0x846CA68B)):
                x = (x ^ (x >> shift)) * np.uint32(factor)
            goes_left = (x ^ (x >> 16)) & 1
        else:
            raise Unreadable("it has a kind of split that is not known")
        found[int(node)] = np.flatnonzero(goes_left)
    return found


def _takes_missing(member: Any) -> bool:
    return bool(member._support_missing_values(np.zeros((1, 1))))


def _histogram_tree(predictor: Any, order: Ints, margin: int) -> Tree:
    nodes, bitsets = predictor.nodes, predictor.raw_left_cat_bitsets.astype("<u4")
    members = np.unpackbits(bitsets.view(np.uint8), axis=1, bitorder="little")
    splits = nodes["is_leaf"] == 0
    return Tree(
        left=np.where(splits, nodes["left"].astype(np.intp), -1),
        right=nodes["right"],
        feature=order[nodes["feature_idx"]],
        threshold=nodes["num_threshold"],
        missing_left=nodes["missing_go_to_left"],
        values=nodes["value"],
        margin=margin,
        categories={
            node: np.flatnonzero(members[nodes["bitset_idx"][node]])
            for node in np.flatnonzero(splits & (nodes["is_categorical"] > 0)).tolist()
        },
        cover=nodes["count"],
    )


def _preprocessed_cells(estimator: Any, batch: Any, columns: Ints) -> Floats:
    return numbers(estimator._preprocess_X(batch, reset=False), columns)


def _encoded_cells(encoder: Any, places: Ints, batch: Any, columns: Ints) -> Floats:
    return numbers(encoder.transform(batch), places[columns])
