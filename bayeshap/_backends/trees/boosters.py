"""LightGBM's and XGBoost's trees, parsed by treelite, and how each library codes its input."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from itertools import pairwise
from typing import Any

import numpy as np
import treelite

from bayeshap._backends.additive import Unreadable, dense, numbers, single, version
from bayeshap._backends.trees.forest import Tree
from bayeshap._backends.trees.model import Encoder, Trees
from bayeshap._core.types import Floats, Ints

CATEGORICAL, LESS = 2, 2  # treelite's codes for a kind of node and for a comparison
LIGHTGBM_ZERO = float(np.float32(1e-35))  # it reads a dense cell as 0 up to this size


def read_lightgbm(estimator: Any) -> Trees:
    booster = getattr(estimator, "booster_", estimator)
    text = booster.model_to_string()  # up to the best iteration, as `predict` goes
    if "\nis_linear=1" in text:
        raise Unreadable("its leaves are linear models")
    plain, zero_as_missing = _zero_as_missing(_with_objective(text))
    parsed = treelite.frontend.from_lightgbm(
        booster if plain is text else type(booster)(model_str=plain)
    )
    # The estimators turn an array of objects into float64, and a bare Booster into float32.
    categories, rounded = (
        booster.pandas_categorical or None,
        "iuO" if booster is estimator else "iu",
    )
    if categories is None and not len(zero_as_missing):
        return _trees(parsed, _plain_lightgbm(rounded))
    return _trees(parsed, partial(_lightgbm_cells, categories, zero_as_missing, rounded))


def read_xgboost(estimator: Any) -> Trees:
    booster = getattr(estimator, "get_booster", lambda: estimator)()
    # An estimator predicts with its best iteration, and a bare Booster with all of them.
    if booster is not estimator and booster.attr("best_iteration") is not None:
        booster = booster[: booster.best_iteration + 1]
    text, names = booster.save_raw("json").decode(), []
    # treelite refuses a model that holds its categories' names. Parsing the whole text to take
    # them out would double the time of a reading.
    if (start := text.find('"cats":{')) >= 0:
        stored, stop = json.JSONDecoder().raw_decode(text, start + len('"cats":'))
        text, names = text[:start] + text[stop:].removeprefix(","), stored.get("enc", [])
    missing = getattr(estimator, "missing", np.nan)
    encoder = partial(_xgboost_cells, [_categories(stored) for stored in names], missing)
    if not any(encoder.args[0]) and (missing is None or np.isnan(missing)):
        encoder = PLAIN_XGBOOST
    read = _trees(treelite.frontend.from_xgboost_json(text), encoder)
    read.in_float32 = True
    return read


def _trees(parsed: Any, encoder: Encoder) -> Trees:
    header = parsed.get_header_accessor().get_field
    intercept, width = header("base_scores"), int(header("leaf_vector_shape").prod())
    margins = np.maximum(header("target_id"), 0) * header("num_class").max()
    margins += np.maximum(header("class_id"), 0)
    scale = len(intercept) / width / len(margins) if header("average_tree_output")[0] else 1.0
    trees = [
        _tree(parsed.get_tree_accessor(number).get_field, margin, width, scale)
        for number, margin in enumerate(margins.tolist())
    ]
    return Trees(trees, intercept, encoder, takes_missing=True)


def _tree(field: Callable[[str], Any], margin: int, width: int, scale: float) -> Tree:
    """treelite's arrays are views of its own memory, so each is copied."""
    left, right, missing_left = (np.array(field(x)) for x in ("cleft", "cright", "default_left"))
    threshold = field("threshold").astype(float)
    threshold = np.where(field("cmp") == LESS, np.nextafter(threshold, -np.inf), threshold)
    values = field("leaf_value").astype(float)
    if width > 1:
        values, places = np.zeros((len(left), width)), field("leaf_vector_begin").astype(np.intp)
        values[left < 0] = field("leaf_vector")[places[left < 0, None] + np.arange(width)]
    categories = {}
    if nodes := np.flatnonzero(field("node_type") == CATEGORICAL).tolist():
        codes, begin, end = (np.array(field(f"category_list{x}")) for x in ("", "_begin", "_end"))
        categories = {node: codes[begin[node] : end[node]] for node in nodes}
        turned = [node for node in nodes if field("category_list_right_child")[node]]
        left[turned], right[turned] = right[turned], left[turned]
        missing_left[turned] = missing_left[turned] == 0
    feature = np.array(field("split_index"))
    # LightGBM's contributions weight a branch by its rows, and XGBoost's by its Hessian.
    weights = field("data_count") if len(field("data_count")) else field("sum_hess")
    unrecorded = np.ones(1) if len(left) == 1 else None  # a lone leaf needs no weights
    cover = np.array(weights, float) if len(weights) else unrecorded
    splits = left, right, feature, threshold, missing_left
    return Tree(*splits, values * scale, margin, categories, cover)


def _with_objective(text: str) -> str:
    """treelite needs an objective that it knows. A custom one changes no raw score."""
    header = text[: text.index("\nTree=")]
    if "\nobjective=" in header and "\nobjective=custom" not in header:
        return text
    (classes,) = re.findall(r"\nnum_class=(\d+)", header)
    objective = "regression" if classes == "1" else f"multiclass num_class:{classes}"
    text = re.sub("\nobjective=.*", "", text, count=1)
    return text.replace("\nfeature_names=", f"\nobjective={objective}\nfeature_names=", 1)


def _zero_as_missing(text: str) -> tuple[str, Ints]:
    """Some splits send 0 where NaN goes, and treelite keeps the side of NaN alone. Returns a model
    in which those splits treat only NaN as missing, and their features, whose 0 must become NaN."""
    features, kinds = (
        np.array(" ".join(re.findall(f"\n{key}=(.*)", text)).split(), int)
        for key in ("split_feature", "decision_type")
    )
    # Bit 0 marks a categorical split. Bits 2 and 3 say what is missing: 1 for zero, 2 for NaN.
    zero = kinds & 0b1101 == 0b0100
    if np.isin(features[~zero], features[zero]).any():
        raise Unreadable("some of its splits on a column take 0 for missing, and others do not")
    if zero.any():
        changed = iter(kinds + 0b0100 * zero)

        def line(old: re.Match[str]) -> str:
            return " ".join(str(next(changed)) for _ in old[0].split())

        text = re.sub("\ntree_sizes=.*", "", re.sub("(?<=\ndecision_type=).*", line, text))
    return text, np.unique(features[zero])


@cache
def _plain_lightgbm(rounded: str) -> Encoder:
    return partial(_lightgbm_cells, None, np.empty(0, int), rounded)


def _lightgbm_cells(
    categories: Any, zero_as_missing: Ints, rounded: str, batch: Any, columns: Ints
) -> Floats:
    """`rounded` lists the kinds of dtype whose arrays LightGBM rounds to float32."""
    listed = _categorical(batch)
    known = dict(zip(listed, categories, strict=True)) if listed and categories is not None else {}
    cells = _coded(batch, columns, {place: known.get(place) for place in listed})
    if isinstance(batch, np.ndarray) and batch.dtype.kind in rounded:
        cells = single(cells)
    zero = np.abs(cells) <= LIGHTGBM_ZERO
    if isinstance(batch, np.ndarray) or hasattr(batch, "iloc"):
        cells[zero] = 0
    cells[zero & np.isin(columns, zero_as_missing)] = np.nan
    return cells


def _xgboost_cells(categories: list[Any], missing: Any, batch: Any, columns: Ints) -> Floats:
    known = {}
    for place in _categorical(batch):
        stored = categories[place] if categories else None
        known[place] = stored or None
    cells = single(_coded(batch, columns, known))
    if hasattr(batch, "tocsr"):  # an absent cell is missing
        stored = batch.tocsr()[:, columns]
        stored.data = np.ones(len(stored.data))
        cells[dense(stored) == 0] = np.nan
    if missing is not None:
        cells[cells == np.float32(missing)] = np.nan
    return cells


PLAIN_XGBOOST = partial(_xgboost_cells, [], None)


def _categories(stored: Mapping[str, Any]) -> list[Any]:
    """A column's categories by code. Empty where the frame's own order has to be taken."""
    from xgboost import __version__

    if "offsets" not in stored:
        return list(stored["values"])
    text = bytes(code % 256 for code in stored["values"])
    if not text.isascii() and version(__version__) < (3, 4):  # which stores such names cut short
        return []
    return [text[a:b].decode() for a, b in pairwise(stored["offsets"])]


def _categorical(batch: Any) -> list[int]:
    """The places of a frame's categorical columns."""
    kinds = getattr(batch, "dtypes", ())
    return [
        place
        for place, kind in enumerate(kinds)
        if type(kind).__name__ in ("CategoricalDtype", "Categorical", "Enum")
    ]


def _coded(batch: Any, columns: Ints, categories: Mapping[int, Sequence[Any] | None]) -> Floats:
    """Those columns, with each category as its place among the model's, or else the frame's."""
    if not categories:
        return numbers(batch, columns)
    cells, plain = np.empty((len(batch), len(columns))), ~np.isin(columns, list(categories))
    if plain.any():
        cells[:, plain] = numbers(batch, columns[plain])
    for at in np.flatnonzero(~plain):
        place = int(columns[at])
        if hasattr(batch, "iloc"):
            column = batch.iloc[:, place].array
            names, codes = column.categories.tolist(), column.codes
        else:
            column = batch.to_series(place)
            enum = type(column.dtype).__name__ == "Enum"
            names = (column.dtype.categories if enum else column.unique().drop_nulls()).to_list()
            codes = column.cast(str).replace_strict(names, range(len(names)), default=-1).to_numpy()
        known = categories[place]
        code_of = {name: code for code, name in enumerate(names if known is None else known)}
        cells[:, at] = np.array([*(code_of.get(name, np.nan) for name in names), np.nan])[codes]
    return cells
