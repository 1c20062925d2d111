"""One game's rounds, as ask and tell. Nothing here calls the model or changes its arguments."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from bayeshap._core.answers import Listed, Reason, Round
from bayeshap._core.guidance import Guidance
from bayeshap._core.query import Query, Step
from bayeshap._core.run import Evaluations, Run
from bayeshap._core.types import Floats
from bayeshap._estimators.base import Estimator, allowance, exact_cost, handed_over
from bayeshap._estimators.choose import (
    choose_estimator,
    engine_of,
    estimator_named,
    should_enumerate,
)
from bayeshap._estimators.settings import Settings
from bayeshap._games.base import Game
from bayeshap._games.plain import PlainGame
from bayeshap._run import repeats
from bayeshap._run.fingerprint import about_fingerprint, fingerprint_of
from bayeshap._run.record import Record
from bayeshap._stopping.importance import needs

# Where `rounds=` limits their number:
GROWTH = 2  # of the evaluations so far, from each round to the next
MARGIN = 4  # on a rule's forecast need, since no round can follow the last one


@dataclass(frozen=True)
class Order:
    """What a policy asks of one run."""

    budget: int | None  # the most that it may have spent. None: the default budget
    rounds: int | None = None  # it waits once it has so many. None: it goes on until it ends
    guidance: Guidance = field(default_factory=Guidance)


@dataclass(frozen=True)
class Proposal:
    """A run's next round. The same run and settings always give the same one."""

    run: Run  # the state that it starts from
    step: Step[Any]  # from the model's answers to the extended evidence
    repeats: tuple[Query, ...] = ()  # inputs asked again, which are no evidence

    @property
    def queries(self) -> tuple[Query, ...]:
        return (*self.step.queries, *self.repeats)


@dataclass(frozen=True)
class Task:
    """One game under given settings. Its steps are pure functions of the run's state."""

    game: Game
    settings: Settings
    names: tuple[str, ...]
    own: Query | None = None  # the explained input. Without it, no input is asked twice
    guidance: Guidance = field(default_factory=Guidance)
    _estimators: dict[str, Estimator[Any]] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, record: Record, index: int, run: Run, order: Order | None = None) -> Self:
        game = record.problem.game(index, run.initial, record.shared, record.settings.noisy)
        own = repeats.stretch(record.problem.initial_queries()[0], index * len(run.initial), 1)
        settings, order = record.settings, order or Order(record.settings.budget)
        if order.budget != settings.budget:
            settings = replace(settings, budget=order.budget)
        return cls(game, settings, record.problem.feature_names, own, order.guidance)

    @cached_property
    def draft(self) -> Task | None:
        """This task under a quicker engine, for the rounds that do not end it."""
        testing = self.settings.rule is not None
        engine = engine_of(self.settings)._draft(testing)
        if engine is None or (testing and not self.guidance.alone):  # any round may be the last
            return None
        return replace(
            self, settings=replace(self.settings, engine=engine), own=None, _estimators={}
        )

    def estimator(self, name: str) -> Estimator[Any]:
        if name not in self._estimators:
            self._estimators[name] = estimator_named(
                name, self.game, self.settings, len(self.names)
            )
            self._estimators[name].guidance = self.guidance
        return self._estimators[name]

    def begin(self, initial: Floats, upfront: int) -> Run:
        left = allowance(self.game, self.settings, upfront, upfront)
        name = choose_estimator(self.game, self.settings, left)
        game, (base, prediction) = self.game, self.game.ends
        ends = game.answered_ends if isinstance(game, PlainGame) else None
        return Run(
            initial=initial,
            base=base,
            prediction=prediction,
            n_features=len(self.names),
            players=self.game.players,
            key=self.game.key,
            estimator=name,
            upfront=upfront,
            spent=upfront,
            evaluations=None if ends is None else Evaluations.of_ends(len(self.names), *ends),
        )

    def verdict(self, run: Run) -> Reason | None:
        if run.fit is None or run.suspects is not None:
            return None
        if run.fit.exact:
            return "met" if self.settings.noisy else "exact"  # a random model is never exact
        rule = self.settings.rule
        if rule is None or not run.fit.trusted or not self.guidance.alone:
            return None
        return rule._test(run.posterior, self.names, run.looks)

    def left(self, run: Run) -> int:
        """The evaluations that the budget still allows."""
        spent = run.spent + run.owed
        return allowance(self.game, self.settings, spent, max(run.upfront, run.renewed))

    def ask(self, run: Run, most: int | None = None) -> Proposal | None:
        """The next round, of at most `most` evaluations. None once budget or rounds are spent."""
        if run.suspects is not None:
            return Proposal(run, about_fingerprint(self.game, run.suspects).step)
        if len(run.history) >= (self.settings.rounds or np.inf):
            return None
        game, left = self.game, self.left(run) if most is None else min(self.left(run), most)
        rng = np.random.default_rng([self.settings.seed, game.key, len(run.history)])
        estimator, evidence = self.estimator(run.estimator), run.evidence
        if run.jitter and run.spent >= run.exact_at:  # all is enumerated, yet nothing is exact
            return None
        count, noisy = 0, self.settings.noisy
        if self.own is not None and not run.history:
            count = repeats.count_repeats(game, noisy, left, estimator.least)
        if size := self.round_size(run, left):
            estimator = copy.copy(estimator)
            estimator.round_size = size
        step = estimator.propose(
            estimator.start() if evidence is None else evidence, run.fit, left - count, rng
        )
        if step is None:
            return None
        used = run.spent - run.upfront
        if not estimator.whole and should_enumerate(
            game, self.settings, evidence, used, left, step.cost
        ):
            sums = handed_over(self.estimator("exact").start(), evidence)
            return self.ask(run.but(estimator="exact", evidence=sums, fit=None), most)
        if self.own is None or not count:
            return Proposal(run, step)
        return Proposal(run, step, repeats.repeated(self.own, step.queries, count, noisy))

    def round_size(self, run: Run, left: int) -> int:
        """Under `rounds=`, the least size of the next round.

        Each round doubles the evaluations so far, and the last one reaches the budget or the
        rule's forecast need.
        """
        if self.settings.rounds is None:
            return 0
        rule, used = self.settings.rule, run.spent - run.upfront
        rounds = self.settings.rounds - len(run.history)
        if rule is not None and run.fit is None and rounds > 1:
            return 0  # a small first round, from which to forecast
        if rule is not None and run.fit is not None and self.guidance.alone:
            (need,) = needs(Listed((run,)), rule, self.names, [0])
            left = int(min(left, max(MARGIN * need, used)))
        return max(math.ceil((used + left) * GROWTH ** (1.0 - rounds)) - used, 0)

    def tell(self, proposal: Proposal, answers: Sequence[Floats]) -> Run:
        """The state after the round, given the answers to each of its queries."""
        game, run, step = self.game, proposal.run, proposal.step
        if run.suspects is not None:
            return self._rechecked(run, step.finish(answers) - run.suspects.values)
        answers, again = answers[: len(step.queries)], answers[len(step.queries) :]
        finding = repeats.Finding(run.jitter)
        if again:
            finding = repeats.judged(run.initial[:1], answers, again, self.settings.noisy)
            run = run.but(owed=run.owed + sum(map(len, again)), jitter=finding.jitter)
        if self.own is not None and not run.history and not self.settings.noisy:
            run = run.but(untested=repeats.may_be_random(game) and not again)
        evidence, fingerprint = step.finish(answers), run.fingerprint
        if fingerprint is None and game.price == 1 and not game.noisy:
            fingerprint = fingerprint_of(game, step.queries, answers)
        paid = run.but(fingerprint=fingerprint, pending=(), checks=run.checks + run.owed, owed=0)
        paid = paid.but(evaluations=_logged(run.evaluations, proposal.queries, [*answers, *again]))
        if self.guidance.shared_design and run.owed:
            # Members are compared by the sizes of their rounds. So that a check does not count as
            # part of a round, it is booked before the first.
            history = tuple(replace(past, spent=past.spent + run.owed) for past in run.history)
            paid = paid.but(history=history)
        if self.guidance.screens:  # likewise the screen, which only one member takes
            paid = paid.but(upfront=run.upfront + self.estimator(run.estimator).aside(evidence))
        spent = run.spent + run.owed + step.cost
        if (draft := self.draft) is not None:
            new = draft.fitted(paid, evidence, spent, finding.shared)
            if not draft.verdict(new) and draft.ask(new) is not None:
                return new
        new = self.fitted(paid, evidence, spent, finding.shared)
        room = self.left(new) >= repeats.SUSPECTS and len(new.history) != self.settings.rounds
        testable = self.own is not None and game.price == 1 and repeats.may_be_random(game)
        if self.verdict(new) == "exact" and room and testable:
            return new.but(suspects=repeats.suspects(game, step.queries, answers))
        return new

    def _rechecked(self, run: Run, moves: Floats) -> Run:
        """Fit the last round again, once its suspects have been asked a second time."""
        jitter = float(np.sqrt((moves**2).mean(axis=0).max() / 2))
        checks = run.owed + len(moves)
        paid = run.but(suspects=None, pending=(), owed=0, checks=run.checks + checks)
        paid = paid.but(history=run.history[:-1], jitter=jitter, untested=False)
        return self.fitted(paid, run.evidence, run.spent + checks)

    def fitted(self, run: Run, evidence: Any, spent: int, shared_noise: bool = False) -> Run:
        estimator = self.estimator(run.estimator)
        entropy = np.random.SeedSequence([self.settings.seed, self.game.key, len(run.history), 1])
        fit = estimator.fit(evidence, run.fit, int(entropy.generate_state(1)[0]))
        fit, exhausted = self.game.widened(fit), fit.exact
        if self.settings.noisy and self.game.n_players:
            fit = repeats.with_unseen_noise(fit, self.game, spent)
        if run.jitter:
            fit = repeats.doubted(fit, run.jitter)
        if shared_noise or (run.fit is not None and repeats.SHARED in run.fit.cautions):
            fit = replace(fit, cautions=(*fit.cautions, repeats.SHARED))
        whole = fit.embedded(run.players, run.n_features)
        summary = Round(spent, whole.mean, whole.spread, whole.dof, whole.trusted)
        to_exact = estimator.to_exact(evidence)
        if self.game.generalises:  # no number of evaluations takes all the width away
            to_exact = np.inf
        elif self.settings.method == "bayes":  # which may drop its sample, and enumerate
            to_exact = min(to_exact, exact_cost(self.game))
        base = run.base if (better := estimator.base(evidence)) is None else better
        return run.but(
            base=base,
            evidence=evidence,
            fit=fit,
            spent=spent,
            exact_at=spent + (0 if exhausted else to_exact),
            outlook=estimator.outlook(evidence, fit),
            history=(*run.history, summary),
            # A noisy game's total is itself an estimate, and the prediction follows it.
            prediction=base + fit.mean.sum(axis=0) if self.game.noisy else run.prediction,
        )


def _logged(
    log: Evaluations | None, queries: Sequence[Query], answers: Sequence[Floats]
) -> Evaluations | None:
    if log is None or len(log.values) + sum(map(len, answers)) > log.MOST:
        return None
    for query, values in zip(queries, answers, strict=True):
        log = log.extended(query.part(0, query.size), values)
    return log
