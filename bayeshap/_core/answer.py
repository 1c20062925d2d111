"""What a result reports of one game, whatever found it. It is never computed again."""

from __future__ import annotations

import hashlib
import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from bayeshap._core.posterior import Posterior
from bayeshap._core.types import Floats, Ints

Reason = Literal["exact", "met", "tied", "budget", "time", "interrupted"]


@dataclass(frozen=True)
class Round:
    """A round's posterior in brief, over all features."""

    spent: int  # evaluations so far
    mean: Floats  # (d, k)
    spread: Floats  # (d, k)
    dof: Floats  # (d, k)
    trusted: bool


@dataclass(frozen=True)
class Outlook:
    """How an estimator expects its widths to fall, which is all that the forecast knows of it.

    The powers were measured on real models' games and on generated ones. The fall over a run's
    own few rounds is too noisy to improve on them.
    """

    power: float = 0.56  # widths fall as evaluations ** -power
    log_sd: float = 0.12  # of that power, between runs
    room: float = math.inf  # the growth past which widths fall only as evaluations ** -0.5
    # The share of the background rows sampled so far. None where it is coalitions that run out.
    seen: float | None = 0.0
    # The size of the evidence now and after each later round. Empty: it grows by half each round.
    sizes: tuple[int, ...] = ()
    aims: bool = False  # whether rounds are cut to what a rule on the width still lacks
    gains_dof: bool = True  # whether the degrees of freedom grow with the evaluations
    # Each player's share of the evaluations so far. What is left went on a screen, and won't grow.
    shares: tuple[float, ...] = ()
    # Where values can be measured singly, the least share of an even sample that each one keeps.
    floor: float | None = None
    setup: int = 0  # the evaluations of a screen that a rule would still ask for


@dataclass(frozen=True)
class Diagnostics:
    """What `diagnose` reads from a run's evaluations, for an answer that is kept without them."""

    held_out: tuple[int, int] | None  # observations within their 95% prediction, and all of them
    game_cautions: tuple[str, ...]  # those of the posterior's that are about what is explained


@dataclass(frozen=True, kw_only=True)
class Answer:
    base: Floats  # (k,) value of no player
    prediction: Floats  # (k,) value of all players
    n_features: int
    players: Ints  # the features that are not known to be null; `fit` covers these
    key: int  # the game's, which keys the randomness
    estimator: str
    upfront: int  # evaluations charged before the first round
    spent: int  # all evaluations charged, those included
    exact_at: float = math.inf  # `spent` at which the answer would be exact
    fit: Posterior | None = None  # None until a first round has ended
    history: tuple[Round, ...] = ()
    reason: Reason = "interrupted"
    outlook: Outlook | None = None  # None where no rounds led to the answer
    untested: bool = False  # whether the budget had no room to test the model for randomness
    diagnostics: Diagnostics | None = None  # set where the evaluations were left out

    @property
    def posterior(self) -> Posterior:
        """Over all features."""
        if self.fit is None:
            raise ValueError("This run ended before its first round. Go on with refine(model).")
        return self.fit.embedded(self.players, self.n_features)

    @property
    def looks(self) -> int:
        """How many posteriors a rule could have judged before the present one."""
        return sum(past.trusted for past in self.history[:-1])

    def rng(self, seed: int) -> np.random.Generator:
        """For draws. It is keyed by the estimate too, so that those of two results for the same
        row are independent. Its last digits, which may depend on the batch, have no say."""
        mean = self.posterior.mean
        largest = np.abs(mean).max() or 1.0
        coarse = np.append(np.round(mean / largest, 5), np.round(np.log(largest), 5)) + 0.0
        estimate = hashlib.blake2b(coarse.astype("<f8").tobytes(), digest_size=8)
        return np.random.default_rng([seed, self.key, int.from_bytes(estimate.digest())])
