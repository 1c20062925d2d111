"""The default engine: a closed-form Student-t posterior."""

from __future__ import annotations

from dataclasses import dataclass, replace
from numbers import Real
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from bayeshap._core.evidence import Pairs, Permutations
from bayeshap._core.population import Population
from bayeshap._core.posterior import Posterior
from bayeshap._core.types import Floats, Ints
from bayeshap._estimators.coalitions.regression import Noise, Regression, require_regression
from bayeshap._estimators.coalitions.sparse.fit import fit_coalitions
from bayeshap._estimators.engine import Engine
from bayeshap._estimators.permutations.fit import fit_permutations
from bayeshap._estimators.priors import cut, plain, spread_out, with_prior


@dataclass(frozen=True, kw_only=True)
class Conjugate(Engine):
    """Bayesian Kernel SHAP with a closed-form posterior: the default engine.

    The defaults have no units, and give intervals that are calibrated against exact values.
    An informative prior that is wrong makes the intervals wrong too. No prior changes an
    answer that is exact.

    Parameters
    ----------
    prior_mean : float or array of shape (features,) or (features, outputs), optional
        Where the values are expected to lie, in the units of the model's output. Zero if only
        `prior_scale` is given.
    prior_scale : float or array of shape (features,) or (features, outputs), optional
        The prior standard deviation of each value. By default the prior is vague: flat or,
        given a `prior_mean`, as wide as the distance between that and the estimate.
    n0, s0 : float, optional
        A scaled inverse-chi-square prior on the noise, worth `n0` observations with standard
        deviation `s0`. The noise is what the regression leaves unexplained of one evaluation.
        Give both or neither. With `interactions=False` this is the textbook
        normal-inverse-chi-square model, in which `prior_scale` holds for a noise of `s0`, and
        grows and shrinks with the noise.
    noise : float, optional
        The standard deviation of the noise, if it is known: the normal-normal model.
    interactions : bool, default True
        Model the interactions between features, which makes the error several times smaller on
        most models. False keeps the plain regression.

    Examples
    --------
    >>> Conjugate(prior_mean=[1, 0, 0], prior_scale=0.5).prior_mean
    (1.0, 0.0, 0.0)
    """

    prior_mean: ArrayLike | None = None
    prior_scale: ArrayLike | None = None
    n0: float | None = None
    s0: float | None = None
    noise: float | None = None
    interactions: bool = True

    def __post_init__(self) -> None:
        for name in ("prior_mean", "prior_scale"):
            prior = plain(name, getattr(self, name), positive=name == "prior_scale")
            object.__setattr__(self, name, prior)
        for name in ("n0", "s0", "noise"):
            given = getattr(self, name)
            if given is not None and (isinstance(given, bool) or not isinstance(given, Real)):
                raise TypeError(f"{name} must be one positive number, not {given!r}.")
            object.__setattr__(self, name, plain(name, given, positive=True))
        if not isinstance(self.interactions, bool | np.bool_):
            raise TypeError(f"interactions must be True or False, not {self.interactions!r}.")
        object.__setattr__(self, "interactions", bool(self.interactions))
        if self.noise is not None and (self.n0 is not None or self.s0 is not None):
            raise ValueError(
                "noise says that the noise is known, and n0 and s0 are a prior for when it is "
                "not. Give either noise, or n0 and s0."
            )
        if (self.n0 is None) != (self.s0 is None):
            raise ValueError(
                "n0 and s0 go together: the prior on the noise is worth n0 observations with "
                "standard deviation s0. Give both or neither."
            )

    @property
    def _has_options(self) -> bool:
        return self != Conjugate()

    @property
    def _takes_singles(self) -> bool:
        return self.interactions and self.noise is None and self.n0 is None

    def _for_players(self, players: Ints, n_players: int) -> Self:
        return replace(
            self,
            prior_mean=cut("prior_mean", self.prior_mean, players, n_players),
            prior_scale=cut("prior_scale", self.prior_scale, players, n_players),
        )

    def _fit_pairs(self, evidence: Pairs, previous: Posterior | None, seed: int) -> Posterior:
        if evidence.n_players == 1:
            return self._with_prior(Posterior.certain(evidence.total[None]))
        noise = Noise(np.inf, self.noise) if self.noise else Noise(self.n0 or 0, self.s0 or 0)
        if self.interactions:
            return self._with_prior(fit_coalitions(evidence, previous, noise, seed))
        require_regression(evidence, "Conjugate(interactions=False)")
        regression = Regression(evidence.coalitions)
        flat = regression.posterior(evidence, noise)
        if flat.exact or self.s0 is None or self.prior_scale is None:
            return self._with_prior(flat)
        # In the normal-inverse-chi-square model, the prior on the values scales with the noise.
        centre, sd = self._prior(flat)
        estimated = regression.noise(evidence, noise)
        return with_prior(flat, centre, sd * estimated / self.s0, tied_to_noise=True)

    def _fit_permutations(
        self, evidence: Permutations, population: Population, previous: Posterior | None, seed: int
    ) -> Posterior:
        flat = fit_permutations(
            evidence, population, previous, n0=self.n0, s0=self.s0, noise=self.noise
        )
        return self._with_prior(flat)

    def _with_prior(self, flat: Posterior) -> Posterior:
        if self.prior_mean is None and self.prior_scale is None:
            return flat
        centre, sd = self._prior(flat)
        return flat if flat.exact else with_prior(flat, centre, sd)

    def _prior(self, flat: Posterior) -> tuple[Floats, Floats]:
        """(d, k) each: the prior's mean and standard deviation."""
        d, k = flat.mean.shape
        centre = spread_out("prior_mean", self.prior_mean or 0.0, d, k)
        if self.prior_scale is not None:
            sd = spread_out("prior_scale", self.prior_scale, d, k)
        else:
            distance = np.sqrt(((flat.mean - centre) ** 2 + flat.spread**2).mean(axis=0))
            sd = np.broadcast_to(np.where(distance > 0, distance, 1.0), (d, k))
        return centre, sd
