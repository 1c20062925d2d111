"""The steps of a Pipeline that work column by column, and which column each output comes from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayeshap._backends.additive import Unreadable, is_from, library_class
from bayeshap._core.types import Ints

Names = list[Any] | None  # a frame's column labels; None where columns are taken by position

ONE_TO_ONE = (
    *("StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler"),
    *("PowerTransformer", "QuantileTransformer", "Binarizer", "OrdinalEncoder"),
)
# category_encoders' classes that replace a column by one, and those that replace it by several.
ONE_CODE = (
    *("OrdinalEncoder", "TargetEncoder", "CountEncoder", "CatBoostEncoder", "LeaveOneOutEncoder"),
    *("MEstimateEncoder", "JamesSteinEncoder", "GLMMEncoder", "WOEEncoder", "QuantileEncoder"),
)
SEVERAL_CODES = (
    *("OneHotEncoder", "BaseNEncoder", "BinaryEncoder", "GrayEncoder", "RankHotEncoder"),
    *("HelmertEncoder", "SumEncoder", "PolynomialEncoder", "BackwardDifferenceEncoder"),
)


@dataclass(frozen=True, eq=False)
class Columns:
    """The columns of an array that one member of a bag is given."""

    places: Ints

    def transform(self, batch: Any) -> Any:
        return batch[:, self.places]


class AsArray:
    """Bagging and AdaBoost hand their members an array, whatever they are given."""

    def transform(self, batch: Any) -> Any:
        if hasattr(batch, "tocsr"):
            return batch.tocsr()
        if hasattr(batch, "iloc") and all(dtype.kind in "biuf" for dtype in batch.dtypes):
            plain = all(isinstance(dtype, np.dtype) for dtype in batch.dtypes)
            if not plain or any(dtype.kind == "b" for dtype in batch.dtypes):
                return batch.to_numpy(float, na_value=np.nan)
        return np.asarray(batch)


@dataclass(frozen=True)
class ByName:
    """CatBoost, and histogram boosting with categories, find their columns in a frame by name."""

    names: tuple[str, ...]

    def places(self, labels: Names) -> list[int] | None:
        where = {str(label): place for place, label in enumerate(labels or ())}
        return [where[name] for name in self.names] if set(self.names) <= set(where) else None

    def transform(self, batch: Any) -> Any:
        places = self.places(labels_of(batch))
        if places is None or places == list(range(batch.shape[1])):
            return batch
        return batch.iloc[:, places] if hasattr(batch, "iloc") else batch[:, places]


def transformed(steps: Sequence[Any], batch: Any) -> Any:
    for step in steps:
        batch = step.transform(batch)
    return batch


def labels_of(batch: Any) -> Names:
    return list(batch.columns) if hasattr(batch, "columns") else None


def sources_of(steps: Sequence[Any], batch: Any) -> Ints:
    """For each column that the steps make of such a batch, the one that it is made from."""
    return _through(steps, batch.shape[1], labels_of(batch))[0]


def _through(steps: Sequence[Any], width: int, names: Names) -> tuple[Ints, Names]:
    """The names are followed for as long as a frame may have other columns than it had in fitting.
    Most steps refuse such a frame, or else give the columns that they gave in fitting."""
    sources = np.arange(width)
    for step in steps:
        own, names = _step(step, len(sources), names)
        sources = sources[own]
    return sources, names


def _step(step: Any, width: int, names: Names) -> tuple[Ints, Names]:
    columns = np.arange(width)
    if step is None or (isinstance(step, str) and step == "passthrough"):
        return columns, names
    if isinstance(step, ByName) and (places := step.places(names)) is not None:
        return np.array(places), None
    if isinstance(step, str | AsArray | ByName):
        return columns[:0] if step == "drop" else columns, None
    if isinstance(step, Columns):
        return step.places, None
    if "transform" in getattr(step, "__dict__", ()):
        raise Unreadable(f"the transform of its step {type(step).__name__} has been replaced")
    if is_from(step, "category_encoders", *ONE_CODE, *SEVERAL_CODES):
        return _category_encoder(step, width, names)
    if is_from(step, "sklearn", "FunctionTransformer") and _is_elementwise(step.func):
        return columns, None if step.validate or step.feature_names_out else names
    if is_from(step, "sklearn", "Pipeline"):
        return _through([inner for _, inner in step.steps], width, names)
    if is_from(step, "sklearn", "FrozenEstimator"):
        return _step(step.estimator, width, names)
    if is_from(step, "sklearn", "FeatureUnion"):
        return np.concatenate([_step(s, width, names)[0] for _, s in step.transformer_list]), None
    if is_from(step, "sklearn", "ColumnTransformer"):
        return _column_transformer(step, width, names), None
    sources = _by_position(step, columns)
    if getattr(step, "n_features_in_", width) != width:
        raise Unreadable(f"its step {type(step).__name__} was fitted on other columns")
    return sources, None


def _column_transformer(step: Any, width: int, names: Names) -> Ints:
    """Fitted on a frame, it finds its columns in a frame by name, and ignores any others."""
    fitted = getattr(step, "feature_names_in_", None)
    where = {name: place for place, name in enumerate(names or ())}
    found = [np.empty(0, int)]
    for key, inner, _ in step.transformers_:
        own = np.arange(step.n_features_in_)[step._transformer_to_input_indices[key]]
        if len(own) and inner != "drop":
            labels = None if fitted is None else fitted[own].tolist()
            if labels is not None and names is not None:
                own = np.array([where[label] for label in labels])
            elif width != step.n_features_in_:
                raise Unreadable("its ColumnTransformer was fitted on other columns")
            found.append(own[_step(inner, len(own), labels)[0]])
    return np.concatenate(found)


def _category_encoder(step: Any, width: int, names: Names) -> tuple[Ints, Names]:
    """It puts each column's codes in that column's place, and hands the others on."""
    if getattr(step, "composite_members_", None):
        raise Unreadable(f"its step {type(step).__name__} combines columns")
    codes = {}
    if is_from(step, "category_encoders", *SEVERAL_CODES):
        codes = {one["col"]: list(one["mapping"].columns) for one in step.mapping or ()}
    dropped = set(step.invariant_cols) if step.drop_invariant else set()
    made = [
        (place, output)
        for place, name in enumerate(list(step.feature_names_in_) if names is None else names)
        for output in codes.get(name, [name])
        if output not in dropped
    ]
    return np.array([place for place, _ in made], int), [output for _, output in made]


def _by_position(step: Any, columns: Ints) -> Ints:
    name = getattr(library_class(step.__class__, "sklearn"), "__name__", "")
    if name in ONE_TO_ONE:
        return columns
    if name == "MissingIndicator":
        return np.asarray(step.features_)
    if name == "SimpleImputer":
        # It drops the columns that were empty when it was fitted.
        kept = [step.keep_empty_features or value == value for value in step.statistics_]
        return np.append(
            columns[kept], step.indicator_.features_ if step.add_indicator else columns[:0]
        )
    if name == "OneHotEncoder":
        return np.repeat(columns, step._n_features_outs)
    if name == "KBinsDiscretizer":
        return np.repeat(columns, 1 if step.encode == "ordinal" else step.n_bins_)
    if name in ("SplineTransformer", "TargetEncoder"):
        return np.repeat(columns, len(step.get_feature_names_out()) // len(columns))
    if is_from(step, "sklearn.feature_selection"):
        return np.flatnonzero(step.get_support())
    raise Unreadable(f"its step {type(step).__name__} is not known to work column by column")


def _is_elementwise(function: Any) -> bool:
    return function is None or (isinstance(function, np.ufunc) and function.signature is None)
