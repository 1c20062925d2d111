"""The exact path: every row's values at once, from the model's leaves or coefficients."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayeshap._backends.additive import Cells
from bayeshap._backends.read import Read
from bayeshap._core.answers import ExactAnswers
from bayeshap._core.nested import field_values
from bayeshap._core.pair_answers import ExactWithPairs
from bayeshap._core.types import Floats
from bayeshap._estimators.settings import Execution, Settings
from bayeshap._games.base import Problem
from bayeshap._models.model import Model
from bayeshap._run.digest import ENOUGH
from bayeshap._run.record import Record
from bayeshap._run.workers import count_workers

Report = Callable[[float], None]  # told the share of the work that is done
Compute = Callable[[Cells, int, Report], Floats]  # (rows, workers, report)
FIRST_ROWS = 64  # under a time limit; their time sets the size of the next part
# What would make an output a sum, for each of the model's own links.
REMEDIES = {"identity": "without a link", "logit": "with link='logit'", "log": "with link='log'"}


def sampling_option(settings: Settings) -> str | None:
    """An option that describes how to sample, and so asks for sampling."""
    if settings.method not in ("bayes", "exact"):
        return f"method={settings.method!r}"
    if settings.sampler != "active":
        return f"sampler={settings.sampler!r}"
    return None if settings.engine is None else "an engine"


def why_sampled(problem: Problem, seen: Read, settings: Settings) -> str | None:
    """None where the exact path is open."""
    if problem is not seen.problem:
        return "the exact path explains predictions, and not losses or gaps"
    if option := sampling_option(settings):
        return f"{option} was given"
    if seen.problem.path_dependent:  # `see` has refused whatever is not exact
        return None
    if not seen.reading.link.name:
        return "this output is not a sum, but a function of sums"
    if not seen.is_sum:
        remedy = REMEDIES.get(seen.reading.link.name, "with link='margin'")
        return f"this output is not a sum ({remedy} it is, and exact)"
    if not seen.has_exact:
        return "some of them have no exact values"
    if settings.method == "bayes" and not seen.marginal().affordable:
        return "they are so deep that method='exact' takes longer"
    if settings.order == 2 and not seen.marginal().has_index:
        return "their paths are too long for exact interactions"
    return None


def solve_exactly(
    seen: Read, model: Model, settings: Settings, execution: Execution, report: Report
) -> Record:
    problem, reading = seen.problem, seen.reading
    predictions = seen.rows.margins @ seen.matrix
    marginal, cells, index = seen.marginal(), seen.rows.cells, None
    if settings.order == 2:  # the pairs take far longer, so they decide which rows are reached
        index = _in_time(marginal.index, cells, execution, report)
        rest = replace(execution, seconds=None)
        values = _in_time(marginal.values, cells[: len(index)], rest, lambda share: None)
        index = problem.pick(_of_outputs(index, seen))
    else:
        values = _in_time(marginal.values, cells, execution, report)
    values = _of_outputs(values, seen)
    # What the background gives is the same in each of an explainer's calls.
    key = ("base", seen.matrix.shape, seen.matrix.tobytes())
    shared, base, known = reading.cache.get(key) or (*_base(seen), "")
    if problem.players.has_fixed:  # each row has its own background
        shared, bases = shared[:0], predictions - values.sum(axis=1)
    else:
        bases = np.tile(base, (len(values), 1))
    values, bases, predictions = map(problem.pick, (values, bases, predictions))
    cost = reading.cost + len(model.predicted)
    found = ExactAnswers(values, bases, predictions, cost, reading.additive.estimator)
    if index is not None:
        found = ExactWithPairs(**field_values(found), index=index)
    record = Record(problem, settings, model.outputs, shared, (), found=found, model_digest=known)
    if len(shared) >= ENOUGH:  # or else the digest covers the rows too
        reading.cache[key] = shared, base, record.model_digest
    return record


def _base(seen: Read) -> tuple[Floats, Floats]:
    """The background's predictions, and their mean. With no background, both are the base value."""
    if seen.problem.path_dependent:
        base = seen.marginal().base @ seen.matrix[seen.margins]
        return base[None], base
    shared = seen.reading.background.margins @ seen.matrix
    return shared, shared[0] + seen.weights @ (shared - shared[0])  # exact if all are equal


def _in_time(compute: Compute, cells: Cells, execution: Execution, report: Report) -> Floats:
    """What `compute` gives for the rows, less the last ones if `seconds` runs out."""
    n, workers = cells.shape[0], count_workers(execution.n_jobs)
    if execution.seconds is None:
        return compute(cells, workers, report)
    parts, done, size = [], 0, FIRST_ROWS
    while done < n and size > 0:
        began = time.time()
        parts.append(compute(cells[done : done + size], workers, lambda share: None))
        done, now = done + size, time.time()
        report(min(done / n, 1))
        left = execution.started + execution.seconds - now
        size = int(size * min(left / max(now - began, 1e-6), 4))
    return np.concatenate(parts)


def _of_outputs(found: Floats, seen: Read) -> Floats:
    """From margins to the explained outputs, with NaN for the rows that were not reached."""
    whole = np.full((len(seen.rows.margins), found.shape[1], seen.matrix.shape[1]), np.nan)
    np.matmul(found, seen.matrix[seen.margins], out=whole[: len(found)])
    whole += 0.0  # which turns -0.0 into 0.0
    return whole
