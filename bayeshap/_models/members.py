"""Several models that stand for one, and the check that they are of one kind."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from bayeshap._core.checks import listing
from bayeshap._models.packaged import unpackaged


class Members:
    """What the library reads of an `Ensemble`."""

    _kind = "models"  # or "refits" or "draws"

    def __init__(self, models: Iterable[Any]) -> None:
        if hasattr(models, "fit") or isinstance(models, str) or not isinstance(models, Iterable):
            raise TypeError(
                f"Ensemble takes a list of models, not one {type(models).__name__}. For refits of "
                f"one estimator, use Ensemble.bootstrap(estimator, X, y)."
            )
        self._models = tuple(
            map(unpackaged, models.values() if isinstance(models, Mapping) else models)
        )
        if len(self._models) < 2:
            raise ValueError(
                f"An Ensemble needs at least 2 members to have a spread, and got "
                f"{len(self._models)}. Explain a single model by itself."
            )
        if any(isinstance(model, Members) for model in self._models):
            raise TypeError("An Ensemble can't be a member. Join two as Ensemble([*one, *other]).")
        _require_distinct(self._models)
        owners = [getattr(model, "__self__", model) for model in self._models]
        require_alike("classes", [_listed(owner, "classes_") for owner in owners])
        require_alike("features", [_features(owner) for owner in owners])
        widths = (getattr(owner, "n_features_in_", None) for owner in owners)
        require_alike("numbers of features", [[int(n)] if n else None for n in widths])

    def __len__(self) -> int:
        return len(self._models)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._models)

    def __getitem__(self, member: int) -> Any:
        return self._models[member]

    def __repr__(self) -> str:
        return f"<Ensemble of {len(self):,} {self._kind}>"


def require_single(model: Any, what: str) -> None:
    if isinstance(model, Members):
        raise TypeError(
            f"{what} is about the estimator's error for one model, so it takes no Ensemble. Pass "
            f"a member, such as ensemble[0]."
        )


def _require_distinct(models: Sequence[Any]) -> None:
    """`fit` returns its own estimator, so a loop over fits easily gives one object many times."""
    first: dict[tuple[int, int], int] = {}
    for member, model in enumerate(models):
        owner = getattr(model, "__self__", model)
        while isinstance(steps := getattr(owner, "steps", None), list):
            owner = steps[-1][1]
        key = id(owner), id(getattr(model, "__func__", None))
        if first.setdefault(key, member) != member:
            raise ValueError(
                f"Members {first[key]} and {member} of the Ensemble are, or end in, the same "
                f"object, so they can't show how models vary. Fit a new one for each, as in "
                f"sklearn.base.clone(model).fit(X, y)."
            )


def require_alike(what: str, lists: Sequence[Sequence[Any] | None]) -> None:
    """Each member's list must be the same. None stands for one that is not known."""
    known = [(member, list(items)) for member, items in enumerate(lists) if items is not None]
    for member, items in known[1:]:
        first, usual = known[0]
        if items == usual:
            continue
        only = [
            f"only member {who} has {listing(own, 8)}"
            for who, mine, theirs in ((first, usual, items), (member, items, usual))
            if (own := [item for item in mine if item not in theirs])
        ]
        how = ", and ".join(only) or f"they come as {listing(usual, 8)} and {listing(items, 8)}"
        raise ValueError(
            f"Members {first} and {member} of the Ensemble have different {what}: {how}. All "
            f"members must take the same features and give the same outputs, in the same order."
        )


def _features(estimator: Any) -> list[str] | None:
    """LightGBM writes a space as an underscore. It and CatBoost number an array's columns."""
    recorded = (_listed(estimator, f"feature_names{end}") for end in ("_in_", "_", ""))
    names = [str(name).replace(" ", "_") for name in next(filter(None, recorded), ())]
    numbered = all(name.removeprefix("Column_") == str(j) for j, name in enumerate(names))
    return None if numbered else names


def _listed(estimator: Any, attribute: str) -> list[Any] | None:
    found = getattr(estimator, attribute, None)
    if isinstance(found, list | tuple | np.ndarray) and len(found):
        return [np.asarray(item).tolist() for item in found]
    return None
