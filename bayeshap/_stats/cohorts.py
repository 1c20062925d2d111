"""A result's rows in cohorts, and the words for whom a mean over rows is about."""

from __future__ import annotations

from typing import Any

import numpy as np

from bayeshap._core.answers import Answers
from bayeshap._core.checks import listing, one_of
from bayeshap._core.pooled import Pooled
from bayeshap._core.types import Ints
from bayeshap._games.description import Description
from bayeshap._tables.read import aligned

MOST_NUMBERS = 20  # distinct ones with fractions, beyond which a column is a measurement


def cohorts(description: Description, by: Any) -> dict[Any, Ints]:
    """Each label's rows, in the order of the labels. Rows with none are the cohort "missing"."""
    import pandas as pd

    if not description.per_row:
        raise ValueError("This result has no rows to put in cohorts. Leave out by=.")
    labels = pd.Series(_column(description, by) if np.isscalar(by) else _labels(description, by))
    codes, found = pd.factorize(labels.infer_objects(), sort=True)
    if found.dtype.kind == "f" and len(found) > MOST_NUMBERS and (found % 1).to_numpy().any():
        raise ValueError(
            f"by has {len(found):,} different numbers, which are too many for cohorts. Cut it "
            f"first, as in by=pd.qcut(column, 4)."
        )
    named: dict[Any, Ints] = {
        label: np.flatnonzero(codes == code) for code, label in enumerate(found)
    }
    if (codes < 0).any():
        named["missing" if "missing" not in named else "(no label)"] = np.flatnonzero(codes < 0)
    return named


def whom(description: Description, answers: Answers, population: bool) -> str:
    """Completes "intervals for ..."."""
    one_of("population", population, (True, False))
    n = len(answers)
    if population and n < 2:
        raise ValueError(
            "population=True needs a result of several rows, and this has one. Explain a sample "
            "of rows, or leave it out."
        )
    rows = "the rows' population" if population else f"these {n:,} rows" if n > 1 else "this row"
    if not isinstance(answers, Pooled):
        return rows if description.per_row else "this result"
    return f"one more member on {rows}" if description.per_row else "one more member"


def _column(description: Description, name: Any) -> Any:
    data, features = description.data, description.feature_names
    columns = list(getattr(data, "columns", ()))
    if name in columns:
        return data[name] if hasattr(data, "iloc") else data[name].to_list()
    if name in features and description.has_cells:
        return description.feature_cells(features.index(name))
    raise ValueError(
        f"by={name!r} is not a column of the explained rows, which has "
        f"{listing(columns or features)}. Name one, or give a label for each row."
    )


def _labels(description: Description, by: Any) -> Any:
    index, n = description.index, len(description)
    if np.shape(by) != (n,):
        raise ValueError(
            f"by has shape {np.shape(by)}, and the result has {n:,} rows. Give one column's name, "
            f"or a label for each row."
        )
    if hasattr(by, "iloc") and index is not None:
        return by.iloc[aligned("by", by.index, "the explained rows", index)]
    return by if hasattr(by, "categories") or hasattr(by, "iloc") else list(by)
