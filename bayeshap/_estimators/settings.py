"""The options that every entry point takes."""

from __future__ import annotations

import os
import time
from dataclasses import dataclass, field, replace

from bayeshap._core.checks import one_of, whole
from bayeshap._core.prepared import Prepared
from bayeshap._estimators.engine import Engine
from bayeshap._stopping.rule import Rule, checked_order
from bayeshap._stopping.width import Width

METHODS = ("bayes", "kernel", "permutation", "owen", "exact", "meta")
SLOW_BUDGET, SLOW_PER_PLAYER = 2048, 16  # the default for texts and images


@dataclass(frozen=True)
class Settings:
    """The options that decide the answer, as the user gave them. A result keeps them."""

    budget: int | None = None
    until: Rule | None = None
    method: str = "bayes"
    engine: Engine | None = None
    sampler: str = "active"
    seed: int = 0
    antithetic: bool = True
    noisy: bool = False
    rounds: int | None = field(default=None, kw_only=True)
    order: int = field(default=1, kw_only=True)

    def __post_init__(self) -> None:
        if self.budget is not None:
            # A budget that is too small is refused later, when the least that works is known.
            object.__setattr__(self, "budget", whole("budget", self.budget, least=0))
        if self.rounds is not None:
            object.__setattr__(self, "rounds", whole("rounds", self.rounds))
        object.__setattr__(self, "seed", whole("seed", self.seed, least=0))
        one_of("method", self.method, METHODS)
        one_of("sampler", self.sampler, ("active", "random"))
        one_of("antithetic", self.antithetic, (True, False))
        one_of("noisy", self.noisy, (True, False))
        if not isinstance(self.until, Rule | None):
            raise TypeError(
                f"until must be a stopping rule such as Width(relative=0.05), Sign() or TopK(3), "
                f"not {self.until!r}."
            )
        if not isinstance(self.engine, Engine | None):
            raise TypeError(f"engine must be Conjugate(...) or NumPyro(...), not {self.engine!r}.")
        if self.method != "bayes" and self.engine is not None and self.engine._has_options:
            raise ValueError(
                f"method={self.method!r} has no priors. Leave out engine, or use method='bayes'."
            )
        if not self.antithetic and self.method not in ("permutation", "owen"):
            raise ValueError("antithetic=False needs method='permutation' or method='owen'.")
        object.__setattr__(self, "order", checked_order(self.order, self.until))
        if self.noisy and self.method == "exact":
            raise ValueError("A noisy model has no exact answer. Leave out method='exact'.")

    @property
    def rule(self) -> Rule | None:
        """The rule in force: none where a budget alone is given."""
        if self.until is None and self.budget is None:
            values = Width(relative=0.05)
            return values if self.order == 1 else values & Width(relative=0.2, of="interactions")
        return self.until


def for_slow_model(settings: Settings, n_players: int) -> Settings:
    """The settings for a model of texts or images, which takes long for each input.

    Where the user gave no budget or rule, and the game is too large to enumerate, the budget is
    half the usual default.
    """
    chosen = settings.budget is not None or settings.until is not None or settings.noisy
    if chosen or settings.method != "bayes" or 2**n_players <= SLOW_BUDGET:
        return settings
    return replace(
        settings, budget=max(SLOW_BUDGET, SLOW_PER_PLAYER * n_players), until=settings.rule
    )


@dataclass(frozen=True)
class Execution:
    """The options that decide how the work is done, and, but for `seconds`, never the answer."""

    batch_size: int | None = None
    n_jobs: int | None = None
    progress: bool | None = None
    checkpoint: str | os.PathLike[str] | None = None
    prepared: Prepared | None = field(default=None, kw_only=True)  # an Explainer's
    seconds: float | None = field(default=None, kw_only=True)
    started: float = field(default_factory=time.time, kw_only=True)  # a clock that workers share
    # Where a call is solved in parts, such as its texts:
    later_parts: int = field(default=0, kw_only=True)
    notices: list[str] = field(default_factory=list, kw_only=True)  # given so far, by any part

    def __post_init__(self) -> None:
        if self.batch_size is not None:
            object.__setattr__(self, "batch_size", whole("batch_size", self.batch_size))
