"""The loop turned inside out: its rounds wait for a caller who evaluates them.

Evaluations that no round asked for join the evidence too. Where the estimator takes only
complementary pairs, rounds ask for the complements that are missing.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from bayeshap._core.answers import Listed
from bayeshap._core.evidence import Pairs
from bayeshap._core.query import Query, Step
from bayeshap._core.run import Evaluations, Run
from bayeshap._core.types import Bools, Floats
from bayeshap._estimators.base import Estimator
from bayeshap._estimators.coalitions.estimator import CoalitionEstimator
from bayeshap._estimators.coalitions.regression import has_regression
from bayeshap._estimators.coalitions.sparse.sampler import most_singles, opened
from bayeshap._estimators.noisy.estimator import FIRST_REPEATS, NoisyEstimator
from bayeshap._estimators.noisy.evidence import Repeated
from bayeshap._estimators.settings import Settings
from bayeshap._games.plain import PlainProblem
from bayeshap._models.model import Outputs
from bayeshap._run.plan import blank_record
from bayeshap._run.record import Record
from bayeshap._run.study.told import Told
from bayeshap._run.task import Proposal, Task
from bayeshap._stopping.importance import Importance


@dataclass(frozen=True)
class OpenRound:
    wanted: Bools  # (m, d) every coalition that it needs, told of already or not
    proposal: Proposal | None  # the estimator's part
    most: int  # the evaluations which that part was allowed
    rounds: int | None  # the limit on the run's rounds that it was planned under


@dataclass(frozen=True)
class Progress:
    """A study's state. The rest follows from the first four fields, by `replayed`."""

    problem: PlainProblem
    settings: Settings
    told: Told
    openings: tuple[int, ...] = ()  # how many evaluations had been told as each round was planned
    run: Run | None = None  # from when the empty and the full coalition have their values
    round: OpenRound | None = None
    trips: int = 0  # the rounds that had to ask for something
    sampled: bool = False  # whether the estimator has chosen any of the evidence

    @classmethod
    def start(cls, problem: PlainProblem, settings: Settings) -> Self:
        none = np.empty((0, len(problem.names)), bool)
        return cls(problem, settings, Told(none, np.empty((0, 1)), settings.noisy))

    def replayed(self, coalitions: Bools, values: Floats, openings: tuple[int, ...]) -> Self:
        """Should a later release plan other rounds, their answers still join as unasked ones."""
        state = self
        for stop in openings:
            start = len(state.told)
            state = state.tell(coalitions[start:stop], values[start:stop])._next()
        return state.tell(coalitions[len(state.told) :], values[len(state.told) :])

    def tell(self, coalitions: Bools, values: Floats) -> Self:
        return replace(self, told=self.told.extended(coalitions, values)) if len(values) else self

    def tell_new(self, coalitions: Bools, values: Floats) -> Self:
        """As `tell`, but answers that were told before count once."""
        whole = self.tell(coalitions, values)  # which checks every line
        if not len(values) or not (old := self.told.retold(coalitions, values, self.missing)).any():
            return whole
        return self.tell(coalitions[~old], values[~old])

    @property
    def missing(self) -> Bools:
        """What the open round still waits for."""
        return self.told.missing(self.round.wanted if self.round else self.told.coalitions[:0])

    def advanced(self) -> Self:
        """On to the first round that waits for an answer, or to the end."""
        state = self
        while not len(state.missing) and (state.round or state.openings[-1:] != (len(self.told),)):
            state = state._next()
        return state

    def record(self) -> Record | None:
        """The best estimate so far, also from a round that is partly answered."""
        state = self.advanced()
        if state.round is not None:
            state = state._closed()
        if (run := state.run) is None or run.fit is None:
            return None
        paid = Evaluations(np.packbits(self.told.coalitions, axis=1), self.told.values)
        outputs = Outputs(names=tuple(map(str, range(paid.values.shape[1]))))
        runs = (run.but(evaluations=paid),)
        return Record(self.problem, self.settings, outputs, self._empty, runs)

    @property
    def _empty(self) -> Floats:
        """(1, k) the first value of no player."""
        return self.told.values[self.told.lines[bytes(self._ends[0])][:1], :]

    @property
    def _ends(self) -> Bools:
        return np.repeat([[False], [True]], len(self.problem.names), axis=1)

    def _next(self) -> Self:
        return replace(self._closed(), openings=(*self.openings, len(self.told)))._planned()

    def _task(self, rounds: int | None) -> tuple[Task, Run]:
        """Until the ends are told they are NaN, since no first round depends on them."""
        settings = replace(self.settings, rounds=rounds)
        record = blank_record(self.problem, settings)
        if self.run is not None:
            record = replace(record, shared=self._empty, runs=(self.run,))
        task = Task.of(record, 0, record.runs[0])
        # What the user had before the study began is not asked again to see if it is random.
        return replace(task, own=None) if any(self.openings[:1]) else task, record.runs[0]

    def _planned(self) -> Self:
        rounds, done = self.settings.rounds, len(self.run.history) if self.run else 0
        if rounds is not None:  # a round that asked for nothing does not count
            rounds = max(rounds - self.trips + done, 1)
        task, run = self._task(rounds)
        verdict, rule = task.verdict(run), self.settings.until
        if verdict is None and isinstance(rule, Importance):
            verdict = rule._test_rows(Listed((run,)), task.names)
        if verdict == "exact" or (verdict and self.sampled) or done == rounds:
            return replace(self, run=run.ended(verdict or "budget"))
        most, complements = self._reserve(task, run)
        proposal = task.ask(run, most)
        if proposal is None and not len(complements) and self.run is not None:
            return replace(self, run=run.ended(verdict or "budget"))
        ends = self._ends[: 2 * (self.run is None)]
        own, repeats = (proposal.step.queries, proposal.repeats) if proposal else ((), ())
        wanted = np.concatenate([ends, *map(_coalitions, own), complements])
        if not self.settings.noisy:
            wanted = wanted[np.sort(np.unique(wanted, axis=0, return_index=True)[1])]
        wanted = np.concatenate([wanted, *map(_coalitions, repeats)])
        state = replace(self, round=OpenRound(wanted, proposal, most, rounds))
        going = self.run and self.run.but(reason="interrupted")
        return replace(state, run=going, trips=self.trips + bool(len(state.missing)))

    def _reserve(self, task: Task, run: Run) -> tuple[int, Bools]:
        """What the budget leaves to the estimator, and the complements to ask for beside that."""
        estimator, left = task.estimator(run.estimator), task.left(run)
        evidence = estimator.start() if run.evidence is None else run.evidence
        if not isinstance(evidence, Pairs):
            return left, self._ends[:0]
        paired, unpaired = self.told.unused(evidence)
        if _takes_singles(estimator):  # the evaluations count as soon as the ends have values
            left -= len(paired) + len(unpaired)
            due = len(unpaired) >= most_singles(evidence.n_players)
            size = task.round_size(run, left)
            complements = ~unpaired[: min(max(left, 0), max(len(unpaired) // 2, size)) * due]
            return max(left - len(complements), 0), complements
        enough = run.fit is not None or (
            not task.game.noisy and has_regression(self.told.added_to(evidence, False)[1])
        )
        least, left = 0 if enough else estimator.least, left - len(paired)
        size = task.round_size(run, left) // 2
        count = min(max(left - least, 0) // 2, max(2 * evidence.n_players, len(evidence), size))
        complements = ~unpaired[:count]
        most = left - 2 * len(complements)
        if run.fit is None and most < estimator.least:  # a first round is whole, or left out
            most = least
        return max(most, 0), complements

    def _closed(self) -> Self:
        """With the open round's evidence, if that is complete, and all other complete pairs."""
        state, last = self._begun(), self.round
        if state.run is None:
            return state
        task, run = state._task(last.rounds if last else None)
        own, told, answers = self._answered(task, run), state.told, []
        estimator = task.estimator(own.run.estimator if own else run.estimator)
        if own is not None:
            for query in own.queries:
                told, values = told.serve(_coalitions(query))
                answers.append(values)
            evidence = own.step.finish(answers[: len(own.step.queries)])
        else:
            evidence = estimator.start() if run.evidence is None else run.evidence
        added = 0
        if isinstance(evidence, Pairs):
            first = not evidence.n_evaluated
            told, evidence, added = told.added_to(evidence, _takes_singles(estimator))
            if first and added and _takes_singles(estimator) and not _can_fit(evidence, estimator):
                evidence = opened(evidence)  # a few pairs, which the sparse process takes too
        if own is None and not (added and _can_fit(evidence, estimator)):
            return replace(state, round=None)
        part = own or Proposal(run, Step((), lambda _: None))
        step = Step(part.step.queries, lambda _: evidence)
        whole = replace(part, run=part.run.but(spent=run.spent + added), step=step)
        sampled = self.sampled or own is not None
        return replace(state, told=told, run=task.tell(whole, answers), round=None, sampled=sampled)

    def _answered(self, task: Task, run: Run) -> Proposal | None:
        """The estimator's part of the open round, if that round has all its answers."""
        if self.round is None or self.round.proposal is None or len(self.missing):
            return None
        return task.ask(run, self.round.most) if self.run is None else self.round.proposal

    def _begun(self) -> Self:
        if self.run is not None or len(self.told.missing(self._ends)):
            return self
        told, (empty, full) = self.told.serve(self._ends)
        game = self.problem.game(0, full[None], empty[None], self.settings.noisy)
        run = Task(game, self.settings, self.problem.names).begin(full[None], 2)
        return replace(self, told=told, run=run)


def _coalitions(query: Query) -> Bools:
    coalitions: Bools = query.part(0, query.size)
    return coalitions


def _takes_singles(estimator: Estimator[Any]) -> bool:
    return isinstance(estimator, CoalitionEstimator | NoisyEstimator) and estimator.takes_singles


def _can_fit(evidence: Pairs, estimator: Estimator[Any]) -> bool:
    measured = not isinstance(evidence, Repeated) or len(evidence.repeated) >= FIRST_REPEATS
    thin = evidence.unpaired is not None and _takes_singles(estimator)
    return thin or (measured and has_regression(evidence))
