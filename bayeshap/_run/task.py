"""One game's rounds, as ask and tell. Nothing here calls the model or changes its arguments."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from bayeshap._core.answer import Reason, Round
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
from bayeshap._run.fingerprint import fingerprint_of
from bayeshap._run.record import Record
from bayeshap._run.rounds import round_size
from bayeshap._stopping.rounds import SharedRounds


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
    own: Query | None = None  # the explained input. Without it, none is repeated
    _estimators: dict[str, Estimator[Any]] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, record: Record, index: int, run: Run) -> Self:
        game = record.problem.game(index, run.initial, record.shared, record.settings.noisy)
        own = repeats.stretch(record.problem.initial_queries()[0], index * len(run.initial), 1)
        return cls(game, record.settings, record.problem.feature_names, own)

    @cached_property
    def draft(self) -> Task | None:
        """This task under a quicker engine, for the rounds that do not end it."""
        engine = engine_of(self.settings)._draft(self.settings.rule is not None)
        if engine is None:
            return None
        return Task(self.game, replace(self.settings, engine=engine), self.names)

    def estimator(self, name: str) -> Estimator[Any]:
        if name not in self._estimators:
            self._estimators[name] = estimator_named(
                name, self.game, self.settings, len(self.names)
            )
            shared = isinstance(self.settings.rule, SharedRounds)
            self._estimators[name].guidance = Guidance(shared_design=shared)
        return self._estimators[name]

    def begin(self, initial: Floats, upfront: int) -> Run:
        left = allowance(self.game, self.settings, upfront, upfront)
        name = choose_estimator(self.game, self.settings, left)
        game, (base, prediction) = self.game, self.game.ends
        ends = Evaluations.of_ends(len(self.names), base[None], prediction[None])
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
            evaluations=ends if isinstance(game, PlainGame) else None,
        )

    def verdict(self, run: Run) -> Reason | None:
        if run.fit is None:
            return None
        if run.fit.exact:
            return "met" if self.settings.noisy else "exact"  # a random model is never exact
        rule = self.settings.rule
        if isinstance(rule, SharedRounds):
            return rule._test(run.posterior, self.names, len(run.history) - 1)
        if rule is None or not run.fit.trusted:
            return None
        return rule._test(run.posterior, self.names, run.looks)

    def left(self, run: Run) -> int:
        """The evaluations that the budget still allows."""
        spent = run.spent + run.owed
        return allowance(self.game, self.settings, spent, max(run.upfront, run.renewed))

    def ask(self, run: Run, most: int | None = None) -> Proposal | None:
        """The next round, of at most `most` evaluations. None once budget or rounds are spent."""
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
        if size := round_size(run, self.settings, self.names, left):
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

    def tell(self, proposal: Proposal, answers: Sequence[Floats]) -> Run:
        """The state after the round, given the answers to each of its queries."""
        game, run, step = self.game, proposal.run, proposal.step
        answers, again = answers[: len(step.queries)], answers[len(step.queries) :]
        finding = repeats.Finding(run.jitter)
        if again:
            finding = repeats.judged(run.initial[:1], answers, again, self.settings.noisy)
            run = run.but(owed=run.owed + sum(map(len, again)), jitter=finding.jitter)
        evidence, fingerprint = step.finish(answers), run.fingerprint
        if fingerprint is None and game.price == 1 and not game.noisy:
            fingerprint = fingerprint_of(game, step.queries, answers)
        paid = run.but(fingerprint=fingerprint, pending=(), checks=run.checks + run.owed, owed=0)
        paid = paid.but(evaluations=_logged(run.evaluations, proposal.queries, [*answers, *again]))
        spent = run.spent + run.owed + step.cost
        if (draft := self.draft) is not None:
            new = draft.fitted(paid, evidence, spent, finding.shared)
            if not draft.verdict(new) and draft.ask(new) is not None:
                return new
        return self.fitted(paid, evidence, spent, finding.shared)

    def fitted(self, run: Run, evidence: Any, spent: int, shared_noise: bool = False) -> Run:
        estimator = self.estimator(run.estimator)
        entropy = np.random.SeedSequence([self.settings.seed, self.game.key, len(run.history), 1])
        fit = estimator.fit(evidence, run.fit, int(entropy.generate_state(1)[0]))
        fit, exhausted = self.game.widened(fit), fit.exact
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
            reason="interrupted",
        )


def _logged(
    log: Evaluations | None, queries: Sequence[Query], answers: Sequence[Floats]
) -> Evaluations | None:
    if log is None or len(log.values) + sum(map(len, answers)) > log.MOST:
        return None
    for query, values in zip(queries, answers, strict=True):
        log = log.extended(query.part(0, query.size), values)
    return log
