"""The one loop: propose, evaluate, update, test."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bayeshap._games.base import Game
from bayeshap._query import Query, Step
from bayeshap._routes.base import Route
from bayeshap._routes.choose import allowance, choose_route, route_named, should_enumerate
from bayeshap._routes.pairs import PairsRoute
from bayeshap._settings import Settings
from bayeshap._state import Reason, Round, Run
from bayeshap._types import Floats


@dataclass(frozen=True)
class Task:
    """One game under given settings. Its steps are pure functions of the run's state."""

    game: Game
    settings: Settings
    names: tuple[str, ...]
    _routes: dict[str, Route[Any]] = field(default_factory=dict, repr=False)

    def route(self, name: str) -> Route[Any]:
        if name not in self._routes:
            self._routes[name] = route_named(name, self.game, self.settings, len(self.names))
        return self._routes[name]

    def begin(self, opening: Floats, upfront: int) -> Run:
        left = allowance(self.game, self.settings, upfront, upfront)
        name = choose_route(self.game, self.settings, left)
        base, prediction = self.game.ends
        return Run(
            opening=opening,
            base=base,
            prediction=prediction,
            n_features=len(self.names),
            players=self.game.players,
            key=self.game.key,
            route=name,
            upfront=upfront,
            spent=upfront,
            exact_at=np.inf,
        )

    def verdict(self, run: Run) -> Reason | None:
        if run.fit is None:
            return None
        if run.fit.exact:
            return "exact"
        rule = self.settings.rule
        if rule is None or not run.fit.trusted:
            return None
        return rule._test(run.posterior, self.names, run.looks)

    def propose(self, run: Run) -> Step[Run] | None:
        """The next round, which ends in the next state. None when the budget is spent."""
        left = allowance(self.game, self.settings, run.spent, run.upfront)
        rng = np.random.default_rng([self.settings.seed, self.game.key, len(run.history)])
        route = self.route(run.route)
        evidence = route.start() if run.evidence is None else run.evidence
        step = route.propose(evidence, run.fit, left, rng)
        if step is None:
            return None
        used, cost = run.spent - run.upfront, step.cost
        if not isinstance(route, PairsRoute) and should_enumerate(
            self.game, self.settings, used, left, cost
        ):
            return self.propose(replace(run, route="exact", evidence=None, fit=None))
        return step.then(lambda found: self.fitted(run, found, run.spent + cost))

    def fitted(self, run: Run, evidence: Any, spent: int) -> Run:
        route = self.route(run.route)
        entropy = np.random.SeedSequence([self.settings.seed, self.game.key, len(run.history), 1])
        fit = route.fit(evidence, run.fit, int(entropy.generate_state(1)[0]))
        whole = fit.embedded(run.players, run.n_features)
        summary = Round(spent, whole.mean, whole.spread, whole.dof, whole.trusted)
        return replace(
            run,
            evidence=evidence,
            fit=fit,
            spent=spent,
            exact_at=spent + (0 if fit.exact else route.to_exact(evidence)),
            history=(*run.history, summary),
            # A noisy game's total is itself an estimate, and the prediction follows it.
            prediction=run.base + fit.mean.sum(axis=0) if self.game.noisy else run.prediction,
            reason="interrupted",
        )


def loop(
    tasks: Sequence[Task],
    runs: Sequence[Run],
    evaluate: Callable[[Sequence[Query]], Sequence[Floats]],
) -> Iterator[tuple[int, Run]]:
    """Advance the runs in step, so that they can share model calls. Yield each new state.

    A run's reason is "interrupted" until its last state.
    """
    going = dict(enumerate(runs))
    while going:
        steps: dict[int, Step[Run]] = {}
        for i, run in going.items():
            verdict = tasks[i].verdict(run)
            step = None if verdict else tasks[i].propose(run)
            if step is None:
                yield i, replace(run, reason=verdict or "budget")
            else:
                steps[i] = step
        answers = iter(evaluate([query for step in steps.values() for query in step.queries]))
        going = {}
        for i, step in steps.items():
            going[i] = step.finish([next(answers) for _ in step.queries])
            yield i, going[i]
