"""Column names: checked, and matched between the rows, the background and the model."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any

from bayeshap._core.checks import listing, warn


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


def first_step(estimator: Any) -> Any:
    """What reads a batch first, inside scikit-learn's pipelines and searches."""
    steps = getattr(estimator, "steps", None)
    if isinstance(steps, list) and hasattr(estimator, "named_steps"):
        return first_step(next((s for _, s in steps if s not in (None, "passthrough")), None))
    inner = getattr(estimator, "best_estimator_", None)
    return estimator if inner is None else first_step(inner)


def model_order(estimator: Any, rows: Any, background: Any, ordered: bool) -> list[int]:
    """The places of the columns in the order that the model gets them.

    `rows` and `background` are each table's labels, or None. `ordered` is whether the order of the
    rows' labels means anything, as a dict's does not.
    """
    labels = (background if rows is None else rows) or ()
    order = _trained_order(estimator, labels) or _trained_order(first_step(estimator), labels)
    if order is None:
        order = places(background or labels, labels)
        by_name = hasattr(getattr(estimator, "model", None), "formula")  # statsmodels
        if ordered and order != sorted(order) and not by_name:
            warn(
                f"X and background have their columns in different orders, and the model does not "
                f"record the one that it was fitted on. It gets the background's: "
                f"{listing(background, 8)}. To be sure, give both tables the model's order."
            )
    elif order != sorted(order) and None in (rows, background):
        bare, named = ("X", "background") if rows is None else ("background", "X")
        raise ValueError(
            f"{bare} has no column names, and the columns of {named} are not in the order that "
            f"the model was fitted on, so it is unclear which is which. Pass both as frames."
        )
    return order


def _trained_order(estimator: Any, labels: Sequence[Any]) -> list[int] | None:
    for names in _recorded_names(estimator):
        wanted = [str(name) for name in names]
        # LightGBM writes a space in a name as an underscore.
        for spelt in (map(str, labels), (str(label).replace(" ", "_") for label in labels)):
            where = {name: place for place, name in enumerate(spelt)}
            if len(where) == len(labels) and sorted(where) == sorted(wanted):
                return [where[name] for name in wanted]
    return None


def _recorded_names(estimator: Any) -> list[Iterable[Any]]:
    # scikit-learn, XGBoost's Booster, CatBoost
    attributes = ("feature_names_in_", "feature_names", "feature_names_")
    found = [getattr(estimator, attribute, None) for attribute in attributes]
    if hasattr(estimator, "num_trees") and callable(getattr(estimator, "feature_name", None)):
        found.append(estimator.feature_name())  # LightGBM's Booster
    design = getattr(getattr(getattr(estimator, "model", None), "data", None), "orig_exog", None)
    found.append(getattr(design, "columns", None))  # statsmodels
    return [names for names in found if isinstance(names, Iterable)]
