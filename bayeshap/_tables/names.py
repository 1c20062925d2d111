"""Column names: checked, and matched between the rows, the background and the model."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any

from bayeshap._core.checks import listing


def require_distinct(owner: str, labels: Sequence[Any]) -> None:
    twice = [name for name, count in Counter(map(str, labels)).items() if count > 1]
    if twice:
        raise ValueError(
            f"{owner} has duplicate columns: {listing(twice)}. Give each column a name of its own."
        )


def require_same_width(ours: int, theirs: int) -> None:
    if ours != theirs:
        hint = " A 1-D array or a flat list is read as one row: for one feature, use shape (n, 1)."
        raise ValueError(
            f"X has {ours} columns and background has {theirs}. Give both the same columns."
            + hint * (1 in (ours, theirs))
        )


def places(ours: Sequence[Any], theirs: Sequence[Any]) -> list[int]:
    """Where each of X's columns stands in the background."""
    where = {label: place for place, label in enumerate(theirs)}
    known = set(ours)
    missing = [label for label in theirs if label not in known]
    extra = [label for label in ours if label not in where]
    if missing or extra:
        faults = [f"X is missing {listing(missing)}"] * bool(missing)
        faults += [f"X has the extra {listing(extra)}, missing from background"] * bool(extra)
        raise ValueError(
            f"The columns don't match: {', and '.join(faults)}. Give X and background the same "
            f"columns, in any order."
        )
    return [where[label] for label in ours]


def column_names(given: Any, labels: Sequence[Any] | None, width: int) -> tuple[str, ...]:
    """The names to report: the user's `feature_names`, else a frame's labels, else x0, x1, ..."""
    own = tuple(map(str, (f"x{j}" for j in range(width)) if labels is None else labels))
    if given is None:
        return own
    if isinstance(given, str | bytes | Mapping | Set) or not isinstance(given, Iterable):
        raise TypeError(f"feature_names must be a list with a name for each column, not {given!r}.")
    names = tuple(map(str, given))
    if len(names) != width:
        raise ValueError(
            f"feature_names has {len(names)} names for {width} columns. Give one for each column."
        )
    require_distinct("feature_names", names)
    if labels is not None and names != own and set(names) == set(own):
        raise ValueError(
            "feature_names holds X's own column names in another order, which would mislabel "
            "them. Leave it out, and reorder the columns of X."
        )
    return names


def trained_order(estimator: Any, labels: Sequence[Any]) -> list[int] | None:
    """The places of `labels` in the order that the estimator was fitted on, if it tells."""
    # scikit-learn, LightGBM's Booster, XGBoost's Booster, CatBoost
    for attribute in ("feature_names_in_", "feature_name", "feature_names", "feature_names_"):
        names = getattr(estimator, attribute, None)
        if attribute == "feature_name" and hasattr(estimator, "num_trees") and callable(names):
            names = names()
        if not isinstance(names, Iterable):
            continue
        wanted = [str(name) for name in names]
        # LightGBM writes a space in a name as an underscore.
        for spelt in (map(str, labels), (str(label).replace(" ", "_") for label in labels)):
            where = {name: place for place, name in enumerate(spelt)}
            if len(where) == len(labels) and sorted(where) == sorted(wanted):
                return [where[name] for name in wanted]
    return None
