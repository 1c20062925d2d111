"""GraySHAP: a control variate for the permutation estimator that is learnt from gradients."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from bayeshap._core.evidence import Permutations
from bayeshap._core.posterior import Posterior
from bayeshap._core.query import Query, Step
from bayeshap._core.types import Bools, Floats, Ints
from bayeshap._estimators.gradients.evidence import Gradients
from bayeshap._estimators.gradients.surrogate import Surrogate
from bayeshap._estimators.permutations.control_variate import ControlVariate, Fit
from bayeshap._estimators.permutations.sampler import Plan, Sampler
from bayeshap._games.local import LocalGame
from bayeshap._models.answers import as_floats

PRICE = 3  # evaluations charged for one gradient
SHARE = 0.2  # of the evaluations, spent on gradients
FEWEST, MOST = 32, 8192  # gradients
GROWTH = 3  # the surrogate is made again each time the run has grown so much
FREE_PERMUTATIONS, MOST_FREE_CELLS = 24, 2**22  # the surrogate's, for each of the model's
MISMATCH = (
    "The gradient does not account for the changes in the explained output, so it was not used. "
    "The values and intervals are right without it. Check that it is the gradient of that output, "
    "after any link, in the model's own input columns."
)


class GradientControl(ControlVariate):
    """Spends a share of the evaluations on gradients, to which it fits a surrogate of the model."""

    game: LocalGame

    @cached_property
    def surrogate(self) -> Surrogate:
        return Surrogate(self.game)

    def start(self) -> Gradients:
        d, k = self.game.n_players, self.game.empty.shape[1]
        return Gradients(
            sites=np.empty(0, np.int32),
            coalitions=np.empty((0, d), bool),
            slopes=np.empty((0, 0, 0)),
            horizon=0,
            networks=np.empty((k, 0), np.float32),
            sizes=np.zeros(k),
            proxies=np.empty((0, d, k)),
            proxy_mean=np.zeros((d, k)),
            proxy_scale=np.zeros((k, d, d)),
        )

    def propose(
        self, sampler: Sampler, evidence: Permutations, plan: Plan, rng: np.random.Generator
    ) -> Step[Permutations] | None:
        horizon, count = self._purchase(sampler, evidence, plan)
        rest = replace(plan, allowance=plan.allowance - PRICE * count)
        step = super().propose(sampler, evidence, rest, rng)
        if step is None:
            return None
        if not count:
            return step.then(self._with_proxies)
        sites, ranks = sampler.draw(sampler.start(), replace(plan, posterior=None), count, rng)
        coalitions = ranks < rng.integers(self.game.n_players + 1, size=(count, 1))
        seed, permutations = int(rng.integers(2**63)), step

        def finish(answers: Sequence[Floats]) -> Permutations:
            found, old = permutations.finish(answers[:-1]), evidence.control
            slopes = answers[-1].reshape(count, len(self.game.problem.table.columns), -1)
            slopes = slopes[:, self.surrogate.columns]
            gradients = replace(
                old,
                sites=np.concatenate([old.sites, sites.astype(np.int32)]),
                coalitions=np.concatenate([old.coalitions, coalitions]),
                slopes=np.concatenate([old.slopes, slopes]) if len(old.sites) else slopes,
                horizon=horizon,
                proxies=old.proxies[:0],
            )
            free = FREE_PERMUTATIONS * horizon / sampler.usual_price * (2 if plan.testing else 1)
            free = max(min(free, MOST_FREE_CELLS / found.n_players), 256)
            trained = self.surrogate.trained(gradients, int(free), np.random.default_rng(seed))
            return self._with_proxies(replace(found, control=trained))

        return Step((*step.queries, self._query(sites, coalitions)), finish)

    def fit(self, evidence: Permutations, plain: Fit, has_priors: bool) -> Posterior:
        posterior, gradients = plain(evidence), evidence.control
        if self._refused(gradients) and self.game.population.totals[gradients.sites].any():
            return replace(posterior, cautions=(*posterior.cautions, MISMATCH))
        return posterior

    @staticmethod
    def _refused(gradients: Gradients) -> bool:
        return bool(gradients.horizon and not gradients.sizes.any())

    def _purchase(self, sampler: Sampler, evidence: Permutations, plan: Plan) -> tuple[int, int]:
        """The evaluations that the run is heading for, and the gradients to buy now."""
        held, allowance = evidence.control, plan.allowance
        spent = len(evidence) * sampler.usual_price + PRICE * len(held.sites)
        coming = sampler.count(evidence, plan) * sampler.usual_price
        horizon = int(spent + (min(coming, allowance) if plan.testing else allowance))
        if sampler.one_pass is not None or self._refused(held) or horizon < GROWTH * held.horizon:
            return horizon, 0
        count = max(min(int(SHARE * horizon / PRICE), MOST) - len(held.sites), 0)
        if len(held.sites):  # even with enough gradients, the surrogate needs more permutations
            count = max(count, FEWEST)
        fits = count >= FEWEST and allowance - PRICE * count >= sampler.least
        return horizon, count * fits

    def _with_proxies(self, evidence: Permutations) -> Permutations:
        held = evidence.control
        new = slice(len(held.proxies), None)
        found = self.surrogate.contributions(held, evidence.rows[new], evidence.ranks[new])
        proxies = np.concatenate([held.proxies, found])
        return replace(evidence, control=replace(held, proxies=proxies))

    def _query(self, sites: Ints, coalitions: Bools) -> Query:
        game, problem = self.game, self.game.problem
        wide = np.zeros((len(sites), len(problem.players.names)), bool)
        wide[:, game.players] = coalitions
        query = problem.query(len(sites), lambda a, b: (game.row, sites[a:b], wide[a:b]))
        return replace(query, function=self._slopes, price=PRICE)

    def _slopes(self, batch: Any) -> Floats:
        """(m, columns * outputs) the user's gradient, checked."""
        problem = self.game.problem
        assert problem.gradient is not None
        m, columns = batch.shape[0], len(problem.table.columns)
        returned = problem.gradient(batch)
        shape = tuple(returned.shape if hasattr(returned, "shape") else np.shape(returned))
        if shape[:2] != (m, columns) or len(shape) > 3:
            raise ValueError(
                f"The gradient returned shape {shape} for a batch of shape ({m}, {columns}). It "
                f"must return one slope for each cell: shape ({m}, {columns}), or ({m}, "
                f"{columns}, outputs)."
            )
        if len(shape) == 3:
            returned = returned if hasattr(returned, "reshape") else np.asarray(returned)
            returned = returned.reshape(m, -1)
        slopes = as_floats(returned, m, "gradient").reshape(m, columns, -1)
        return problem.table.by_column(slopes).reshape(m, -1)
