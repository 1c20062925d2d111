"""Inputs that can be read, but are probably not what the user meant."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from datetime import date
from numbers import Number
from typing import Any, NoReturn

import numpy as np

from bayeshap._core.checks import warn
from bayeshap._tables.names import first_step
from bayeshap._tables.numeric import NUMERIC
from bayeshap._tables.tensors import is_tensor

_NUMBER = re.compile(r"\s*[-+]?[\d.,]+\s*")
_USE_TEXT = "To explain the words of a document, use explain_text(model, text)."


def require_no_documents(rows: Any, background: Any, estimator: Any) -> None:
    """A flat list of strings would be read as one row, with a column for each document."""
    first = first_step(estimator)
    first = getattr(first, "transformer_list", [(None, first)])[0][1]  # a FeatureUnion
    # scikit-learn's vectorizers, and Hugging Face's pipelines
    if hasattr(first, "build_analyzer") or (hasattr(first, "tokenizer") and hasattr(first, "task")):
        numbers = is_tensor(rows) or getattr(getattr(rows, "dtype", None), "kind", "O") in NUMERIC
        if not numbers and any(isinstance(cell, str) for cell in np.asarray(rows, object).flat[:1]):
            raise TypeError(f"This model takes documents, and explain takes tables. {_USE_TEXT}")
        return
    ours, theirs = _strings(rows), _strings(background)
    if not ours or not theirs:
        return
    named = hasattr(rows, "keys") and isinstance(rows.keys()[0], str)
    prose = not named and 2 * sum(len(text.split()) > 1 for text in ours) > len(ours)
    # They are a column if X is also the background, or is a Series with a column's name.
    column = ours == theirs or isinstance(getattr(rows, "name", None), str)
    if len(ours) != len(theirs) or isinstance(rows, str) or (prose and column):
        raise TypeError(f"X and background hold documents, and explain takes tables. {_USE_TEXT}")
    if prose:
        warn(f"X is a flat list of strings, and is read as one row of a table. {_USE_TEXT}")


def _strings(table: Any) -> list[str] | None:
    if isinstance(table, str):
        return [table]
    flat = isinstance(table, list | tuple) or len(getattr(table, "shape", ())) == 1
    if flat and not hasattr(table, "nnz") and all(isinstance(cell, str) for cell in table):
        return list(table)
    return None


def require_one_table(name: str, parts: Sequence[Any], keys: Sequence[Any] = ()) -> None:
    """A list of arrays with two or more dimensions holds a model's several inputs."""
    shapes = [tuple(getattr(part, "shape", ())) for part in parts[:32]]
    if all(shapes) and max(map(len, shapes), default=0) >= 2:
        _refuse_several(name, shapes, keys)


def require_no_listed_columns(rows: Any, background: Any) -> None:
    """Two lists of as many 1-D arrays, of different lengths, hold inputs such as user and item."""
    if not (isinstance(rows, list | tuple) and isinstance(background, list | tuple)):
        return
    ours, theirs = (
        [getattr(part, "shape", ()) for part in side[:32]] for side in (rows, background)
    )
    flat = all(len(shape) == 1 for shape in (*ours, *theirs))
    if flat and len(rows) == len(background) > 1 and ours[0] != theirs[0]:
        _refuse_several("X", list(map(tuple, ours)))


def _refuse_several(name: str, shapes: list[tuple[int, ...]], keys: Sequence[Any] = ()) -> NoReturn:
    stops = np.cumsum([math.prod(shape[1:]) for shape in shapes]).tolist()
    pieces = [
        f"x[:, {start}:{stop}]" + f".reshape({(-1, *shape[1:])})" * (len(shape) != 2)
        for start, stop, shape in zip([0, *stops], stops, shapes, strict=False)
    ]
    if keys:
        pieces = [f"{key!r}: {piece}" for key, piece in zip(keys, pieces, strict=False)]
    split = ("{%s}" if keys else "[%s]") % ", ".join(pieces[:4] + ["..."] * (len(pieces) > 4))
    raise TypeError(
        f"{name} holds several inputs, of shapes {', '.join(map(str, shapes[:4]))}. Join them side "
        f"by side, as np.hstack([np.reshape(a, (len(a), -1)) for a in {name}"
        f"{'.values()' * bool(keys)}]) does, and split each batch in the model: lambda x: "
        f"model({split}). If they are rows instead, stack them and pass axis=."
    )


def check_new_cells(
    label: Any, known: list[Any], new: list[Any], rows: list[Any], typed: bool
) -> None:
    """A column's distinct cells: in the background, in the rows alone, and in the rows.

    `typed` is whether a column has a dtype of its own, as in a frame. In an array of objects, a
    word among numbers may be meant.
    """
    theirs, ours = _kinds(known), _kinds(rows)
    if len(theirs) == len(ours) == 1 and theirs | ours == {"text", "time"} and typed:
        raise ValueError(_mixed(label, known, rows, "times"))
    if len(theirs) == len(ours) == 1 and theirs | ours == {"text", "number"}:
        if typed or any(isinstance(c, str) and _NUMBER.fullmatch(c) for c in (*known, *rows)):
            raise ValueError(_mixed(label, known, rows))
        warn(_mixed(label, known, rows))
    elif len(theirs) == 1 and (twins := _spelt_alike(new, known, theirs)):
        raise ValueError(_mixed(label, known, twins))
    elif len(ours) == 1 and (twins := _spelt_alike(known, new, ours)):
        raise ValueError(_mixed(label, twins, rows))
    plain = {_plain(cell): cell for cell in sorted(set(_texts(new)) - set(_texts(known)))}
    for cell in _texts(known) if plain else ():
        if _plain(cell) in plain:
            warn(
                f"The column {label!r} holds {plain[_plain(cell)]!r} in X, and the background has "
                f"only {cell!r}, which differs by case or spaces. The model gets them as two "
                f"categories. If they are one, spell them alike."
            )
            return


def _spelt_alike(cells: list[Any], others: list[Any], kind: set[str]) -> list[Any]:
    """Such as 22, where the others, which are of that one kind, have "22"."""
    spelt = set(map(str, others))
    return [
        cell for cell in cells if str(cell) in spelt and _kinds([cell]) - kind - {"time", "other"}
    ]


def _kinds(cells: list[Any]) -> set[str]:
    """Of the cells that are not missing."""
    kinds = set()
    for cell in cells:
        if isinstance(cell, str):
            kinds.add("text")
        elif isinstance(cell, Number | np.bool_):
            kinds |= {"number"} if cell == cell else set()
        elif isinstance(cell, date):
            kinds |= {"time"} if cell == cell else set()
        elif cell is not None:
            kinds.add("other")
    return kinds


def _mixed(label: Any, background: list[Any], rows: list[Any], other: str = "numbers") -> str:
    theirs, ours = (next(cell for cell in side if _kinds([cell])) for side in (background, rows))
    return (
        f"The column {label!r} holds text in one table and {other} in the other: {ours!r} in X, "
        f"and {theirs!r} in background. Give it the same dtype in both, the one that the model "
        f"was fitted on."
    )


def _texts(cells: list[Any]) -> list[str]:
    return [str(cell) for cell in cells if isinstance(cell, str)]


def _plain(text: str) -> str:
    return "".join(text.split()).casefold()
