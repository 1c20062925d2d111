"""The result for parts of a language model's answer, from the evaluations already paid for.

A part's values are the sums of its tokens' values, but the tokens' errors are correlated. So the
part's own log-probabilities are fitted, and no posteriors are added up.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bayeshap._core.evidence import Pairs
from bayeshap._core.types import Bools, Floats
from bayeshap._estimators.coalitions.sparse.sampler import opened
from bayeshap._estimators.noisy.evidence import Repeated
from bayeshap._estimators.settings import Settings
from bayeshap._games.generation import GenerationProblem, find_part
from bayeshap._games.text import Span, words
from bayeshap._run.record import Record
from bayeshap._run.task import Task
from bayeshap._run.threads import one_thread

MOST_COLUMNS = 32  # of `by_word`; each costs a fit


def of_part(record: Record, part: Any) -> Record:
    problem, settings = _generation(record, "span"), record.settings
    if settings.noisy and settings.order == 2:
        raise ValueError("span can't fit a noisy model's interactions. Explain with order=1.")
    if settings.method not in ("bayes", "exact"):  # these keep no single evaluations to fit
        record = record.under(replace(settings, method="bayes", antithetic=True))
    return _fitted(record, [find_part(problem.answer.text, part)])


def by_word(record: Record) -> tuple[Record, list[str]]:
    """A record with an output for each word of the explained answer, and those words.

    Words that share a token are joined, and so are neighbours in a long answer.
    """
    problem, generation = _generation(record, "plot.sources"), record.description.generation
    assert generation is not None
    part, settings = generation.part, record.settings
    found = words(part) or [run.span() for run in re.finditer(r"\S+", part)]
    spans = np.array(found) + generation.start
    tokens = problem.of_spans(spans.tolist(), record.shared.shape[1]).explained
    assert tokens is not None
    firsts = np.flatnonzero(np.append(True, tokens[1:, 0] >= tokens[:-1, 1]))
    firsts = firsts[:: -(-len(firsts) // MOST_COLUMNS)]
    lasts = np.append(firsts[1:], len(spans)) - 1
    joined = list(zip(spans[firsts, 0].tolist(), spans[lasts, 1].tolist(), strict=True))
    plain = Settings(settings.budget, seed=settings.seed, noisy=settings.noisy)
    fitted = _fitted(replace(record, settings=plain), joined)
    return fitted, [generation.answer[start:stop] for start, stop in joined]


def _generation(record: Record, action: str) -> GenerationProblem:
    if record.description.generation is None:
        raise TypeError(f"{action} needs a result of explain_generation.")
    record.require_evidence(action)
    if not record.runs or record.runs[0].fit is None:
        raise ValueError("This run ended before its first round. Go on with refine(model).")
    assert isinstance(record.problem, GenerationProblem)
    return record.problem


def _fitted(record: Record, spans: Sequence[Span]) -> Record:
    assert isinstance(record.problem, GenerationProblem)
    problem, (old,) = record.problem.of_spans(spans, record.shared.shape[1]), record.runs
    if (paid := old.evaluations) is None:
        raise ValueError("This result has too many evaluations to keep them by token.")
    record = replace(record, problem=problem)
    task, noisy = Task.of(record, 0, old), record.settings.noisy
    evidence = _evidence(paid.coalitions(old.n_features), problem.values(paid.values), noisy)
    if isinstance(old.evidence, Pairs) and old.evidence.unpaired is not None:
        evidence = opened(evidence)
    run = task.begin(old.initial, old.upfront).but(
        estimator="noisy" if noisy else "pairs",
        evaluations=paid,
        checks=old.checks,
        jitter=old.jitter,
        renewed=old.renewed,
    )
    with one_thread:
        run = task.fitted(run, evidence, old.spent)
        cut_short = old.reason in ("interrupted", "time")
        run = run.ended(task.verdict(run) or (old.reason if cut_short else "budget"))
    return replace(record, runs=(run,))


def _evidence(coalitions: Bools, values: Floats, noisy: bool) -> Pairs:
    """The log starts with the empty and the full coalition. Repeats count only where noisy."""
    lines: dict[bytes, list[int]] = {}
    for line, coalition in enumerate(coalitions):
        lines.setdefault(bytes(coalition), []).append(line)
    pairs = []  # the lines of each member, and of its complement
    for line in (1, *range(2, len(coalitions))):
        inside, outside = bytes(coalitions[line]), bytes(~coalitions[line])
        if inside in lines and outside in lines:
            pairs.append(list(zip(lines.pop(inside), lines.pop(outside), strict=False)))
    first = np.array([both[0] for both in pairs[1:]], int).reshape(-1, 2)
    evidence = Pairs.none(coalitions.shape[1], values[0], values[1])
    evidence = evidence.extended(coalitions[first[:, 0]], *values[first.T])
    evidence = evidence.including(coalitions, values)  # those without a complement
    if not noisy:
        return evidence
    again = np.array([(n, *later) for n, both in enumerate(pairs) for later in both[1:]], int)
    again = again.reshape(-1, 3)
    return Repeated.of(evidence).with_repeats(again[:, 0], values[again[:, 1:]])
