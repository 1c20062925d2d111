"""A CatBoost model with categorical features, from its JSON format.

CatBoost turns a category, or a combination of categories and thresholds, into a number by a
statistic of its training rows (a CTR), and splits on that. We work out each split's outcome for
every combination that was seen in training, and for all the others.
"""

from __future__ import annotations

import json
import tempfile
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from bayeshap._backends.additive import Additive, Cells, Marginal, Unreadable, numbers, single
from bayeshap._backends.trees.oblivious import (
    ABOVE,
    ABOVE_OR_MISSING,
    CATEGORY,
    EMPTY,
    EQUAL,
    Levels,
    Oblivious,
    Split,
    Term,
    Words,
)
from bayeshap._core.types import Floats, Ints
from bayeshap._tables.library import factorize

Json = Mapping[str, Any]
MOST_DEPTH = 16  # CatBoost's own limit for oblivious trees
# A row's exact values visit each leaf once for each coalition of its tree's features. These bound
# the visits in one tree, and in all: 2^26 take about 50 ms.
MOST_IN_A_TREE, MOST_IN_ALL = 2**20, 2**26
REMEDY = "Pass the rows to compare with: bs.explain(model, X, background=train)."


def as_json(model: Any, pool: Any = None) -> Json:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.json")
        model.save_model(str(path), format="json", pool=pool)
        saved: Json = json.loads(path.read_bytes())
    return saved


def read_categorical(estimator: Any, saved: Json) -> list[Additive]:
    """The trees whose exact values are affordable, and then the others, which can be evaluated."""
    splits, (scale, bias) = _Splits(saved), saved["scale_and_bias"]
    trees = [
        Levels([splits(one) for one in tree["splits"] or ()], np.array(tree["leaf_values"], float))
        for tree in saved.get("oblivious_trees", ())
    ]
    trees += [path for root in saved.get("trees", ()) for path in _paths(root, splits, [], 0)]
    trees = [Levels(own, scale * values.reshape(2 ** len(own), -1)) for own, values in trees]
    intercept = np.broadcast_to(bias, trees[0].values.shape[1]).astype(float)
    inputs = np.array(sorted(set().union(*(tree.columns for tree in trees))) or [0])
    encoder = _Encoder(frozenset(splits.categorical.values()))
    visits = np.array([2.0 ** len(tree.columns) * len(tree.values) for tree in trees])
    order = np.argsort(visits, kind="stable")
    cheap = (visits[order] <= MOST_IN_A_TREE) & (visits[order].cumsum() <= MOST_IN_ALL)
    sums: list[Additive] = []
    for has_exact, places in ((True, order[cheap]), (False, order[~cheap])):
        if len(places):
            own = _Categorical([trees[i] for i in places], intercept * (not sums), inputs, encoder)
            own.has_exact, own.model = has_exact, None if sums else estimator.copy()
            own.n_trees = 0 if sums else estimator.tree_count_
            sums.append(own)
    return sums


class _Categorical(Oblivious):
    model: Any  # a copy of the whole model, which only the first of its sums has
    _encoder: _Encoder

    def path_dependent(self, owners: Ints, n_players: int, margins: Ints) -> Marginal:
        return _Contributions(self.model, self._encoder, self.inputs, owners, n_players, margins)


class _Contributions(Marginal):
    """CatBoost's own. A split on a combination has no one feature to weight its branches by, so
    CatBoost takes the combination for a player, and shares out its credit equally."""

    library = "CatBoost"

    def __init__(
        self, model: Any, encoder: _Encoder, inputs: Ints, owners: Ints, d: int, margins: Ints
    ) -> None:
        self._model, self._encoder, self._inputs, self._margins = model, encoder, inputs, margins
        self._players = (owners[:, None] == np.arange(d)).astype(float)  # (features, players)
        self.base = np.zeros(len(margins))
        if model is not None:
            self.base = self._asked(self._pool(np.zeros((1, len(inputs)))), 1)[0, :, -1]

    def _pool(self, rows: Floats) -> Any:
        return self._encoder.pool(rows, self._inputs, len(self._model.feature_names_))

    def _asked(self, pool: Any, workers: int, pairs: bool = False) -> Floats:
        """(m, margins, ...) with an axis over the model's columns and its base value, or two."""
        kind = "ShapInteractionValues" if pairs else "ShapValues"
        found = np.asarray(self._model.get_feature_importance(pool, kind, thread_count=workers))
        found = found.reshape(pool.num_row(), -1, *found.shape[-1 - pairs :])
        if found.shape[1] <= self._margins.max():
            raise ValueError(f"CatBoost has no contributions for some of these outputs. {REMEDY}")
        return found[:, self._margins]

    def values(self, rows: Cells, workers: int, report: Callable[[float], None]) -> Floats:
        from catboost import CatBoost

        if self._model is None:
            return np.zeros((len(rows), self._players.shape[1], len(self._margins)))
        pool = self._pool(rows)
        found = self._asked(pool, workers)[..., self._inputs]
        # CatBoost 1.2.10 errs where a tree's leaves are at different depths. It also moves its
        # base value with the rows, if a leaf has a value but no training weight.
        scores = CatBoost.predict(self._model, pool, "RawFormulaVal", thread_count=workers)
        scores = scores.reshape(len(rows), -1)[:, self._margins]
        size = np.abs(found).sum(axis=2) + np.abs(self.base)
        if (np.abs(found.sum(axis=2) + self.base - scores) > 1e-9 * size.max(axis=0)).any():
            raise ValueError(
                f"CatBoost's own contributions do not add up to this model's predictions. {REMEDY}"
            )
        return np.asarray(found @ self._players).swapaxes(1, 2)

    def index(self, rows: Cells, workers: int, report: Callable[[float], None]) -> Floats:
        first, second = np.triu_indices(self._players.shape[1], 1)
        if self._model is None:
            return np.zeros((len(rows), len(first), len(self._margins)))
        halves = self._asked(self._pool(rows), workers, pairs=True)
        halves = self._players.T @ halves[..., self._inputs[:, None], self._inputs] @ self._players
        return np.asarray(halves[..., first, second] + halves[..., second, first]).swapaxes(1, 2)


def _paths(node: Json, splits: _Splits, above: list[Split], number: int) -> Iterator[Levels]:
    """A tree of any shape is a sum of oblivious ones: the path to each pair of leaves, with zeros
    at its other leaves. `number` holds the outcomes of the splits `above` as bits."""
    if "split" not in node:
        yield Levels([], np.array(node["value"], float))
        return
    if len(above) == MOST_DEPTH:
        raise Unreadable(f"its trees have categories, and are over {MOST_DEPTH} levels deep")
    path = [*above, splits(node["split"])]
    children = {number: node["left"], number + 2 ** len(above): node["right"]}
    if leaves := {at: child["value"] for at, child in children.items() if "split" not in child}:
        values = np.zeros((2 ** len(path), np.size(next(iter(leaves.values())))))
        for at, value in leaves.items():
            values[at] = value
        yield Levels(path, values)
    for at in sorted(children.keys() - leaves.keys()):
        yield from _paths(children[at], splits, path, at)


class _Splits:
    """From a split in the file to ours. The file numbers them: thresholds, one-hot, then CTRs."""

    def __init__(self, saved: Json) -> None:
        info, self._counts = saved["features_info"], saved.get("ctr_data", {})
        self._numeric = {one["feature_index"]: one for one in info.get("float_features") or ()}
        self.categorical = {
            one["feature_index"]: one["flat_feature_index"] for one in info["categorical_features"]
        }
        first = sum(len(one.get("borders") or ()) for one in self._numeric.values())
        first += sum(len(one.get("values") or ()) for one in info["categorical_features"])
        borders = ((ctr, border) for ctr in info.get("ctrs") or () for border in ctr["borders"])
        self._ctrs = dict(enumerate(borders, first))
        self._made: dict[int, Split] = {}
        self._tables: dict[str, tuple[Words, Floats]] = {}

    def __call__(self, split: Json) -> Split:
        if (number := split["split_index"]) not in self._made:
            self._made[number] = self._split(split)
        return self._made[number]

    def _split(self, split: Json) -> Split:
        if split["split_type"] in ("FloatFeature", "OneHotFeature"):
            return Split((self._term(split),))
        ctr, border = self._ctrs.get(split["split_index"], (None, None))
        if split["split_type"] != "OnlineCtr" or border != split["border"]:
            raise Unreadable(f"it has splits of the kind {split['split_type']}, which are not read")
        keys, counts = self._table(ctr["identifier"])
        statistic = _statistic(ctr, counts, self._counts[ctr["identifier"]]["counter_denominator"])
        return Split(tuple(map(self._term, ctr["elements"])), keys, statistic > np.float32(border))

    def _term(self, test: Json) -> Term:
        if "float_feature_index" in test:
            feature = self._numeric[test["float_feature_index"]]
            kind = ABOVE_OR_MISSING if feature["nan_value_treatment"] == "AsTrue" else ABOVE
            return Term(feature["flat_feature_index"], kind, float(np.float32(test["border"])))
        column = self.categorical[test["cat_feature_index"]]
        if "value" in test:
            return Term(column, EQUAL, _signed(test["value"]))
        return Term(column, CATEGORY)

    def _table(self, identifier: str) -> tuple[Words, Floats]:
        """The hashes (n,) that were seen in training, and the counts (n, columns) of each."""
        if identifier not in self._tables:
            flat, stride = (self._counts[identifier][name] for name in ("hash_map", "hash_stride"))
            keys = np.array([int(key) for key in flat[::stride]], np.uint64)
            counts = np.array([flat[column::stride] for column in range(1, stride)], float).T
            self._tables[identifier] = keys[keys != EMPTY], counts[keys != EMPTY]
        return self._tables[identifier]


def _statistic(ctr: Json, counts: Floats, denominator: int) -> Any:
    """(n + 1,) in single precision, as CatBoost has it. The last is for an unseen combination."""
    kind, target = ctr["ctr_type"], ctr["target_border_idx"]
    if kind == "Borders":
        hits, total = counts[:, target + 1 :].sum(axis=1), counts.sum(axis=1)
    elif kind == "Buckets":
        hits, total = counts[:, target], counts.sum(axis=1)
    elif kind in ("Counter", "FeatureFreq"):
        hits, total = counts[:, 0], np.full(len(counts), denominator)
    elif kind in ("BinarizedTargetMeanValue", "FloatTargetMeanValue"):
        hits, total = counts.T
    else:
        raise Unreadable(f"it codes categories by {kind}, which is not read")
    f: Any = np.float32
    hits = np.append(hits, 0).astype(f) + f(ctr["prior_numerator"])
    total = np.append(total, denominator * (kind in ("Counter", "FeatureFreq"))).astype(f)
    return (hits / (total + f(ctr["prior_denomerator"])) + f(ctr["shift"])) * f(ctr["scale"])


def _signed(hashed: int) -> int:
    """The file writes a category's 32 bits with a sign in some places, and without in others."""
    return (hashed + 2**31) % 2**32 - 2**31


class _Encoder:
    """A number's cell is that number in single precision, and a category's is its hash."""

    def __init__(self, categorical: frozenset[int]) -> None:
        self._categorical = categorical
        self._hashes: dict[str, int] = {}

    def __call__(self, batch: Any, columns: Ints) -> Floats:
        coded = np.isin(columns, list(self._categorical))
        cells = np.empty((batch.shape[0], len(columns)))
        if not coded.all():
            cells[:, ~coded] = single(numbers(batch, columns[~coded]))
        for place in np.flatnonzero(coded):
            codes, distinct = factorize(_objects(batch, int(columns[place])))
            cells[:, place] = np.array(self._hashed([_text(cell) for cell in distinct]))[codes]
        return cells

    def _hashed(self, texts: list[str]) -> list[int]:
        """CatBoost shows its hashes only in the file of a model that is saved with a pool."""
        from catboost import Pool

        known = self._hashes
        while new := [[text] for text in texts if text not in known]:  # again where two collide
            listed = as_json(_smallest_model(), Pool(new, cat_features=[0]))["features_info"]
            found = {one["value"]: _signed(one["hash"]) for one in listed["cat_features_hash"]}
            if not found.keys() & {text for (text,) in new}:
                raise Unreadable(f"CatBoost gives no hash for the category {new[0][0]!r}")
            known.update(found)
        return [known[text] for text in texts]

    def pool(self, cells: Floats, columns: Ints, width: int) -> Any:
        """Inputs that have those cells. The model's other columns are never read."""
        import pandas as pd
        from catboost import Pool

        texts = {float(hashed): text for text, hashed in self._hashes.copy().items()}
        frame = pd.DataFrame(0.0, range(len(cells)), range(width))
        frame[columns] = cells
        for column in self._categorical:
            frame[column] = [texts.get(cell, "") for cell in frame[column].tolist()]
        return Pool(frame.to_numpy(object), cat_features=sorted(self._categorical))


@cache
def _smallest_model() -> Any:
    from catboost import CatBoostRegressor

    model = CatBoostRegressor(1, depth=1, verbose=0, thread_count=1, allow_writing_files=False)
    return model.fit([["a"], ["b"]], [0, 1], cat_features=[0])


def _objects(batch: Any, column: int) -> Any:
    if hasattr(batch, "iloc"):
        return batch.iloc[:, column].to_numpy(object)
    if hasattr(batch, "get_column"):
        return np.array(batch[:, column].to_list(), object)
    if not isinstance(batch, np.ndarray):
        raise Unreadable("its categories are in a sparse matrix")
    return batch[:, column].astype(object)


def _text(cell: Any) -> str:
    """CatBoost hashes a category's text. It takes whole numbers as their digits, and no floats."""
    if isinstance(cell, bytes):
        return cell.decode()
    if not isinstance(cell, str | int | np.integer | np.bool_):
        raise Unreadable(f"CatBoost takes strings and whole numbers as categories, not {cell!r}")
    return cell if isinstance(cell, str) else str(int(cell))
