"""What `save(path, evidence=False)` stores in place of a record and of its parts."""

from __future__ import annotations

from dataclasses import fields, replace
from typing import TypeVar

import numpy as np

from bayeshap._core.answer import Answer, Diagnostics
from bayeshap._core.answers import Listed
from bayeshap._core.run import Run
from bayeshap._games.local import DerivedProblem, TableProblem
from bayeshap._games.loss import GlobalProblem
from bayeshap._run.held_out import MOST_CHECKED, held_out_counts
from bayeshap._run.identity import background_of
from bayeshap._run.members import member_record, pooled_of
from bayeshap._run.record import Record
from bayeshap._tables.compact import without_background

P = TypeVar("P", bound=DerivedProblem)

_NONE = np.empty(0, int)


def reported(record: Record, most: int = MOST_CHECKED) -> Record:
    """The record's answers, with what `diagnose` reads from the evaluations worked out first."""
    record = replace(record, background=background_of(record))
    if (pooled := pooled_of(record)) is not None and record.has_evidence:
        members = (member_record(record, m) for m in range(len(pooled.members)))
        kept = tuple(reported(own, 0 if m else most).answers for m, own in enumerate(members))
        record = replace(record, found=replace(pooled, members=kept, shared=()))
    if record.found is not None:
        return replace(record, runs=(), has_evidence=False)
    answers, checked = [], 0
    for index, run in enumerate(record.runs):
        counts = held_out_counts(record, index) if checked < most else None
        checked += counts is not None
        cautions = run.fit.cautions if run.fit else ()
        own = tuple(text for text in cautions if text in record.game(index).possible_cautions)
        answers.append(replace(answer_of(run), diagnostics=Diagnostics(counts, own)))
    return replace(record, runs=(), found=Listed(tuple(answers)), has_evidence=False)


def answer_of(run: Run) -> Answer:
    return Answer(**{field.name: getattr(run, field.name) for field in fields(Answer)})


def no_background(problem: TableProblem) -> TableProblem:
    return replace(problem, table=without_background(problem.table))


def no_rows(problem: P) -> P:
    """For a mean over data rows, which shows none of them."""
    return replace(problem, predictions=problem.predictions.take(_NONE))


def no_labelled_rows(problem: GlobalProblem) -> GlobalProblem:
    return replace(no_rows(problem), loss=problem.loss.take(_NONE))
