"""The NumPyro model, and NUTS compiled once for each number of features and each prior."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import jax
import jax.numpy as jnp
import joblib
import numpy as np
import numpyro
from jax.flatten_util import ravel_pytree
from jax.scipy.special import gammaln
from numpyro import distributions, handlers
from numpyro.infer.hmc import hmc
from numpyro.infer.util import potential_energy

from bayeshap._core.query import UserFunction
from bayeshap._core.types import Floats
from bayeshap._estimators.nuts.data import BANDS, LEAST_NOISE, Data

Array = Any  # traced JAX arrays, as the fields of `Data` are too in here
Prior = str | Callable[[Any], Any] | None
Point = tuple[dict[str, Array], dict[str, Array]]  # our coordinates, and the user's prior's


@dataclass(frozen=True)
class _Own:
    """The user's prior as a model of the padded values. Equal ones share a compiled program."""

    prior: UserFunction
    d: int
    digest: str = ""  # of what it computes now: it may read variables that change

    def __call__(self, padded: Array) -> None:
        returned = self.prior(padded[: self.d])
        if isinstance(returned, distributions.Distribution):
            numpyro.sample("bayeshap values", returned, obs=padded[: self.d])


def sample(
    data: Data,
    prior: Prior,
    n_features: int,
    draws: int,
    warmup: int,
    chains: int,
    target_accept: float,
    rng: np.random.Generator,
) -> tuple[Floats, dict[str, Any]]:
    """(chains, draws, d) the values less the conjugate mean, and statistics under ArviZ's names."""
    with jax.enable_x64(True):
        if isinstance(prior, UserFunction):
            prior = _traced(_Own(prior, n_features))
        run, arrays = _compiled(prior, draws, warmup), jax.device_put(data)
        seeds = rng.integers(2**31, size=chains)
        runs = [jax.device_get(run(seed, arrays, target_accept)) for seed in seeds]
    moves, stats = jax.tree.map(lambda *each: np.stack(each), *runs)
    if not (np.isfinite(moves).all() and np.isfinite(stats["lp"]).all()):
        raise ValueError(
            "NUTS found no values with a finite density. The prior must allow the values that "
            "the evaluations point to, negative ones and exact zeros among them."
        )
    stats["tree_depth"] = np.log2(np.maximum(stats["n_steps"], 1)).astype(int) + 1
    return (data.shift + moves) * data.unit, stats


def check_prior(prior: UserFunction, d: int) -> None:
    """Raise if the user's prior can't be a prior on d values. No model call has been made yet."""
    if prior.function is None:
        prior()
    with jax.enable_x64(True):
        _latents(_Own(prior, d))


def _traced(prior: _Own) -> _Own:
    """The prior with the digest of its program and of every number that it has read."""
    latents = {name: jnp.zeros(shape) for name, shape in _latents(prior).items()}
    # A new function each time, since JAX keeps the trace of one that it has seen.
    energy = jax.jit(lambda values, latents: potential_energy(prior, (values,), {}, latents))
    traced = energy.trace(jnp.zeros(prior.d), latents)
    parts = list(latents), traced.lower().as_text(), list(_constants(traced.jaxpr))
    return replace(prior, digest=joblib.hash(parts, "sha1"))


def _constants(jaxpr: Any) -> Iterator[Array]:
    """The arrays that a program closes over. JAX 0.12 leaves those over 1 kB out of its text."""
    yield from getattr(jaxpr, "consts", ())
    for inner in jax.tree.leaves([equation.params for equation in jaxpr.eqns]):
        if hasattr(inner, "eqns"):
            yield from _constants(inner)


@lru_cache(maxsize=16)
def _compiled(prior: Prior, draws: int, warmup: int) -> Callable[..., Any]:
    # NumPyro's MCMC object compiles anew for each data set. Here the data are arguments.
    def run(seed: Array, data: Data, target_accept: Array) -> Any:
        d = len(data.centre)
        shapes = {"v": (d,), "scale": (), "noise": (BANDS,), "tail": ()}
        if prior == "horseshoe":
            shapes |= {"local": (d,), "global": ()}
        theirs = _latents(prior) if isinstance(prior, _Own) else {}
        point = tuple({name: jnp.zeros(part[name]) for name in part} for part in (shapes, theirs))
        origin, unravel = ravel_pytree(point)
        start_key, key = jax.random.split(jax.random.key(seed, impl="threefry2x32"))
        start = jax.random.uniform(start_key, origin.shape, minval=-1, maxval=1)
        begin, step = hmc(lambda at: -_log_density(unravel(at), data, prior))
        state = begin(start, warmup, step_size=0.3, target_accept_prob=target_accept, rng_key=key)

        def advance(state: Any, _: None) -> tuple[Any, Any]:
            state = step(state)
            return state, (
                state.z,
                {
                    "diverging": state.diverging,
                    "energy": state.energy,
                    "lp": -state.potential_energy,
                    "acceptance_rate": state.accept_prob,
                    "step_size": state.adapt_state.step_size,
                    "n_steps": state.num_steps,
                },
            )

        trace = jax.lax.scan(advance, state, length=warmup + draws)[1]
        points, stats = jax.tree.map(lambda each: each[warmup:], trace)
        return jax.vmap(lambda at: _values(unravel(at)[0], data)[0])(points), stats

    return jax.jit(run, compiler_options=_quick_options())


@lru_cache(maxsize=1)
def _quick_options() -> dict[str, Any]:
    """XLA's older emitters, where it still has them: they halve the time to compile NUTS."""
    options = {"xla_cpu_use_fusion_emitters": False}
    try:
        jax.jit(jnp.negative, compiler_options=options).lower(0.0).compile()
    except jax.errors.JaxRuntimeError:
        return {}
    return options


def _log_density(point: Point, data: Data, prior: Prior) -> Array:
    """The log density, in coordinates in which the posterior is near a standard normal."""
    ours, theirs = point
    moves, v, density = _values(ours, data)
    _, log_noise, log_typical = _scales(ours, data)
    log_scale = ours["scale"] / jnp.sqrt(2 * data.dof)
    used = data.counts > 0
    # The squared scale is inverse chi-square, and the bands' log noise is normal about its mean.
    density -= data.dof * (log_scale + jnp.expm1(-2 * log_scale) / 2)
    apart = log_noise - jnp.sum(log_noise * used) / jnp.maximum(used.sum(), 1)
    density -= jnp.sum(jnp.where(used, apart, ours["noise"]) ** 2) / 2
    # The Student-t has 2 + Gamma(2, 0.1) degrees of freedom.
    excess = jnp.exp(ours["tail"] + 2)
    density += jnp.where(data.robust, 2 * ours["tail"] - excess / 10, -(ours["tail"] ** 2) / 2)
    density -= jnp.sum((data.unscored @ v) ** 2) / 2
    variances = jnp.exp(2 * log_noise) + LEAST_NOISE**2
    density += _likelihood((v * jnp.exp(log_typical), variances, 2 + excess), data)
    density += (data.free.sum() - 1) * log_typical  # the Jacobian of v
    density += jnp.sum(used * (2 * log_noise - jnp.log(variances)))  # no mass below the floor
    if callable(prior):
        values = (data.centre + moves) * data.unit
        density -= potential_energy(prior, (values,), {}, theirs)
    return density


def _scales(ours: dict[str, Array], data: Data) -> tuple[Array, Array, Array]:
    """Logarithms: of the values' scale, of each band's noise, and of the regression's scale."""
    n = data.counts.sum()
    left = data.counts * (1 - (data.free.sum() - 1) / jnp.maximum(n, 1))
    moved = ours["noise"] / jnp.sqrt(2 * left + 1)
    # Noisy bands make up the values' variance, and quiet ones the regression's precision.
    loud, quiet = (data.counts * jnp.exp(power * data.log_noise) + 1e-30 for power in (2, -2))
    of_values = (n > 0) * jnp.log(loud @ jnp.exp(2 * moved) / loud.sum()) / 2
    typical = (n > 0) * (quiet @ moved) / quiet.sum()
    return ours["scale"] / jnp.sqrt(2 * data.dof) + of_values, data.log_noise + moved, typical


def _values(ours: dict[str, Array], data: Data) -> tuple[Array, Array, Array]:
    """The values less the centre, their whitened form v, and the horseshoe's log density."""
    log_scale = _scales(ours, data)[0]
    scale = jnp.exp(log_scale)
    if "local" not in ours:
        return scale * (data.root @ ours["v"]), ours["v"], jnp.zeros(())
    # Each value is placed by its shrinkage, as if the likelihood were independent between
    # values. That avoids the horseshoe's funnel for values near zero and far from it alike.
    free, count = data.free > 0, data.free.sum()
    errors = jnp.where(free, jnp.sum(data.root**2, axis=1), 1.0)
    sizes = data.centre**2 + errors
    usual = jnp.sum(free * jnp.log(sizes)) / jnp.maximum(2 * count, 1)
    log_global = usual - 1 + ours["global"] / 2
    # A clear value pins its own scale, and that of a value near zero follows the global one.
    clear = data.centre**2 / (data.centre**2 + 9 * errors)
    log_own = ours["local"] + clear * jnp.log(sizes) / 2 + (1 - clear) * log_global
    own, errors = jnp.exp(2 * log_own), errors * scale**2
    pull = errors / (own + errors)
    spread = jnp.sqrt(own * pull)
    norm = jnp.sum(free * spread**2) + (count == 0)
    along = jnp.sum(free * spread * ours["v"]) / jnp.sqrt(norm)  # the total fixes this direction
    moves: Array = free * (spread * ours["v"] - pull * data.centre)
    moves -= moves.sum() * free * spread**2 / norm
    terms = jnp.log(spread) - log_own - (data.centre + moves) ** 2 / (2 * own)
    terms += _log_half_cauchy(log_own - log_global)
    density = jnp.sum(jnp.where(free, terms, -(ours["v"] ** 2 + ours["local"] ** 2) / 2))
    density += _log_half_cauchy(log_global - usual) - along**2 / 2 - jnp.log(norm) / 2
    density -= (count - 1) * log_scale
    return moves, data.inverse @ moves / scale, density


def _log_half_cauchy(log_x: Array) -> Array:
    """The log density of the logarithm of a half-Cauchy variable, up to a constant."""
    return -jnp.logaddexp(log_x, -log_x)


Noise = tuple[Array, Array, Array]  # the regression's move, each band's variance, the t's dof


def _scored(noise: Noise, data: Data) -> tuple[Array, Noise]:
    """The observations' log likelihood, and its gradient, over as many blocks as are in use."""

    def block(noise: Noise, index: Array) -> Array:
        move, variances, dof = noise
        residuals = data.residuals[index] - data.design[index] @ move
        squares = jnp.sum(data.bands[index] / variances, axis=1) * residuals**2
        return -jnp.where(data.robust, (dof + 1) * jnp.log1p(squares / dof), squares).sum() / 2

    def constants(noise: Noise) -> Array:
        _, variances, dof = noise
        each = gammaln((dof + 1) / 2) - gammaln(dof / 2) - jnp.log(dof / 2) / 2
        return jnp.sum(data.counts * (data.robust * each - jnp.log(variances) / 2))

    def add(index: Array, total: Any) -> Any:
        return jax.tree.map(jnp.add, total, jax.value_and_grad(block)(noise, index))

    found: tuple[Array, Noise] = jax.lax.fori_loop(
        0, data.blocks, add, jax.value_and_grad(constants)(noise)
    )
    return found


# JAX can't differentiate a loop of unknown length in reverse, so the loop brings its gradient.
@jax.custom_vjp
def _likelihood(noise: Noise, data: Data) -> Array:
    return _scored(noise, data)[0]


_likelihood.defvjp(_scored, lambda slope, out: (jax.tree.map(lambda g: g * out, slope), None))


def _latents(prior: _Own) -> dict[str, tuple[int, ...]]:
    """The unconstrained shape of each parameter that the user's prior samples."""
    shapes, d = {}, prior.d

    def look(values: Array) -> None:
        trace = handlers.trace(handlers.seed(prior, 0)).get_trace(values)
        sites = [site for site in trace.values() if site["type"] == "sample"]
        if not any(site["is_observed"] for site in sites):
            raise ValueError("it neither observes the values nor returns their distribution")
        for site in sites:
            site["fn"].log_prob(site["value"])
            if not site["is_observed"]:
                if site["fn"].is_discrete:
                    raise ValueError(f"{site['name']!r} is discrete, and NUTS needs gradients")
                to_support = distributions.biject_to(site["fn"].support)
                shapes[site["name"]] = tuple(to_support.inverse_shape(jnp.shape(site["value"])))

    try:
        jax.eval_shape(look, jax.ShapeDtypeStruct((d,), jnp.float64))  # type: ignore[no-untyped-call]
    except Exception as error:
        raise ValueError(
            f"prior failed on an array of {d} values: {error}. It must be a NumPyro model such as "
            f"lambda values: numpyro.sample('values', Laplace(0, 1), obs=values)."
        ) from error
    return shapes
