"""`Explanation.settings`: what made a result, in a form that `json` writes."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NoReturn

import numpy as np

from bayeshap._core.nested import field_values, is_record
from bayeshap._core.query import UserFunction
from bayeshap._estimators.settings import Settings
from bayeshap._io.stripped import background_of
from bayeshap._run.record import Record


def audit_record(record: Record) -> Mapping[str, Any]:
    targets = record.description.targets
    target = {} if targets is None else {"target": list(targets)}
    refits = {}
    if record.refits is not None and (pooled := record.refit_answers) is not None:
        refits["refits"] = {"count": len(pooled.members), "digest": record.refits.model_digest}
    return ReadOnly(
        {
            **_options(record.settings),
            "output": record.outputs.wanted,
            **target,
            "game": record.description.game or None,
            "link": record.outputs.link,
            "model": {"name": record.outputs.source or None, "digest": record.model_digest},
            **refits,
            "background": background_of(record),
            "version": record.version,
            "earlier": tuple(
                {**_options(call.settings), "version": call.version} for call in record.earlier
            ),
        }
    )


def _options(settings: Settings) -> dict[str, Any]:
    return {
        name: Option(value) if is_record(value) else _as_json(value)
        for name, value in field_values(settings).items()
    }


def _as_json(value: Any) -> Any:
    if isinstance(value, UserFunction):
        return "a function"
    if is_record(value):
        options = {name: _as_json(item) for name, item in field_values(value).items()}
        return {"type": value.__class__.__name__, **options}
    if isinstance(value, np.ndarray | np.generic):
        return _as_json(value.tolist())
    if isinstance(value, tuple | list):
        return [_as_json(item) for item in value]
    finite = isinstance(value, float) and math.isfinite(value)
    return value if finite or isinstance(value, str | int | None) else repr(value)


class ReadOnly(dict[str, Any]):
    """`json` writes a dict, and no other mapping."""

    def _refuse(self, *args: Any, **options: Any) -> NoReturn:
        raise TypeError("A result's settings can't be changed. Copy them with dict(settings).")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return ReadOnly, (dict(self),)


class Option(dict[str, Any]):
    """A rule or an engine that is also the dictionary of its options.

    `json` writes only built-in types and their subclasses, while programs compare these entries
    with rules, read their attributes and pass them to `explain` again. So this is a proxy.
    """

    def __init__(self, option: Any) -> None:
        super().__init__(_as_json(option))
        self._option: Any = getattr(option, "_option", option)

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return type(self._option)

    @property
    def __dataclass_fields__(self) -> Any:
        return self._option.__dataclass_fields__

    def __getattr__(self, name: str) -> Any:
        return getattr(self._option, name)

    def __eq__(self, other: object) -> bool:
        return super().__eq__(other) if isinstance(other, dict) else bool(self._option == other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(self._option)

    def __repr__(self) -> str:
        return repr(self._option)

    def __and__(self, other: Any) -> Any:
        return self._option & other

    def __or__(self, other: Any) -> Any:
        return self._option | other

    def __reduce__(self) -> tuple[Any, ...]:
        return Option, (self._option,)
