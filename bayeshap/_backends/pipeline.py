"""The steps of a Pipeline that work column by column."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from bayeshap._backends.additive import Unreadable, is_from
from bayeshap._core.types import Ints

ONE_TO_ONE = (
    *("StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler"),
    *("PowerTransformer", "QuantileTransformer", "Binarizer", "OrdinalEncoder"),
)


def transformed(steps: Sequence[Any], batch: Any) -> Any:
    for step in steps:
        batch = step.transform(batch)
    return batch


def sources_of(steps: Sequence[Any], width: int) -> Ints:
    """For each column that the steps give, the one of their input that it is made from."""
    sources = np.arange(width)
    for step in steps:
        sources = sources[_sources(step, len(sources))]
    return sources


def _sources(step: Any, width: int) -> Ints:
    columns, name = np.arange(width), type(step).__name__
    if step is None or step == "passthrough":
        return columns
    if step == "drop":
        return columns[:0]
    if not is_from(step, "sklearn"):
        raise Unreadable(f"its step {name} is not known to work column by column")
    if name in ONE_TO_ONE or (name == "FunctionTransformer" and _is_elementwise(step.func)):
        return columns
    if name == "Pipeline":
        return sources_of([inner for _, inner in step.steps], width)
    if name == "FrozenEstimator":
        return _sources(step.estimator, width)
    if name == "FeatureUnion":
        return np.concatenate([_sources(inner, width) for _, inner in step.transformer_list])
    if name == "ColumnTransformer":
        places = step._transformer_to_input_indices
        chosen = [(inner, columns[places[key]]) for key, inner, _ in step.transformers_]
        return np.concatenate([own[_sources(inner, len(own))] for inner, own in chosen if len(own)])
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
        return np.repeat(columns, len(step.get_feature_names_out()) // width)
    if is_from(step, "sklearn.feature_selection"):
        return np.flatnonzero(step.get_support())
    raise Unreadable(f"its step {name} is not known to work column by column")


def _is_elementwise(function: Any) -> bool:
    return function is None or (isinstance(function, np.ufunc) and function.signature is None)
