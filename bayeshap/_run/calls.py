"""One call of the model on a batch, here or on a worker."""

from __future__ import annotations

from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bayeshap._core.types import Floats, Ints
from bayeshap._models.answers import kept_by
from bayeshap._models.each import Each, stacked
from bayeshap._models.model import Model, Outputs

Arrival = tuple[Ints, Floats]  # some rows of a batch, ascending, and their answers


def arrivals(model: Model, inputs: Any, size: int) -> Generator[Arrival, None, None]:
    """The answers as they come. Bad ones come last, so that refusing them loses no other."""
    if not isinstance(model.given, Each):
        try:
            values = model(inputs, size)
        except ValueError as error:
            if model.ensemble is None:  # one member's answers are not the mean's
                yield from kept_by(error)
            raise
        yield np.arange(size), values
        return
    not_finite, unreadable = [], []
    with closing(model.given.stream(inputs)) as answers:
        for row, answer in answers:
            try:
                values = model.read(stacked([answer]), 1)
            except ValueError as error:
                unreadable.append(error)
                continue
            if np.isfinite(values).all():
                yield np.array([row]), values
            else:
                not_finite.append((np.array([row]), values))
    yield from not_finite
    if unreadable:
        raise unreadable[0]


@dataclass
class ModelCall:
    """A worker's job, which brings home what its copy of the model has learnt."""

    number: int
    inputs: Any
    size: int
    arrived: list[Arrival] = field(default_factory=list)
    outputs: Outputs = field(default_factory=Outputs)
    clipped: bool = False

    def __call__(self, payload: tuple[Model]) -> None:
        (model,), inputs, self.inputs = payload, self.inputs, None  # they need not travel back
        try:
            for arrival in arrivals(model, inputs, self.size):
                self.arrived.append(arrival)
        finally:
            self.outputs, self.clipped = model.outputs, model.clipped
