"""The engine that samples the posterior with NumPyro's NUTS. It imports without JAX."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from importlib import import_module
from typing import Any, Self, cast

import numpy as np

from bayeshap._core.checks import one_of, probability, whole
from bayeshap._core.evidence import Pairs, Permutations
from bayeshap._core.population import Population
from bayeshap._core.posterior import Posterior
from bayeshap._core.query import UserFunction
from bayeshap._core.types import Floats, Ints
from bayeshap._estimators.coalitions.regression import require_regression
from bayeshap._estimators.conjugate import Conjugate
from bayeshap._estimators.engine import Engine
from bayeshap._estimators.nuts.data import Regression, from_pairs, from_permutations, standardised

# They hold no figures, so that a batch of rows warns of each once.
DIVERGED = (
    "NUTS had divergent transitions, so its draws may miss a part of the posterior. Raise "
    "NumPyro(target_accept=...), or use a smoother prior. result.refit(engine) needs no model call."
)
UNMIXED = (
    "R-hat is over 1.01 for some values: the chains of NUTS disagree. Raise NumPyro(draws=..., "
    "warmup=...). result.refit(engine) needs no model call."
)


@dataclass(frozen=True, kw_only=True)
class NumPyro(Engine):
    """Bayesian Kernel SHAP by NUTS, for priors and noise that have no closed form.

    With its defaults this is the conjugate model, and agrees with `Conjugate()` within Monte
    Carlo error. Each option changes one part of that model. None changes an exact answer.
    It needs the extra: `pip install "bayeshap[numpyro]"`.

    Parameters
    ----------
    likelihood : {"normal", "student_t"}
        The distribution of the noise: what the regression leaves unexplained of an evaluation.
        `"student_t"` discounts outlying evaluations. That suits a model that sometimes returns
        a wrong number. Where the outliers are real, it moves the estimate off the Shapley value.
    noise : {"constant", "by_size"}
        Whether the noise has one scale, or one for each band of coalition sizes. It makes no
        difference on the permutation estimator, where each observation spans every size.
    prior : "horseshoe" or callable, optional
        The prior on the values, flat by default. `"horseshoe"` is for many features of which
        few matter. A callable is a NumPyro model of `values`, an array with one entry for each
        feature, in the units of the output. It observes them, as in
        `numpyro.sample("values", Laplace(0, 1), obs=values)`, or returns their distribution,
        and may sample continuous parameters of its own. It applies to each output by itself.
    interactions : bool, optional
        As for `Conjugate`. By default True, but False with `"student_t"`, since the model of
        interactions would bend to the outliers before they could be discounted.
    draws, warmup, chains : int
        The draws that each chain keeps, those it discards first, and the number of chains.
    target_accept : float
        NUTS's target acceptance rate. A higher one takes smaller steps, and diverges less.

    Examples
    --------
    >>> engine = NumPyro(prior="horseshoe", draws=2000)
    >>> engine.likelihood, engine.chains
    ('normal', 4)

    Pass it as `explain(..., engine=engine)`, or fit a finished result by `result.refit(engine)`.
    """

    likelihood: str = "normal"
    noise: str = "constant"
    prior: str | Callable[[Any], Any] | None = None
    interactions: bool | None = None
    draws: int = 1000
    warmup: int = 300
    chains: int = 4
    target_accept: float = 0.85

    def __post_init__(self) -> None:
        one_of("likelihood", self.likelihood, ("normal", "student_t"))
        one_of("noise", self.noise, ("constant", "by_size"))
        prior = self.prior
        if hasattr(prior, "log_prob"):
            raise TypeError("Wrap the distribution in a function: prior=lambda values: Normal().")
        if callable(prior) and not isinstance(prior, UserFunction):
            prior = UserFunction("prior", prior)
        elif not (prior is None or callable(prior) or str(prior) == "horseshoe"):
            raise ValueError(
                f"prior must be 'horseshoe' or a NumPyro model of the values, not {prior!r}."
            )
        given = self.likelihood == "normal" if self.interactions is None else self.interactions
        checked = {
            "prior": prior,
            "interactions": Conjugate(interactions=given).interactions,
            "draws": whole("draws", self.draws, least=10),
            "warmup": whole("warmup", self.warmup, least=10),
            "chains": whole("chains", self.chains),
            "target_accept": probability("target_accept", self.target_accept),
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    @property
    def _conjugate(self) -> Conjugate:
        """The closed-form model that this one departs from."""
        return Conjugate(interactions=bool(self.interactions))

    def _draft(self, testing: bool) -> Engine | None:
        # A prior may meet the rule rounds before the flat posterior does.
        return None if testing and self.prior is not None else self._conjugate

    def _for_players(self, players: Ints, n_players: int) -> Self:
        try:
            import_module("numpyro")
        except ImportError as error:
            raise ImportError(
                'The NumPyro engine needs NumPyro and JAX: pip install "bayeshap[numpyro]"'
            ) from error
        from bayeshap._estimators.nuts.model import check_prior

        if isinstance(self.prior, UserFunction):
            check_prior(self.prior, n_players)
        options = {field.name: getattr(self, field.name) for field in fields(NumPyro)}
        return cast(Self, _Embedded(**options, players=tuple(players.tolist()), width=n_players))

    def _positions(self, d: int) -> tuple[Ints, int]:
        """Where the evidence's players stand among all features, and how many those are."""
        return np.arange(d), d

    def _fit_pairs(self, evidence: Pairs, previous: Posterior | None, seed: int) -> Posterior:
        require_regression(evidence, "NumPyro")
        flat = self._conjugate._fit_pairs(evidence, previous, seed)
        if flat.exact or (self.likelihood, self.noise) == ("normal", "constant"):
            return self._sampled(flat, None, seed)
        regressions = from_pairs(evidence, flat, bool(self.interactions), self.noise == "by_size")
        return self._sampled(flat, regressions, seed)

    def _fit_permutations(
        self, evidence: Permutations, population: Population, previous: Posterior | None, seed: int
    ) -> Posterior:
        flat = self._conjugate._fit_permutations(evidence, population, previous, seed)
        if flat.exact or self.likelihood == "normal":
            return self._sampled(flat, None, seed)
        return self._sampled(flat, from_permutations(evidence, population), seed)

    def _sampled(
        self, flat: Posterior, regressions: Sequence[Regression] | None, seed: int
    ) -> Posterior:
        """The posterior under this engine's options, given the conjugate one."""
        if flat.exact:
            return flat
        from bayeshap._estimators.nuts.model import sample

        d, k = flat.mean.shape
        players, width = self._positions(d)
        moves, stats = np.empty((self.chains, self.draws, d, k)), []
        for output in range(k):
            rng = np.random.default_rng([seed, output])
            regression = None if regressions is None else regressions[output]
            data, besides = standardised(
                flat, output, regression, self.likelihood == "student_t", players, width
            )
            found, stat = sample(
                data,
                self.prior,
                width,
                self.draws,
                self.warmup,
                self.chains,
                self.target_accept,
                rng,
            )
            # The likelihood knows nothing of these errors, so they are drawn apart from NUTS.
            shape = self.chains, self.draws, besides.shape[1]
            errors = rng.standard_t(flat.dof[:, output].mean(), shape)
            moves[..., output] = (
                found[..., players] + (errors - errors.mean(axis=(0, 1))) @ besides.T
            )
            stats.append(stat)
        return _posterior(flat, moves, joint_statistics(stats))


@dataclass(frozen=True, kw_only=True)
class _Embedded(NumPyro):
    """Null players keep their places: all rows share one program, and a prior sees all features."""

    players: tuple[int, ...]
    width: int

    def _positions(self, d: int) -> tuple[Ints, int]:
        return np.array(self.players, int), self.width


def joint_statistics(stats: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """The statistics of independent runs, as those of one run."""
    ways: dict[str, Any] = {"diverging": np.any, "tree_depth": np.max}
    ways |= {"acceptance_rate": np.mean, "step_size": np.min}
    return {
        name: ways.get(name, np.sum)([each[name] for each in stats], axis=0) for name in stats[0]
    }


def _posterior(flat: Posterior, moves: Floats, stats: dict[str, Any]) -> Posterior:
    pool = moves.reshape(-1, *flat.mean.shape)
    shift = pool.mean(axis=0)
    apart = (pool - shift).transpose(2, 0, 1)
    scale = apart.transpose(0, 2, 1) @ apart / (len(pool) - 1)
    before = sum(flat.sources.values())
    ratio = float(np.einsum("kjj->", scale)) / before if before > 0 else 1.0
    cautions = (DIVERGED,) * bool(stats["diverging"].any()) + (UNMIXED,) * (_r_hat(moves) > 1.01)
    return replace(
        flat,
        mean=flat.mean + shift,
        scale=scale,
        sources={name: part * ratio for name, part in flat.sources.items()},
        samples=flat.mean + moves,
        sample_stats=stats,
        cautions=flat.cautions + cautions,
    )


def _r_hat(moves: Floats) -> float:
    """The largest rank-normalised R-hat, as ArviZ's summary gives it."""
    from arviz_stats.base import array_stats

    series = moves.reshape(*moves.shape[:2], -1)
    series = series[..., np.ptp(series, axis=(0, 1)) > 0]
    if series.size == 0:
        return 1.0
    if len(series) == 1:  # a lone chain's halves are compared
        series = np.stack(np.split(series[0, : series.shape[1] // 2 * 2], 2))
    series = series / np.ptp(series, axis=(0, 1))
    with np.errstate(divide="ignore"):  # chains that never move have an infinite R-hat
        return float(np.max(array_stats.rhat(series, chain_axis=0, draw_axis=1)))
