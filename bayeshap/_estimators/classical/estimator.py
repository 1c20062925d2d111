"""Independent draws, each on one row: the classical estimators, and losses on sampled blocks."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayeshap._core.answers import Outlook
from bayeshap._core.evidence import Permutations
from bayeshap._core.known import Known
from bayeshap._core.population import Population
from bayeshap._core.posterior import MOST_DOF, Posterior
from bayeshap._core.query import Step
from bayeshap._core.types import Bools, Floats, Ints
from bayeshap._estimators.base import MOST_HELD, Estimator, left_to_enumerate, with_memo
from bayeshap._estimators.classical.designs import (
    Design,
    KernelPairs,
    Owen,
    Plans,
    design_of,
    with_twins,
)
from bayeshap._estimators.classical.fit import (
    adding_up,
    kernel_estimates,
    minding_rare_players,
    reweighted,
)
from bayeshap._estimators.permutations.allocation import propose_permutations
from bayeshap._estimators.permutations.data_rows import with_data_rows
from bayeshap._estimators.permutations.fit import fit_mean
from bayeshap._estimators.permutations.sampler import (
    least_permutations,
    next_count,
)
from bayeshap._estimators.permutations.strata import with_design
from bayeshap._estimators.permutations.two_stage import share_seen
from bayeshap._games.base import GROUPS, Game, NestedGame

SMALLEST_BLOCK = 12  # background rows
# A block's second output measures its bias where that falls as 1 / size^2. Where it falls as
# size^-0.8 or size^-0.5, under long tails, the bias is 3 or 5 times that. This is its prior sd.
BIAS_MARGIN = 3.0
BIAS_SHARE = 0.15  # of the variance, past which blocks grow faster
FEWEST_DRAWS = 16  # blocks are never so large that the budget buys fewer
SPENT_OUT = 0.01  # the reducible share of the variance at which a run ends, whatever its rule


@dataclass(frozen=True)
class Draws:
    permutations: Permutations  # each draw's row and round, and what its design read
    plans: Plans
    totals: Floats  # (n, k) v(all) - v(none), as each draw saw it
    blocks: Ints  # (n,) the model inputs behind each of a draw's values

    def __len__(self) -> int:
        return len(self.permutations)

    @property
    def known(self) -> Known | None:
        return self.permutations.known


class ClassicalEstimator(Estimator[Draws]):
    """In a nested game, draws carry a second output: the bias of a sampled background."""

    @cached_property
    def design(self) -> Design:
        return design_of(self.settings.method, self.game.n_players, self.settings.antithetic)

    @cached_property
    def population(self) -> Population:
        game = self.game
        return Population(game.full - game.empty, game.weights, noisy=game.noisy)

    @property
    def nested(self) -> bool:
        return isinstance(self.game, NestedGame)

    @property
    def active(self) -> bool:
        return self.settings.method == "bayes" and self.settings.sampler == "active"

    @property
    def length(self) -> int:
        """The coalitions that one draw asks for. A noisy game's two ends are among them."""
        return self.design.size + 2 * self.game.noisy

    @property
    def least(self) -> int:
        return least_permutations(self.population) * self.length * self._block(0)

    def to_exact(self, evidence: Draws) -> float:
        ends = self.settings.method == "bayes" and not self.game.generalises
        return left_to_enumerate(self.game, evidence) if ends else np.inf

    @classmethod
    def outlook(cls, evidence: Draws, posterior: Posterior) -> Outlook:
        return Outlook(seen=share_seen(posterior))

    def start(self) -> Draws:
        k = self.game.empty.shape[1] + self.nested
        plans = self.design.plans(0, np.random.default_rng(0))
        return Draws(
            Permutations.none(self.game.n_players, k), plans, np.empty((0, k)), np.empty(0, int)
        )

    def propose(
        self, evidence: Draws, posterior: Posterior | None, allowance: int, rng: np.random.Generator
    ) -> Step[Draws] | None:
        if self.testing and posterior is not None and self._spent_out(posterior):
            return None
        count, block = self._round(evidence, posterior, allowance // self.length)
        if count == 0:
            return None
        rows, ranks = propose_permutations(
            evidence.permutations, self.population, posterior, count, rng, self.active
        )
        if not self.active:
            rows = with_twins(rows, len(evidence), self.game.n_rows)
        plans = ranks if self.settings.method == "bayes" else self.design.plans(count, rng)

        before = with_memo(evidence.permutations, self.game, self.settings, allowance)
        game = self.game.remembering(before.known)

        def extended(found: tuple[Floats, Floats]) -> Draws:
            more = replace(before.extended(rows, ranks, found[0]), known=game.known)
            return Draws(
                with_design(more, self.population, self.settings.method == "bayes"),
                np.concatenate([evidence.plans, plans]),
                np.concatenate([evidence.totals, found[1]]),
                np.concatenate([evidence.blocks, np.full(count, block)]),
            )

        return self._ask(game, rows, plans, block, rng).then(extended)

    def fit(self, evidence: Draws, previous: Posterior | None, seed: int) -> Posterior:
        permutations, bias = self.as_permutations(evidence)
        if self.settings.method == "bayes":
            posterior = self.engine._fit_permutations(permutations, self.population, previous, seed)
        else:
            posterior = fit_mean(permutations, self.population)
        if isinstance(self.design, Owen) and not (self.nested or self.game.noisy):
            posterior = minding_rare_players(posterior, evidence.permutations, self.population)
        if self.nested:
            # The engine's rows are data rows here, and blocks are part of what varies in them.
            posterior = replace(posterior, sources={self._sampled: sum(posterior.sources.values())})
        if bias.any():
            posterior = posterior.with_error(np.outer(bias, bias)[None], MOST_DOF, self._sampled)
        if self.game.generalises:
            posterior = with_data_rows(posterior, permutations, self.game, self.active)
        return self.with_cautions(posterior, previous)

    def as_permutations(self, evidence: Draws) -> tuple[Permutations, Floats]:
        """Each draw's estimate of its row's values, and how far (d,) their mean may be biased."""
        rows, found = evidence.permutations.rows, evidence.permutations.contributions
        if isinstance(self.design, KernelPairs):
            found = kernel_estimates(evidence.plans, found, evidence.totals)
        found = reweighted(found, rows, evidence.blocks)
        bias = np.zeros((1, self.game.n_players, 1))
        if self.nested:
            found, bias = found[..., :1], found[..., 1:]
        if not self.game.noisy:
            found = adding_up(found, self.population.totals[rows])
            bias = adding_up(bias, np.zeros((len(bias), 1)))
        estimates = replace(evidence.permutations, contributions=found)
        return estimates, BIAS_MARGIN * bias[..., 0].mean(axis=0)

    @property
    def _sampled(self) -> str:
        return "coalitions" if self.game.price == 1 else "coalitions and background rows"

    def _spent_out(self, posterior: Posterior) -> bool:
        return self.game.generalises and posterior.trusted and posterior.reducible_share < SPENT_OUT

    def _block(self, rows: float, least: int = 0) -> int:
        """The background rows behind each value, in a run that asks `rows` for each coalition.

        Blocks grow with the run, so that their bias falls faster than the noise does.
        """
        game = self.game
        if not self.nested:
            return game.price
        size = max(SMALLEST_BLOCK, rows ** (1 / 3), least)
        if not game.noisy and game.price <= 2 * size:
            return game.price
        return GROUPS * round(size / GROUPS)

    def _unbiased_block(self, evidence: Draws, posterior: Posterior, growth: float) -> int:
        """The block whose bias would be minor once the run has grown by that factor.

        The last block's bias is measured, and taken to fall as 1 / block.
        """
        block = int(evidence.blocks[-1])
        biases = evidence.permutations.contributions[evidence.blocks == block, :, 1]
        square = (biases.mean(axis=0) ** 2 - biases.var(axis=0) / max(len(biases) - 1, 1)).sum()
        variance = np.trace(posterior.scale[0]) * (1 - posterior.reducible_share * (1 - 1 / growth))
        excess = BIAS_MARGIN**2 * square / (BIAS_SHARE * variance) if variance > 0 else 0
        return int(block * np.clip(excess, 1, 16) ** 0.5)

    def _round(self, evidence: Draws, posterior: Posterior | None, room: int) -> tuple[int, int]:
        """The next round's draws and their block, whose product is at most `room`."""
        count, used = next_count(evidence.permutations, self.population, self.testing), 0
        count = max(count, self.round_size // self.length)
        if self.nested:
            used = int(evidence.blocks.sum())
        least, coming = 0, min(used // 2, room) if self.testing else room
        if isinstance(self.game, NestedGame):
            least = self.game.least_block
            if posterior is not None and used:
                least = max(least, self._unbiased_block(evidence, posterior, 1 + coming / used))
        block = self._block(used + coming, min(least, (used + room) // FEWEST_DRAWS))
        if self.nested and self.testing and used:
            count = max(used // (2 * block), 4)
        if len(evidence) == 0 and room < least_permutations(self.population) * block:
            block = self._block(0)
        if self.nested and not self.testing and not used:
            count = min(count, max(room // (4 * block), 8))  # later blocks can then be larger
        if block > 1:
            count = min(count, max(MOST_HELD // (self.length * block), 8))
        return min(count, room // block), block

    def _ask(
        self, game: Game, rows: Ints, plans: Plans, block: int, rng: np.random.Generator
    ) -> Step[tuple[Floats, Floats]]:
        """What the design reads of each draw, and each draw's total."""
        design, length = self.design, self.length
        if isinstance(game, NestedGame):
            game, rows = game.on_blocks(rows, block, rng), np.arange(len(rows))

        def cells(start: int, stop: int) -> tuple[Ints, Bools]:
            draws, places = np.divmod(np.arange(start, stop), length)
            coalitions = design.coalitions(
                plans, draws, np.minimum(places, max(design.size - 1, 0))
            )
            coalitions[places == design.size] = False
            coalitions[places == design.size + 1] = True
            return rows[draws], coalitions

        def read(values: Floats) -> tuple[Floats, Floats]:
            values = values.reshape(len(rows), length, -1)
            if game.noisy:
                empty, full = values[:, -2], values[:, -1]
            else:
                empty, full = game.empty[rows], np.broadcast_to(game.full, game.empty.shape)[rows]
            inner = values[:, : design.size]
            return design.read(plans, inner, empty[:, None], full[:, None]), full - empty

        return game.ask(len(rows) * length, cells).then(read)
