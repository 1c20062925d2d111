"""The sparse process's posterior, and its mixture with the one that takes only pairs."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas

from bayeshap._core.evidence import Pairs
from bayeshap._core.posterior import Posterior, State
from bayeshap._core.types import Bools, Floats, Ints
from bayeshap._estimators.coalitions import fit as paired
from bayeshap._estimators.coalitions.calibration import share_left
from bayeshap._estimators.coalitions.models import MOST_LINKED_PLAYERS, WarmStart, capacity
from bayeshap._estimators.coalitions.outputs import standardised
from bayeshap._estimators.coalitions.regression import (
    LEAST_DOF,
    NEARLY_ADDITIVE,
    PAIRS_IF_ADDITIVE,
    Noise,
    has_regression,
    require_regression,
)
from bayeshap._estimators.coalitions.sparse.chain import ChainState, run
from bayeshap._estimators.coalitions.sparse.prior import PRIOR_MEAN, ROUNDING, Prior, Rows
from bayeshap._estimators.coalitions.sparse.process import Later, SparseProcess, added

MOST_ROWS = 2048  # coalitions or pairs in the process, whose cost is their square times d
HANDED_OVER = 4  # pairs for each player, from which the paired process works alone
# With more outputs than this, chains are shorter, and the paired process takes over as soon as it
# can, since its outputs share one fit.
_MANY_OUTPUTS = 32
FEWEST_TRUSTED = 24  # evaluations
_FLAT = 0.02  # of the change that equal shares of the range would give: any less counts as none
_DOF = 6.0  # a value that is thought small may yet be large, so the tails are heavy


@dataclass(frozen=True)
class SparseStart(State):
    """What each output's chain has found, and where it stopped."""

    numbers: Floats  # (k, 2, hyperparameters) the last, and the mean
    variances: Floats  # (k, 2, d) the last, and the main effects' mean squares
    shares: Floats  # (k, d)
    few: Bools  # (k, d)
    weights: Floats  # (k, levels)
    moments: Floats  # (k, 2, d) the values' mean and sd over the chain, in the game's units
    fitted_to: tuple[int, int]  # how many unpaired coalitions and pairs
    paired: WarmStart | None = None  # of the other process in a mixture

    def last(self, output: int) -> ChainState:
        return ChainState(self._prior(output, 0), self.weights[output])

    def typical(self, output: int) -> Prior:
        return self._prior(output, 1)

    def _prior(self, output: int, which: int) -> Prior:
        numbers, variances = self.numbers[output, which], self.variances[output, which]
        return Prior(numbers, variances, self.shares[output], self.few[output])


class Observations:
    """The evidence as rows: the ends, the unpaired coalitions, and the odd parts of the pairs.

    Each distinct output is in units of its range.
    """

    def __init__(self, evidence: Pairs) -> None:
        (singles, worths), d = evidence.singles, evidence.n_players
        given = [
            evidence.full[None],
            evidence.empty[None],
            worths,
            evidence.inside,
            evidence.outside,
        ]
        values, self.columns, units = standardised(np.concatenate(given, dtype=float))
        self.values, self.units = values / 2, 2 * units
        sizes = evidence.coalitions.sum(axis=1)
        self.sizes = np.concatenate([singles.sum(axis=1), sizes, d - sizes]) / d  # of values[2:]
        alone, inside, outside = np.split(self.values, np.cumsum([2 + len(singles), len(evidence)]))
        # Pairs past the capacity go to a regression. Unpaired ones past it wait for complements.
        self.n_singles = min(len(singles), MOST_ROWS)
        self.n_pairs = min(len(evidence), MOST_ROWS - self.n_singles)
        ends = np.repeat([[True], [False]], d, axis=1)
        members = np.concatenate([ends, singles[:MOST_ROWS], evidence.coalitions[: self.n_pairs]])
        self.rows = Rows(members, np.arange(len(members)) >= 2 + self.n_singles)
        odd, self.later_odd = np.split((inside - outside) / 2, [self.n_pairs])
        self.observed = np.concatenate([alone[: 2 + self.n_singles], odd])
        self.later = evidence.coalitions[self.n_pairs :]

    @cached_property
    def outputs(self) -> Ints:
        """An output for each distinct one."""
        return np.unique(self.columns, return_index=True)[1]

    def step(self, column: int) -> float:
        """The least difference between two of an output's values."""
        return float(np.diff(np.unique(self.values[:, column])).min(initial=1))

    def least_noise(self, column: int) -> float:
        """A game of few values, such as 0 and 1, can fit a pattern exactly by chance.

        After n evaluations that keep to a pattern, one in n of the others may still break it by a
        whole step (Laplace's rule of succession). That is counted as noise.

        A steep probability fits by chance too, though its values all differ: any few players
        "explain" why all the small coalitions have the empty one's value, and all the large ones
        the full one's. Its step is the share of the evaluations in those two flat stretches.
        """
        values, flat = self.values[:, column], 0
        for end, distances in ((values[0], 1 - self.sizes), (values[1], self.sizes)):
            alike = np.abs(values[2:] - end) < _FLAT * distances
            flat += int((distances < distances[~alike].min(initial=1)).sum())
        return ROUNDING + max(self.step(column), min(flat / len(values), 1)) ** 2 / len(values)

    def process(self, prior: Prior, column: int) -> SparseProcess:
        prior = replace(prior, least_noise=self.least_noise(column))
        return SparseProcess(prior, self.rows, self.observed[:, column])


def paired_share(n_pairs: int, n_unpaired: int, d: int) -> float:
    """The prior weight of the paired process, in a run that began with single coalitions.

    It is 0 until that process has as many pairs as players, and rises to 1 as they get plentiful.
    With too many players for a link, it is no more accurate than the sparse process, and has none.
    """
    if d > MOST_LINKED_PLAYERS:
        return 0.0
    rise = np.sqrt(np.clip((n_pairs / d - 1) / (HANDED_OVER - 1), 0, 1))
    return float(rise * 2 * n_pairs / max(2 * n_pairs + n_unpaired, 1))


def paired_process_serves(evidence: Pairs) -> bool:
    """Whether that process has a say in this run, now or once it has pairs enough."""
    d = evidence.n_players
    return capacity(d) > 0 if evidence.unpaired is None else paired_share(2 * d, 0, d) > 0


def paired_process_fails(posterior: Posterior) -> bool:
    """Whether a run of pairs should go on with the sparse process, which is several times slower.

    With too many players for a link, the paired process fits a steep threshold badly: its error can
    exceed the values themselves. The sign of that is an error over half their size.
    """
    d, k = posterior.mean.shape
    poor = 4 * (posterior.std**2).sum() > (posterior.mean**2).sum()
    return bool(poor) and d > MOST_LINKED_PLAYERS and k <= _MANY_OUTPUTS


def share_in(evidence: Pairs) -> float:
    d = evidence.n_players
    if evidence.unseen == 0 or (evidence.unpaired is None and capacity(d)):
        return 1.0
    share = paired_share(len(evidence), len(evidence.singles[0]), d)
    if not (share and has_regression(evidence)):
        return 0.0
    return 1.0 if len(evidence.total) > _MANY_OUTPUTS else share


def paired_view(posterior: Posterior | None) -> Posterior | None:
    """The posterior with the paired process's state in place of a mixture's."""
    if posterior is None or not isinstance(posterior.state, SparseStart):
        return posterior
    return replace(posterior, state=posterior.state.paired)


def fit_coalitions(
    evidence: Pairs, previous: Posterior | None, noise: Noise, seed: int
) -> Posterior:
    """The posterior of whichever process suits the evidence, or of both where they meet."""
    share = share_in(evidence)
    if share == 1:
        return paired.fit_interactions(evidence, paired_view(previous), noise)
    if noise.n0:  # a prior on the regression's noise
        require_regression(evidence, "A prior on the noise")
        return paired.fit_interactions(evidence, paired_view(previous), noise)
    sparse = fit_sparse(evidence, previous, seed)
    if share == 0:
        return sparse
    return _mixed(sparse, paired.fit_interactions(evidence, paired_view(previous), noise), share)


def _mixed(sparse: Posterior, other: Posterior, share: float) -> Posterior:
    """Each counts by its prior weight over its variance. They have the same evaluations, so their
    errors are taken to be the same too, and the variances are averaged."""
    ours, theirs = ((each.std**2).sum(axis=0) for each in (sparse, other))
    weight = share * ours / (share * ours + (1 - share) * theirs + 1e-300)
    scale = (1 - weight)[:, None, None] * sparse.scale + weight[:, None, None] * other.scale
    assert isinstance(sparse.state, SparseStart)
    assert isinstance(other.state, WarmStart | None)
    return Posterior(
        (1 - weight) * sparse.mean + weight * other.mean,
        scale,
        1 / ((1 - weight) / sparse.dof + weight / other.dof),
        trusted=other.trusted if weight.mean() > 0.5 else sparse.trusted,
        sources={"coalitions": float(np.einsum("kjj->", scale))},
        state=replace(sparse.state, paired=other.state),
    )


class _Found(NamedTuple):
    """Of one output's chain, in units of that output's range."""

    last: ChainState
    typical: Prior
    means: Floats  # (samples, d) of the values, less the equal share
    variances: Floats  # (d,) within a sample


def fit_sparse(evidence: Pairs, previous: Posterior | None, seed: int) -> Posterior:
    seen, d, k = Observations(evidence), evidence.n_players, len(evidence.total)
    start = previous.state if previous and isinstance(previous.state, SparseStart) else None
    mean, scale = np.tile(evidence.total / d, (d, 1)), np.zeros((k, d, d))
    later = Later(seen.rows.coalitions[2:], seen.later) if len(seen.later) else None
    chains, verdicts = [], []
    for column, output in enumerate(seen.outputs):
        chains.append(chain := _chain(seen, column, start, np.random.default_rng([seed, column])))
        if not seen.units[output]:  # a constant
            continue
        process = seen.process(chain.typical, column)
        own, covariance = process.values()
        found, equal_share = (
            chain.means.mean(axis=0),
            evidence.total[output] / seen.units[output] / d,
        )
        variances = chain.variances + _beyond_the_prior(seen, column, found + equal_share)
        variances += (_extrapolated(chain.typical, seen.rows) * found) ** 2
        covariance = _matched(covariance, chain.means, variances)
        # Fitting p hyperparameters to n observations leaves a variance too small by about p / n.
        # That counts for the share of the values that is still left to the prior.
        unknown = np.trace(covariance) / (np.trace(covariance) + ((found + equal_share) ** 2).sum())
        covariance *= 1 + unknown * len(PRIOR_MEAN) / len(seen.rows)
        if later is not None:
            residuals = seen.later_odd[:, column] - process.predict(seen.later, paired=True)
            move, covariance = later.updated(found - own, covariance, residuals)
            found = own + move
        error = np.sqrt(np.trace(covariance) / (((found + equal_share) ** 2).sum() + 1e-300))
        verdicts.append(_supports_verdict(seen.values[:, column], process, error))
        for alike in np.flatnonzero(seen.columns == column):
            mean[:, alike] += found * seen.units[alike]
            np.multiply(covariance, seen.units[alike] ** 2, out=scale[alike])
    return Posterior(
        mean,
        scale,
        np.full((d, k), np.clip(len(seen.values) / 2, LEAST_DOF, _DOF)),
        trusted=all(verdicts) if verdicts else len(seen.values) >= 2 * PAIRS_IF_ADDITIVE,
        sources={"coalitions": float(np.einsum("kjj->", scale))},
        state=_start([chains[column] for column in seen.columns], seen),
    )


def _start(chains: list[_Found], seen: Observations) -> SparseStart:
    moments = [
        [each.means.mean(axis=0), np.sqrt(each.variances + each.means.var(axis=0))]
        for each in chains
    ]
    return SparseStart(
        np.array([[each.last.prior.numbers, each.typical.numbers] for each in chains]),
        np.array([[each.last.prior.variances, each.typical.variances] for each in chains]),
        np.array([each.last.prior.shares for each in chains]),
        np.array([each.last.prior.few for each in chains]),
        np.array([each.last.weights for each in chains]),
        np.array(moments) * seen.units[:, None, None],
        (seen.n_singles, seen.n_pairs),
    )


def _beyond_the_prior(seen: Observations, column: int, values: Floats) -> float:
    """Each value's variance from two things that the chain takes for granted.

    A game of few values may break its pattern where it has not been seen, and n such residuals of
    variance 1 leave each value a variance of about 6 / n. And the curve in size gives all players
    the same value, the median one, whereas they may differ by as much until each has been told
    apart from the others.
    """
    n, d = seen.rows.coalitions.shape
    unseen = share_left(seen.rows.coalitions[2:])
    jumps = seen.step(column) ** 2 / len(seen.values) / 4 * 6 / n * unseen
    return float(jumps + np.median(values) ** 2 * max(1 - n / d, 0))


def _extrapolated(prior: Prior, rows: Rows) -> float:
    """The share of the main effects' values that is owed to F's course beyond the sizes seen.

    Coalitions that a user chose may all be of about half the players. A trend in F among those is
    no evidence of how far it goes on, so this share is taken to be as uncertain as it is large.
    """
    d, sizes = len(prior.shares), rows.sizes[2:]
    sizes = np.append(sizes, d - sizes[rows.paired[2:]]) if len(sizes) else np.array([d // 2])
    level = prior.strength[np.arange(1, d).clip(sizes.min(), sizes.max())]
    return float(np.abs(prior.strength[1:-1] - level).mean() / prior.effect_value)


def _sweeps(rows: Rows, outputs: int = 1) -> int:
    """More observations make each sweep dearer, and leave the chain less to explore.

    The mean of fewer than 12 sweeps adds much to the error, so only a large fit gets fewer.
    """
    n, d = rows.coalitions.shape
    affordable = 1.5e9 / (n**2 * (n + d))  # about half a second's worth
    sweeps = max(min(2400 / (n + d / 4), 28), min(affordable, 12))
    return int(max(sweeps * min(_MANY_OUTPUTS / outputs, 1), 5))


def _warmed(
    first: ChainState, rows: Rows, observed: Floats, rng: np.random.Generator
) -> ChainState:
    """A state from no earlier fit. The chain first runs on fewer of the rows, which is cheaper."""
    if len(rows) >= 100:
        some = np.r_[0, 1, 2 + np.flatnonzero(np.arange(len(rows) - 2) % 3)]
        first = _warmed(first, Rows(rows.coalitions[some], rows.paired[some]), observed[some], rng)
    return run(first, rows, observed, _sweeps(rows) // 2, rng)[0]


def _chain(
    seen: Observations, column: int, start: SparseStart | None, rng: np.random.Generator
) -> _Found:
    """One output's chain, which goes on from `start`."""
    rows, observed, output = seen.rows, seen.observed[:, column], seen.outputs[column]
    state = start.last(output) if start else ChainState.first(rows.coalitions.shape[1])
    if not seen.units[output]:
        return _Found(state, state.prior, 0 * state.prior.shares[None], 0 * state.prior.shares)
    same = start and len(seen.later) and start.fitted_to == (seen.n_singles, seen.n_pairs)
    if start and same and start.moments[output].any():  # only the later pairs are new
        mean, sd = start.moments[output] / seen.units[output]
        return _Found(state, start.typical(output), mean[None], sd**2)
    state = replace(state, prior=replace(state.prior, least_noise=seen.least_noise(column)))
    if not (start and start.moments[output].any()):
        state = _warmed(state, rows, observed, rng)
    state, samples = run(state, rows, observed, _sweeps(rows, len(seen.outputs)), rng)
    numbers, means, variances, effects = map(
        np.array, zip(*samples[len(samples) // 4 :], strict=True)
    )
    typical = replace(state.prior, numbers=numbers.mean(axis=0), variances=effects.mean(axis=0))
    return _Found(state, typical, means, variances.mean(axis=0))


def _matched(covariance: Floats, means: Floats, variances: Floats) -> Floats:
    """The chain's covariance: that between its samples' `means`, and that within a sample, which
    has these `variances` and the correlations of `covariance`. Overwrites that argument."""
    np.fill_diagonal(covariance, np.maximum(covariance.diagonal(), ROUNDING))
    stretch = np.sqrt(variances / covariance.diagonal())
    covariance *= stretch
    covariance *= stretch[:, None]
    # The values' sum is known. Its error goes to each value in proportion to that one's variance.
    shares, sums = variances / variances.sum(), covariance.sum(axis=0)
    sums -= shares * sums.sum() / 2
    covariance = blas.dger(-1, shares, sums, a=covariance.T, overwrite_a=True)
    covariance = blas.dger(-1, sums, shares, a=covariance, overwrite_a=True).T
    # The mean of a few samples has an error of its own.
    factor = (len(means) + 1) / max(len(means) - 1, 1) / len(means)
    return added(covariance, factor, means - means.mean(axis=0))


def _supports_verdict(values: Floats, process: SparseProcess, error: float) -> bool:
    """Whether a stopping rule may rely on one output's posterior, whose relative error is given.

    Until the values are known to within half their size, the posterior is mostly its prior. And a
    game that has looked additive may yet have a rare event. Where only a few evaluations stand out
    from the rest, many sets of players could be the cause, and the chain has found only one.
    """
    count, d = len(values), len(process.prior.shares)
    if count < FEWEST_TRUSTED or (error >= 0.5 and count < 8 * d):
        return False
    inner = values[2:]  # without the empty and the full coalition
    events = np.count_nonzero(np.abs(inner - np.median(inner)) > np.ptp(inner) / 10)
    additive = np.abs(process.held_out[0][2:]).max() < NEARLY_ADDITIVE
    return count >= 2 * PAIRS_IF_ADDITIVE or bool(events >= 8 and not additive)


def held_out(evidence: Pairs, posterior: Posterior) -> tuple[Floats, Floats, Floats, Ints]:
    """Observations, their predictions from the others, and the sd of those, each (n, k).

    Last come their places among the unpaired coalitions followed by the pairs.
    """
    singles, worths = evidence.singles
    if share_in(evidence) >= 0.5 or not isinstance(posterior.state, SparseStart):
        parts = paired.held_out(evidence, paired_view(posterior) or posterior)
        return *parts, len(singles) + np.arange(len(evidence))
    seen = Observations(evidence)
    places = np.append(np.arange(seen.n_singles), len(singles) + np.arange(len(evidence)))
    errors, sd = np.empty((2, len(places), len(seen.outputs)))
    for column in range(len(seen.outputs)):
        process, inner = (
            seen.process(posterior.state.typical(seen.outputs[column]), column),
            len(seen.rows) - 2,
        )
        errors[:inner, column], sd[:inner, column] = (each[2:] for each in process.held_out)
        if len(seen.later):
            errors[inner:, column] = seen.later_odd[:, column] - process.predict(seen.later, True)
            sd[inner:, column] = np.sqrt(np.mean(errors[inner:, column] ** 2))
    observed = np.concatenate([worths, evidence.odd])[places]
    errors, sd = errors[:, seen.columns] * seen.units, sd[:, seen.columns] * np.abs(seen.units)
    return observed, observed - errors, sd, places
