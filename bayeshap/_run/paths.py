"""Where the choice of estimator sees the model.

A model on a table takes the first of these paths that is open to it:

1. Exact, from its leaves or coefficients, where the explained output is a sum of them.
2. Sampled, with our own evaluation of those in place of the model.
3. Sampled, with a Pipeline's steps applied once, so that only its final estimator is called.
4. Sampled, with the model as a black box.

The sampled paths all go through the one loop. The second and the third run it on a backend.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from bayeshap._backends.additive import Unreadable
from bayeshap._backends.compiled import CompiledModel
from bayeshap._backends.read import Read, read, read_steps
from bayeshap._core.exact import ExactAnswers
from bayeshap._core.pair_answers import ExactWithPairs
from bayeshap._estimators.interactions.choose import check_order
from bayeshap._estimators.permutations.margin import control_variate
from bayeshap._estimators.settings import Execution, Settings
from bayeshap._games.base import Problem
from bayeshap._models.model import Model
from bayeshap._run.cautions import give_warnings
from bayeshap._run.checkpoint import open_journal
from bayeshap._run.digest import digest
from bayeshap._run.driver import Salvage, advance, solve
from bayeshap._run.exact import sampling_option, solve_exactly, why_sampled
from bayeshap._run.journal.database import Entry
from bayeshap._run.journal.input_digests import input_digests
from bayeshap._run.journal.recall import Answered
from bayeshap._run.plan import check_execution
from bayeshap._run.record import Record

FEW_EVALUATIONS = 2**13
CLAIM = (-2, 0)  # a place in a checkpoint that no round has


@dataclass(frozen=True)
class Path:
    """What the loop is handed for a problem."""

    given: Problem
    problem: Problem
    model: Model
    execution: Execution
    text: str = ""  # for the summary

    def restored(self, record: Record) -> Record:
        return replace(record, problem=self.given, path=self.text)

    def restoring(self, salvage: Salvage | None) -> Salvage:
        return lambda error, record: salvage(error, self.restored(record)) if salvage else None


def solve_by_path(
    problem: Problem,
    model: Model,
    settings: Settings,
    execution: Execution,
    salvage: Salvage | None = None,
    *,
    sampled: bool = False,
) -> Record:
    """As `solve`, on the quickest path; with `sampled`, on the quickest that takes the loop."""
    check_execution(execution)
    check_order(problem, settings)
    if settings.until is not None:
        settings.until._check(problem.feature_names)
    seen = see(problem, model, settings, execution)
    if isinstance(seen, Read) and not sampled and why_sampled(problem, seen, settings) is None:
        if not _enumerates_the_model(seen, settings):
            aside = _claim_checkpoint(problem, model, [settings], execution, seen)
            record = solve_exactly(seen, model, settings, execution)
            return _warned(replace(record, path=record.path + aside))
        seen = "enumeration is quick here, and keeps its float32 rounding"
    path = _sampled_path(problem, model, [settings], execution, seen)
    record = solve(path.problem, path.model, settings, path.execution, path.restoring(salvage))
    return path.restored(record)


def advance_by_path(record: Record, model: Model, execution: Execution, salvage: Salvage) -> Record:
    """As `advance`, on the quickest path that takes the loop."""
    seen = see(record.problem, model, record.settings, execution)
    calls = [call.settings for call in record.earlier] + [record.settings]
    path = _sampled_path(record.problem, model, calls, execution, seen)
    record = replace(record, problem=path.problem)
    return path.restored(advance(record, path.model, path.execution, path.restoring(salvage)))


def finish_exactly(record: Record, model: Model, execution: Execution) -> Record:
    """Fill in the rows that a time limit left out of an exact answer."""
    found = record.found
    assert isinstance(found, ExactAnswers)
    if found.certain:
        return record
    late = record.take(np.flatnonzero(found.late))
    seen = see(late.problem, model, record.settings, execution)
    if not isinstance(seen, Read) or not seen.is_sum:
        raise ValueError("The rows left need the fitted estimator that was explained. Pass it.")
    more = solve_exactly(seen, model, record.settings, execution).answers
    if not np.allclose(more.prediction, late.answers.prediction, rtol=1e-9, atol=0):
        raise ValueError("This is not the model that was explained: its predictions differ.")
    values, bases = found.mean, found.base
    values[found.late], bases[found.late] = more.mean, more.base
    if isinstance(found, ExactWithPairs) and isinstance(more, ExactWithPairs):
        index = found.index.copy()
        index[found.late] = more.index
        found = replace(found, index=index)
    return _warned(replace(record, found=replace(found, values=values, bases=bases)))


def _warned(record: Record) -> Record:
    if not record.answers.certain:
        give_warnings(record)
    return record


def see(problem: Problem, model: Model, settings: Settings, execution: Execution) -> Read | str:
    """A checked reading of the model, or else the reason that there is none."""
    if (predictions := problem.on_table) is None:
        return "its inputs are not rows of a table"
    if settings.noisy:
        return "noisy=True"
    batch_size = execution.batch_size or problem.batch_size
    try:
        return read(predictions, model, settings.budget, batch_size, _cache(execution))
    except Unreadable as reason:
        return str(reason)


def _sampled_path(
    problem: Problem, model: Model, calls: list[Settings], execution: Execution, seen: Read | str
) -> Path:
    """`calls` ends with this call's settings."""
    predictions, settings = problem.on_table, calls[-1]
    if predictions is None:
        return Path(problem, problem, model, execution)
    why = seen
    execution = replace(execution, wasted=0 if isinstance(seen, Read) else model.checked)
    if isinstance(seen, Read):
        why = why_sampled(problem, seen, settings) or "the call began as a sampled one"
        if isinstance(seen.rows.cells, np.ndarray):
            local = problem is predictions and sampling_option(settings) is None
            local &= settings.method == "bayes"
            compiled = CompiledModel(seen, model, local)
            if local and not seen.is_sum:
                compiled.control = control_variate(seen, partial(compiled.outputs, counts=False))
            title = seen.reading.additive.title
            text = f"Sampled on bayeshap's own evaluation of the model's {title}, because {why}."
            text += _claim_checkpoint(problem, model, calls, execution, seen)
            # An explainer's predictions of the background are the model's, which round otherwise.
            alone = replace(execution, prepared=None, checkpoint=None)
            return Path(problem, problem.on(compiled), compiled.model, alone, text)
    if model.steps and not settings.noisy:
        try:
            backend = read_steps(predictions, model, _cache(execution))
        except Unreadable as reason:
            why = str(reason)
        else:
            text = f"The steps ran once, and the final estimator as a black box, because {why}."
            return Path(problem, problem.on(backend), backend.model, execution, text)
    return Path(problem, problem, model, execution, f"The model ran as a black box, because {why}.")


def _claim_checkpoint(
    problem: Problem, model: Model, calls: list[Settings], execution: Execution, seen: Read
) -> str:
    """Our own evaluations take a tenth of the time that storing them would. So the file only
    keeps the call's identity, by which it refuses other calls. Returns a sentence on that."""
    if execution.checkpoint is None:
        return ""
    journal = open_journal(execution.checkpoint, problem, model.outputs, calls)
    ends = digest(seen.rows.margins, seen.reading.background.margins)
    journal.bind("margins", [ends], "another model")
    if CLAIM[0] not in journal.games():  # a file with no answers is anyone's
        first = seen.rows.margins[:1]
        journal.note([Entry(CLAIM, 0, 0, True, Answered(input_digests(first), first))], False)
    return " The checkpoint keeps no evaluations, which are quicker to repeat."


def _enumerates_the_model(seen: Read, settings: Settings) -> bool:
    table, players = seen.problem.table, len(seen.problem.feature_names)
    cost = table.n_rows * table.n_background * 2**players
    affordable = cost <= min(FEW_EVALUATIONS, settings.budget or FEW_EVALUATIONS)
    return settings.method == "exact" and seen.reading.additive.in_float32 and affordable


def _cache(execution: Execution) -> dict[Any, Any]:
    return {} if execution.prepared is None else execution.prepared.cache
