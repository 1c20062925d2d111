"""What the user passes to `refine` again: functions that no file holds, and the background."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bayeshap._core.nested import find, rebuilt
from bayeshap._core.query import UserFunction
from bayeshap._models.model import Model
from bayeshap._run.own_gradient import own_gradient
from bayeshap._run.record import Record
from bayeshap._tables.base import Table, same_background
from bayeshap._tables.compact import unmasked


def handed_back(
    record: Record, model: Any, functions: Mapping[str, Any], background: Any
) -> Record:
    """The record with the user's functions, and with the category names of `background`."""
    if functions["gradient"] is True:
        functions = {**functions, "gradient": own_gradient(Model(model, record.outputs))}
    record = with_functions(record, functions)
    if background is not None:
        unmask = partial(unmasked, background=background)
        record = replace(record, problem=rebuilt(record.problem, unmask))
        _require_same_background(record, background)
    return record


def with_functions(record: Record, given: Mapping[str, Callable[..., Any] | None]) -> Record:
    """The record with the user's functions in their places. Raises if one is still missing."""
    functions = {option: function for option, function in given.items() if function is not None}
    held = {own.option for own in find((record.problem, record.settings), UserFunction)}
    for option, function in functions.items():
        if option not in held:
            raise ValueError(
                f"This result was not made with a {option} function of your own, and refine "
                f"can't change what is explained. Leave out {option}=."
            )
        if not callable(function):
            raise TypeError(f"{option} must be the function that this result was made with.")

    def swap(part: Any) -> Any:
        if isinstance(part, UserFunction) and part.option in functions:
            return UserFunction(part.option, functions[part.option])
        return part

    if functions:
        problem, settings = rebuilt((record.problem, record.settings), swap)
        record = replace(record, problem=problem, settings=settings)
    if "loss" in functions:
        _require_same_loss(record)
    if set(record.answers.reasons) != {"exact"}:
        for own in find((record.problem, record.settings), UserFunction):
            own.require()
    return record


def _require_same_loss(record: Record) -> None:
    """The loss of the stored predictions is known, so this asks the model nothing."""
    for index, run in enumerate(record.runs[:16]):
        game = record.game(index)
        now, before = np.array(game.ends), np.array([run.base, run.prediction])
        known = slice(1 if game.noisy else 2)  # a noisy game's prediction is an estimate
        if np.abs(now - before)[known].max() > 1e-5 * np.abs(before).max():
            raise ValueError(
                "This is not the loss that the result was made with: it gives other values for "
                "the same predictions. Pass the same function, or explain afresh with this one."
            )


def _require_same_background(record: Record, background: Any) -> None:
    table = next(find(record.problem, Table), None)  # type: ignore[type-abstract]
    if table is None:
        raise ValueError("This result was made without a background. Leave out background=.")
    if not same_background(table, background):
        raise ValueError(
            "This is not the background that the result was made with. The result keeps its own, "
            "so leave out background=, or explain afresh against this one."
        )
