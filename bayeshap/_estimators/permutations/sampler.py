"""The sampler: how large each round is, and which coalitions it asks for."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Protocol

import numpy as np

from bayeshap._core.answers import Outlook
from bayeshap._core.evidence import Flips, Permutations
from bayeshap._core.population import Population
from bayeshap._core.posterior import Posterior
from bayeshap._core.query import Cells, Step
from bayeshap._core.types import Floats, Ints
from bayeshap._estimators.base import with_memo
from bayeshap._estimators.permutations.allocation import propose_permutations, propose_rows
from bayeshap._estimators.permutations.flips import FLOOR, Counts, ask_flips
from bayeshap._estimators.permutations.screen import FEWEST_SCREENED, SCREENED
from bayeshap._estimators.permutations.strata import EVEN_PERMUTATIONS, differing, with_design
from bayeshap._estimators.permutations.two_stage import share_seen
from bayeshap._estimators.settings import Settings
from bayeshap._games.base import Game
from bayeshap._games.local import LocalGame
from bayeshap._games.prefixes import Prefixes
from bayeshap._stopping.rule import Rule
from bayeshap._stopping.width import Width

MOST_CELLS = 2**23  # permutations times players in one round
MOST_ANSWERS = 2**21  # numbers in one round, unless it would add less than a half to the run
FIRST_PERMUTATIONS, FIRST_EVALUATIONS = 640, 2**15  # at most, where evaluations are cheap
# Flips are taken where they cost at most this share of the permutations that would do as well.
FLIPS_PAY = 0.75
# A compiled model evaluates a whole permutation in the time of a few single coalitions. So there
# flips save evaluations but no time, and wait until permutations near this share of the budget.
COMPILED_WAITS = 0.75
FEWEST_BEFORE_FLIPS = 64  # permutations: with fewer, it is unclear which players are quiet


@dataclass(frozen=True)
class Plan:
    """What the next round may spend, and what it aims at."""

    allowance: int  # evaluations, at most
    size: int  # evaluations, at least, within the allowance
    posterior: Posterior | None
    testing: bool  # whether a stopping rule looks at each round
    rule: Rule | None  # that rule, if it is judged on this run alone
    shared: bool  # whether an ensemble's members must all take the same rows and permutations
    # (features,) how many times narrower each value must get, if several runs are judged together
    shortfalls: Floats | None
    mean_initial: tuple[Floats, Floats] | None  # see `Guidance`


class Meter(Protocol):
    """What evaluates the sampler's choices: a `ControlVariate`."""

    cheap: bool

    def can_flip(self, evidence: Permutations) -> bool: ...

    def at(self, evidence: Permutations, size: int, cells: Cells) -> Step[Floats]: ...

    def along(
        self, evidence: Permutations, prefixes: Prefixes, ranks: Ints, exact: bool
    ) -> Step[Permutations]: ...


class Sampler:
    """The part of the permutation estimator that chooses each round's rows and orders."""

    def __init__(self, game: Game, settings: Settings) -> None:
        self.game, self.settings = game, settings
        self._shared_frame: Population | None = None

    @property
    def permutation_price(self) -> int:
        """The most that one permutation costs."""
        return 2 * (self.game.n_players - (not self.game.noisy)) * self.game.price

    @cached_property
    def usual_price(self) -> float:
        """Its mean cost: a player whose cell is the background row's costs nothing."""
        mass = differing(self.game.population)
        moving = self.game.n_players if mass is None else float(mass.sum())
        return max(2 * (moving - (not self.game.noisy)), 0.1) * self.game.price

    @property
    def least(self) -> int:
        return least_permutations(self.game.population) * self.permutation_price

    @cached_property
    def one_pass(self) -> int | None:
        """The cost of one permutation for each row, if that gives the exact answer. It does where
        no background row differs from the explained row in more than two players."""
        differs = self.game.population.differs
        if differs is None or self.game.noisy:
            return None
        cost = 0
        for start in range(0, self.game.n_rows, 256):
            moving = differs(slice(start, start + 256)).sum(axis=1)
            if moving.max() > 2:
                return None
            cost += 2 * int((moving == 2).sum()) * self.game.price
        return cost

    def frame(self, plan: Plan) -> Population:
        """The population to sample from. In a shared design, it has the members' mean totals."""
        game, whole = self.game, self.game.population
        if not plan.shared:
            return whole
        if self._shared_frame is None:
            totals = np.ones((len(whole), 1))
            if isinstance(game, LocalGame) and plan.mean_initial is not None:
                own, shared = plan.mean_initial
                totals = own[:1] - (own[1:] if len(own) > 1 else shared)
            self._shared_frame = replace(whole, totals=totals)
        return self._shared_frame

    def start(self) -> Permutations:
        return Permutations.none(self.game.n_players, self.game.empty.shape[1])

    def propose(
        self, evidence: Permutations, plan: Plan, rng: np.random.Generator, meter: Meter
    ) -> Step[Permutations] | None:
        evidence = with_memo(evidence, self.game, self.settings, plan.allowance)
        wanted = self._in_doubt(evidence, plan, meter)
        if wanted is None:
            return self._permutations(evidence, plan, rng, meter)
        return self._flips(evidence, plan, wanted, rng, meter)

    def outlook(self, evidence: Permutations, posterior: Posterior, meter: Meter) -> Outlook:
        """What the forecast needs to know of the rounds that a rule would ask for."""
        counts, screen = self._counts(evidence), evidence.screen
        costs = counts.done * counts.prices + 1e-9
        shares = costs / (costs.sum() + (0 if screen is None else 2 * len(screen.rows)))
        flips = evidence.flips is not None or (self._can_flip(evidence, meter) and not meter.cheap)
        return Outlook(
            seen=share_seen(posterior),
            aims=True,
            shares=tuple(shares.tolist()),
            floor=FLOOR if flips else None,
            setup=2 * self.unscreened(evidence, meter),
        )

    def _counts(self, evidence: Permutations) -> Counts:
        mass, d, flips = differing(self.game.population), self.game.n_players, evidence.flips
        done = len(evidence) + (np.zeros(d, np.intp) if flips is None else flips.counts)
        return Counts(done, 2 * (np.ones(d) if mass is None else mass))

    @property
    def _on_table(self) -> bool:
        """Whether the game is a deterministic model's prediction against a table's rows."""
        game = self.game
        return isinstance(game, LocalGame) and not game.noisy and self.one_pass is None

    def unscreened(self, evidence: Permutations, meter: Meter) -> int:
        """The rows that a screen would take now. A permutation shows as much as two screened rows,
        and a margin's exact values already take in every row."""
        exact = meter.cheap and evidence.control is not None
        if evidence.screen is not None or exact or not self._on_table:
            return 0
        count = min(self.game.n_rows, SCREENED)
        return count if count > max(2 * len(evidence), FEWEST_SCREENED) else 0

    def _in_doubt(self, evidence: Permutations, plan: Plan, meter: Meter) -> Ints | None:
        """(d,) the flips that each player should have after the round. None to take permutations,
        which a run does until flips are much cheaper."""
        flips, n, shortfalls = evidence.flips, len(evidence), None
        if flips is None and not self._may_flip(evidence, plan, meter):
            return None
        assert plan.posterior is not None
        counts = self._counts(evidence)
        done, d = counts.done, self.game.n_players
        sizes = np.ones(d) if plan.shared else _relative_sd(plan.posterior, done)
        if plan.shared or plan.posterior.trusted:
            shortfalls = self._shortfalls(plan)
        spent = float(done @ counts.prices + 2 * (done.max() - n))
        least, most = spent / 16, spent / 2
        if shortfalls is None:  # Neyman's allocation, which gives the least total variance
            growths = 1e-3 * sizes / done
            least = most = most if plan.testing else 5 * spent
        elif plan.rule is None:
            # No forecast is made for several runs. A shared design's rounds all grow by half, and
            # a row under `Importance` grows by less as the rule comes near to holding.
            growths, least = _coarse(shortfalls**2), most if plan.shared else most / 4
        elif plan.rule._shortfall(plan.posterior) is not None:
            growths = _coarse(growth_for(shortfalls, done))
            most = max(most, MOST_ANSWERS / self.game.empty.shape[1])
        else:
            growths = _coarse(shortfalls**2)
        least = min(max(least, plan.size), 1.1 * plan.allowance)
        most = min(max(most, least), plan.allowance)
        wanted = counts.wanted(growths, (1 + sizes) / 2, least, most)
        by_permutations = (wanted.max() - n) * self.usual_price
        if flips is None and counts.cost(wanted) > FLIPS_PAY * by_permutations:
            return None
        return wanted - n

    def _can_flip(self, evidence: Permutations, meter: Meter) -> bool:
        """A run that remembers its answers is small enough to be enumerated instead."""
        settings = self.settings
        plain = settings.sampler == "active" and settings.order == 1 and evidence.known is None
        return plain and self._on_table and meter.can_flip(evidence)

    def _may_flip(self, evidence: Permutations, plan: Plan, meter: Meter) -> bool:
        """Whether a run of permutations may go over to flips in this round."""
        if plan.posterior is None or (plan.rule is None and plan.shortfalls is None):
            return False
        # Runs that are judged together have far fewer permutations each, and pool their evidence.
        fewest = EVEN_PERMUTATIONS + 1 if plan.rule is None else FEWEST_BEFORE_FLIPS
        ready = len(evidence) >= fewest and (plan.shared or plan.posterior.trusted)
        if not ready or not self._can_flip(evidence, meter):
            return False
        if not meter.cheap:
            return True
        spent, coming = np.array([len(evidence), self.count(evidence, plan)]) * self.usual_price
        return bool(spent + coming >= COMPILED_WAITS * (spent + plan.allowance))

    def _shortfalls(self, plan: Plan) -> Floats | None:
        """(d,) how many times narrower the rule needs each player's interval."""
        game, shortfalls = self.game, plan.shortfalls
        assert isinstance(game, LocalGame)
        if shortfalls is None and plan.rule is not None and plan.posterior is not None:
            names = game.problem.feature_names
            whole = plan.posterior.embedded(game.players, len(names))
            shortfalls = plan.rule._shortfalls(whole, names)
        return None if shortfalls is None else shortfalls[game.players]

    def _flips(
        self,
        evidence: Permutations,
        plan: Plan,
        counts: Ints,
        rng: np.random.Generator,
        meter: Meter,
    ) -> Step[Permutations] | None:
        if plan.allowance < self.permutation_price:
            return None
        game, active = self.game, self.settings.sampler == "active"
        old = evidence.flips or Flips.none(game.n_players, game.empty.shape[1])
        count = int(counts.max()) - len(old.rows)
        posterior = None if plan.shared else plan.posterior
        rows = propose_rows(evidence, self.frame(plan), posterior, count, rng, active, count, False)
        step = ask_flips(game, old, rows, counts, plan.allowance, partial(meter.at, evidence), rng)
        return None if step is None else step.then(lambda flips: replace(evidence, flips=flips))

    def _permutations(
        self, evidence: Permutations, plan: Plan, rng: np.random.Generator, meter: Meter
    ) -> Step[Permutations] | None:
        game, allowance = self.game, plan.allowance
        ranks: Ints
        rows: Ints
        if self.one_pass is not None and self.one_pass <= allowance:
            rows = np.setdiff1d(np.arange(game.n_rows), evidence.rows)
            ranks = np.tile(np.arange(game.n_players), (len(rows), 1))
        elif allowance < self.permutation_price:
            return None
        else:
            count = self.count(evidence, plan, meter.cheap)
            early = plan.rule is not None and 0 < len(evidence) < FEWEST_BEFORE_FLIPS
            if early and not (plan.size or meter.cheap) and self._can_flip(evidence, meter):
                count = min(count, 2 * FEWEST_BEFORE_FLIPS)  # any more may be better spent on flips
            # Stay unstratified if the budget may buy 16 permutations or fewer.
            fewest = allowance // self.permutation_price
            sure = allowance / self.usual_price if fewest > EVEN_PERMUTATIONS else fewest
            rows, ranks = self.draw(evidence, plan, count, rng, int(min(sure, count)))
        prefixes = game.prefixes(rows, ranks).within(allowance // game.price)
        # Where nearly all permutations are free they repeat exact ones, and spend no budget.
        if 8 * prefixes.size < len(prefixes) and len(evidence) > 64 * game.n_rows:
            return None
        step = meter.along(evidence, prefixes, ranks[: len(prefixes)], self.one_pass is not None)
        return step.then(lambda more: with_design(more, self.frame(plan)))

    def count(self, evidence: Permutations, plan: Plan, cheap: bool = False) -> int:
        """The permutations to propose. Some too many, where the budget is to end the round."""
        rule, posterior, shortfall = plan.rule, plan.posterior, None
        if rule is not None and posterior is not None and posterior.trusted:
            shortfall = rule._shortfall(posterior)
        count = next_count(evidence, self.game.population, plan.testing, shortfall)
        if plan.shared and not len(evidence):
            count = min(count, EVEN_PERMUTATIONS)
        if plan.testing:
            most = int(MOST_ANSWERS / (self.usual_price * self.game.empty.shape[1]))
            count = min(count, max(most, len(evidence) // 2, 32))
        count = max(count, int(plan.size / self.usual_price))
        affordable = plan.allowance / self.usual_price
        if affordable < count * (1 if plan.testing else 2):
            count = int(1.15 * affordable) + 8
        # Cheap evaluations get a large first round, to save fits. That suits only a width: a few
        # permutations often settle the other rules.
        if cheap and not len(evidence) and not self.settings.budget and isinstance(rule, Width):
            first = FIRST_PERMUTATIONS, self.game.n_rows // 4, FIRST_EVALUATIONS / self.usual_price
            count = max(count, int(min(first)))
        return count

    def draw(
        self,
        evidence: Permutations,
        plan: Plan,
        count: int,
        rng: np.random.Generator,
        sure: int | None = None,
    ) -> tuple[Ints, Ints]:
        active, posterior = self.settings.sampler == "active", plan.posterior
        # Under a rule it is the widths that end a run, and they take no credit for balance.
        return propose_permutations(
            evidence,
            self.frame(plan),
            None if plan.shared else posterior,
            count,
            rng,
            active,
            sure,
            balance=not plan.testing,
        )


def least_permutations(population: Population) -> int:
    """The fewest permutations that give honest intervals."""
    return 8


def next_count(
    evidence: Permutations, population: Population, testing: bool, shortfall: float | None = None
) -> int:
    """How many permutations the next round asks for.

    `testing`: a stopping rule looks at each round. If it needs intervals `shortfall` times
    narrower, the round aims there, which saves fits on the way and evaluations at the end.
    """
    n = len(evidence)
    wanted = max(n // 2, 16 if n else 32) if testing else max(5 * n, 64)
    if shortfall is not None:
        growth = float(growth_for(shortfall, n))
        wanted = max(int(n * (round(8 * growth) / 8 - 1)), n // 4, 16)
    return min(wanted, max(MOST_CELLS // evidence.n_players, n // 4))


def growth_for(shortfall: Floats | float, n: Ints | int) -> Floats:
    """The factor on a sample of n that should make its intervals `shortfall` times narrower.

    Widths fall about as 1 / n at first, and as n^-0.6 later. The factor errs on the low side,
    since falling short costs only a fit, and going too far costs evaluations.
    """
    powers = np.interp(np.log2(n), [5, 10], [0.8, 1.6])
    return np.asarray(np.minimum(1.1 * np.minimum(shortfall, 100) ** powers, 16))


def _relative_sd(posterior: Posterior, counts: Ints) -> Floats:
    """(d,) the standard deviation of one estimate of each value, over the players' mean."""
    spread = posterior.spread
    sd = (spread / (spread.max(axis=0) + 1e-300)).max(axis=1) * np.sqrt(counts) + 1e-9
    return _coarse(sd / sd.mean())


def _coarse(factors: Floats) -> Floats:
    """On a grid, so that neither rounding nor the output's unit changes a choice."""
    return np.asarray(2 ** (np.round(8 * np.log2(factors + 1e-30)) / 8))
