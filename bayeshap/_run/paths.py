"""Which path a member takes: exact, or one of three sampled ones.

A model on a table takes the first of these paths that is open to it:

1. Exact, from its leaves or coefficients, where the explained output is a sum of them.
2. Sampled, with our own evaluation of those in place of the model.
3. Sampled, with a Pipeline's steps applied once, so that only its final estimator is called.
4. Sampled, with the model as a black box.

The sampled paths all go through the one loop. The second and the third run it on a backend.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from bayeshap._backends.additive import Unreadable
from bayeshap._backends.compiled import CompiledModel
from bayeshap._backends.read import Read, needs_background, read, read_steps, read_trees
from bayeshap._core.path import Kind, ModelPath
from bayeshap._estimators.permutations.margin import control_variate
from bayeshap._estimators.settings import Execution, Settings
from bayeshap._games.base import Problem
from bayeshap._models.model import Model
from bayeshap._run.exact import sampling_option, why_sampled

SCALES = {"margin": "raw score", "logit": "log odds", "log": "logarithm"}
FEW_EVALUATIONS = 2**13
Quickest = Literal["exact", "sampled", "black box"]  # the best path that a call may take


@dataclass(frozen=True)
class Path:
    """How a member gets its answers."""

    problem: Problem  # on its backend, if it has one
    model: Model
    taken: ModelPath | None = None  # what the result says of it
    read: Read | None = None  # set where the answers come from the reading, and not from the model
    exact: bool = False
    wasted: int = 0  # inputs that were spent on a reading that was refused


def choose_path(
    problem: Problem, model: Model, settings: Settings, execution: Execution, quickest: Quickest
) -> Path:
    if quickest == "black box" or problem.on_table is None:
        return Path(problem, model)
    seen = see(problem, model, settings, execution)
    if isinstance(seen, Read) and quickest == "exact" and not why_sampled(problem, seen, settings):
        if seen.problem.path_dependent or not _enumerates_the_model(seen, settings):
            return Path(problem, model, _on_reading("exact", seen, model), seen, exact=True)
        seen = "enumeration is quick here, and keeps its float32 rounding"
    return _sampled_path(problem, model, settings, execution, seen)


def see(problem: Problem, model: Model, settings: Settings, execution: Execution) -> Read | str:
    """A checked reading of the model, or else the reason that there is none."""
    if (predictions := problem.on_table) is None:
        return "its inputs are not rows of a table"
    batch_size = execution.batch_size or problem.batch_size
    if predictions.path_dependent:
        if option := "noisy=True" if settings.noisy else sampling_option(settings):
            raise needs_background(f"{option} asks for sampling")
        seen = read_trees(predictions, model, settings.budget, batch_size, execution.prepared)
        if settings.order == 2 and not seen.marginal().has_index:
            raise needs_background("its library's own contributions have no interactions")
        return seen
    if settings.noisy:
        return "noisy=True"
    try:
        return read(predictions, model, settings.budget, batch_size, execution.prepared)
    except Unreadable as reason:
        return str(reason)


def _sampled_path(
    problem: Problem, model: Model, settings: Settings, execution: Execution, seen: Read | str
) -> Path:
    predictions = problem.on_table
    assert predictions is not None
    why, wasted = ("", 0) if isinstance(seen, Read) else (seen, model.checked)
    if isinstance(seen, Read):
        why = why_sampled(problem, seen, settings) or "the call began as a sampled one"
        if isinstance(seen.rows.cells, np.ndarray):
            local = problem is predictions and sampling_option(settings) is None
            local &= settings.method == "bayes"
            compiled = CompiledModel(seen, model, local)
            if local and not seen.has_exact:
                compiled.control = control_variate(seen, partial(compiled.outputs, counts=False))
            return Path(
                problem.on(compiled),
                compiled.model,
                _on_reading("compiled", seen, model, why),
                seen,
            )
    if model.steps and not settings.noisy:
        try:
            backend = read_steps(predictions, model, execution.prepared)
        except Unreadable as reason:
            why = str(reason)
        else:
            return Path(problem.on(backend), backend.model, ModelPath("steps", why), wasted=wasted)
    return Path(problem, model, ModelPath("black box", why), wasted=wasted)


def _on_reading(kind: Kind, seen: Read, model: Model, why: str = "") -> ModelPath:
    path = ModelPath(kind, why, seen.reading.additive.n_trees, seen.reading.additive.has_terms)
    if not seen.problem.path_dependent:
        return path
    name = SCALES.get(model.outputs.link or "", "prediction")
    name += ", the mean path length" * (model.kind == "outlier_detector")
    whose = f"{library}'s own " if (library := seen.marginal().library) else ""
    return path.noting(
        f"These are {whose}path-dependent values of its {name}: with no background, each "
        f"branch is weighted by its training rows."
    )


def _enumerates_the_model(seen: Read, settings: Settings) -> bool:
    """Whether `method="exact"` should call a float32 model, whose rounding our sums don't have."""
    table, players = seen.problem.table, len(seen.problem.feature_names)
    cost = table.n_rows * table.n_background * 2**players
    affordable = cost <= min(FEW_EVALUATIONS, settings.budget or FEW_EVALUATIONS)
    return settings.method == "exact" and seen.reading.additive.in_float32 and affordable
