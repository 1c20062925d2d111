"""CatBoost's trees, from its JSON format. treelite does not read it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bayeshap._backends.additive import Additive, Unreadable, numbers, single
from bayeshap._backends.trees.catboost_categories import as_json, read_categorical
from bayeshap._backends.trees.forest import Tree
from bayeshap._backends.trees.model import Trees
from bayeshap._core.types import Floats, Ints


def read_catboost(estimator: Any) -> Trees | list[Additive]:
    if estimator.get_text_feature_indices() or estimator.get_embedding_feature_indices():
        raise Unreadable("CatBoost's own coding of texts and embeddings is not read")
    saved = as_json(estimator)
    if estimator.get_cat_feature_indices():
        return read_categorical(estimator, saved)
    features = saved["features_info"]["float_features"]
    columns = np.array([feature["flat_feature_index"] for feature in features])
    missing_left = np.array([feature["nan_value_treatment"] != "AsTrue" for feature in features])
    scale, bias = saved["scale_and_bias"]
    parts = [_oblivious(tree) for tree in saved.get("oblivious_trees", ())]
    parts += [_nested(tree) for tree in saved.get("trees", ())]
    trees = [
        Tree(left, right, columns[j], single(borders), missing_left[j], scale * values, cover=cover)
        for left, right, j, borders, values, cover in parts
    ]
    return Trees(trees, np.broadcast_to(bias, trees[0].values.shape[1]), _cells)


Nodes = tuple[Ints, Ints, Ints, Floats, Floats, Floats]  # as in `Tree`: left to cover


def _oblivious(tree: Mapping[str, Any]) -> Nodes:
    """Each level has one split. The first listed is the lowest bit of a leaf's number."""
    splits = (tree["splits"] or [])[::-1]
    n_leaves, widths = 2 ** len(splits), 2 ** np.arange(len(splits))
    feature, border = (np.pad(np.repeat(x, widths), (0, n_leaves)) for x in _tests(splits))
    left = np.append(2 * np.arange(n_leaves - 1) + 1, np.full(n_leaves, -1))
    values = np.reshape(tree["leaf_values"], (n_leaves, -1))
    weights = np.array(tree.get("leaf_weights") or np.full(n_leaves, np.nan), float)
    cover = np.concatenate([weights.reshape(n, -1).sum(axis=1) for n in (*widths, n_leaves)])
    return left, left + 1, feature, border, np.pad(values, ((n_leaves - 1, 0), (0, 0))), cover


def _nested(root: Mapping[str, Any]) -> Nodes:
    nodes, left = [root], []
    for node in nodes:  # which grows, breadth first
        left.append(len(nodes) if "split" in node else -1)
        nodes += [node["left"], node["right"]] if "split" in node else []
    feature, border = _tests([node.get("split", {}) for node in nodes])
    values = np.zeros((len(nodes), np.size(nodes[-1]["value"])))
    for place, node in enumerate(nodes):
        values[place] = node.get("value", 0)
    cover = np.array([node.get("weight", np.nan) for node in nodes], float)
    for place in np.flatnonzero(np.array(left) >= 0)[::-1]:  # children come after their parent
        cover[place] = cover[left[place]] + cover[left[place] + 1]
    return np.array(left), np.add(left, 1), feature, border, values, cover


def _tests(splits: Sequence[Mapping[str, Any]]) -> tuple[Any, Any]:
    features = np.array([split.get("float_feature_index", 0) for split in splits], np.intp)
    return features, np.array([split.get("border", 0) for split in splits], float)


def _cells(batch: Any, columns: Ints) -> Floats:
    return single(numbers(batch, columns))
