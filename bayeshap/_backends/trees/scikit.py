"""scikit-learn's trees, which it already holds as arrays.

treelite takes neither a lone tree nor histogram boosting on strings, so it is not used here.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from bayeshap._backends.additive import Unreadable, is_from, numbers, single
from bayeshap._backends.trees.forest import Tree
from bayeshap._backends.trees.model import Trees
from bayeshap._core.types import Floats, Ints


def read_forest(estimator: Any) -> Trees:
    """A forest or a lone tree. A classifier's margins are its probabilities."""
    members = getattr(estimator, "estimators_", [estimator])
    if estimator.n_outputs_ > 1 and hasattr(estimator, "classes_"):
        raise Unreadable("it has several sets of classes")
    trees = [_tree(member.tree_, 1 / len(members)) for member in members]
    return Trees(trees, np.zeros(trees[0].values.shape[1]), _single_cells)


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
    return Trees(trees, intercept, _single_cells, 2.0 if estimator.loss == "exponential" else 1.0)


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
    encoder = partial(_encoded_cells, estimator._preprocessor, np.argsort(order))
    return Trees(trees, estimator._baseline_prediction, encoder)


def _tree(tree: Any, scale: float, margin: int = 0) -> Tree:
    values = scale * tree.value.reshape(tree.node_count, -1)
    splits = tree.children_left, tree.children_right, tree.feature, tree.threshold
    return Tree(
        *splits, tree.missing_go_to_left, values, margin, cover=tree.weighted_n_node_samples
    )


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


def _single_cells(batch: Any, columns: Ints) -> Floats:
    return single(numbers(batch, columns))


def _encoded_cells(encoder: Any, places: Ints, batch: Any, columns: Ints) -> Floats:
    if encoder is None:
        return numbers(batch, columns)
    return numbers(encoder.transform(batch), places[columns])
