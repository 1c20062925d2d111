"""Strata of rows that are likely to be equally hard, and what each seen row stands for.

A sampler may allocate among the strata as it likes, as long as it draws by weight within each, or
evenly within a certainty stratum. The evidence records the strata and the inclusion probabilities,
and every later fit reads those.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, TypeVar

import numpy as np

from bayeshap._core.evidence import Permutations
from bayeshap._core.population import Population
from bayeshap._core.types import Floats, Ints
from bayeshap._estimators.permutations.columns import (
    Columns,
    chunks,
    once,
    standardised,
    weights_of,
)

P = TypeVar("P", bound=Permutations)

# Six ordinary strata (small or large total, by three distances from the row), then four unusual
# ones: far from the row, an unusual total, and a cell that differs in few rows or very few. The
# last two are certainty strata (Hidiroglou 1986): outliers, and the few most extreme. A screen
# adds its own outliers to these two.
FAR, ODD, SCARCE, RARE, OUTLYING, EXTREME, N_STRATA = range(6, 13)
FEWEST_ROWS = 64  # a smaller population is one stratum
EVEN_PERMUTATIONS = 16  # so many permutations are drawn, and read, as if there were one stratum
SCARCE_MASS, RARE_MASS = 0.03, 0.005
MOST_OUTLYING, MOST_EXTREME = 20, 4  # rows; the first number includes the second
OUTLYING_FROM, EXTREME_FROM = 6.0, 12.0  # standard deviations of a cell
TOTAL_WEIGHT = 1.5  # a total is known to bear on the values, and a cell only may


@dataclass(frozen=True)
class Strata:
    labels: Ints  # (rows,)
    sizes: Ints  # (strata,) number of rows
    masses: Floats  # (strata,) sum of weights

    @classmethod
    def of(cls, labels: Ints, weights: Floats) -> Self:
        sizes = np.bincount(labels, minlength=N_STRATA)
        return cls(labels, sizes, sums(labels, weights))


def sums(labels: Ints, values: Floats | Ints) -> Floats:
    """(strata,) the sum of the values with each label."""
    return np.bincount(labels, values, N_STRATA).astype(float, copy=False)


@once
def one_stratum(population: Population) -> Strata:
    return Strata.of(np.zeros(len(population), np.uint8), weights_of(population))


@once
def differing(population: Population) -> Floats | None:
    """(d,) for each player, the weight of the rows where its value may be other than zero."""
    if population.differs is None:
        return None
    d, weights = population.differs(slice(0, 1)).shape[1], weights_of(population)
    mass = np.zeros(d)
    for part in chunks(len(population), d):
        mass += np.ascontiguousarray(weights[part]) @ population.differs(part).astype(float)
    return mass


@once
def strata_of(population: Population) -> Strata:
    """The strata of a new run."""
    if len(population) < FEWEST_ROWS:
        return one_stratum(population)
    labels, scores = format1_strata(population).labels.copy(), _outlyingness(population)
    scores[labels == RARE] = 0  # these are taken early as it is
    ranked = np.sort(np.partition(scores, -MOST_OUTLYING - 1)[-MOST_OUTLYING - 1 :])
    labels[scores > max(ranked[0], OUTLYING_FROM)] = OUTLYING
    labels[scores > max(ranked[-MOST_EXTREME - 1], EXTREME_FROM)] = EXTREME
    return Strata.of(labels, weights_of(population))


def _outlyingness(population: Population) -> Floats:
    """(rows,) the largest of each row's standardised totals and numeric cells."""
    totals = population.totals / _or_one(np.abs(population.totals).max(axis=0))
    totals = np.abs(standardised(np.ascontiguousarray(totals.T)))
    scores: Floats = TOTAL_WEIGHT * totals.max(axis=0)
    if population.covariates is not None:
        scores = np.maximum(scores, Columns(population.covariates, len(population)).farthest)
    return np.round(scores, 4)  # so that the output's unit can't split ties


@once
def format1_strata(population: Population) -> Strata:
    """All but the certainty strata. Files of format 1 record none, and were drawn under these."""
    size, weights = len(population), weights_of(population)
    if size < FEWEST_ROWS:
        return one_stratum(population)
    # Cuts come from an evenly spaced part of a long population.
    part = slice(None, None, -(-size // 2048))

    def cuts(score: Floats, *shares: float) -> Floats:
        order = np.argsort(score[part])
        below = np.cumsum(weights[part][order])
        found: Floats = score[part][order[np.searchsorted(below, np.array(shares) * below[-1])]]
        return found

    totals = population.totals / _or_one(np.abs(population.totals).max(axis=0))
    large = _coarse(np.einsum("nk,nk->n", totals, totals) / totals.shape[1])
    odd = _coarse(np.abs(totals - np.median(totals[part], axis=0)).mean(axis=1))
    distance = _distances(population)
    if distance is None:
        labels = np.searchsorted(cuts(large, 0.3, 0.55, 0.75, 0.87, 0.94), large).astype(np.uint8)
    else:
        near, middle, far = cuts(distance, 0.45, 0.8, 0.97)
        labels = np.uint8(3) * (large > cuts(large, 0.7)) + (distance > near) + (distance > middle)
        labels[distance > far] = FAR
    labels[odd > cuts(odd, 0.97)] = ODD
    mass = differing(population)
    if mass is not None and population.differs is not None:
        for label, most in (SCARCE, SCARCE_MASS), (RARE, max(RARE_MASS, 3.5 / size)):
            few = (mass > 0) & (mass < most * (1 - 1e-9))
            for chunk in chunks(size, len(mass)) if few.any() else ():
                labels[chunk][population.differs(chunk)[:, few].any(axis=1)] = label
    return Strata.of(labels, weights)


def strata_for(evidence: Permutations, population: Population) -> Strata:
    """The strata under which that evidence was drawn, and under which it goes on."""
    if evidence.strata is None:
        return format1_strata(population)
    usual = strata_of(population)
    if (
        evidence.strata is usual.labels
        or not len(evidence.strata)
        or np.array_equal(usual.labels, evidence.strata)
    ):
        return usual
    return Strata.of(evidence.strata, weights_of(population))


def with_design(evidence: P, population: Population, stratified: bool = True) -> P:
    """The evidence with its strata and its rows' inclusion probabilities recorded."""
    labels = strata_for(evidence, population).labels
    evidence = replace(evidence, strata=labels, inclusion=None)
    seen, inclusion = Seen.of(evidence, population, stratified), np.empty(len(evidence))
    inclusion[seen.order] = (seen.own / seen.weights).repeat(seen.counts)
    return replace(evidence, inclusion=inclusion)


def _distances(population: Population) -> Floats | None:
    """(rows,) how far each row is from the explained row, and from the other rows."""
    if population.covariates is None:
        return None
    columns = Columns(population.covariates, len(population))
    outlying: Floats = columns.lengths[0]
    if population.row is None:
        return outlying
    row = columns.tidy(population.row[None])[0]
    products = [columns.read(part)[0] @ row for part in chunks(len(population), len(row))]
    distance: Floats = 1.5 * outlying - 2 * np.concatenate(products)  # less a constant
    return np.round(distance * 1e6)


def _coarse(score: Floats) -> Floats:
    """A score in [0, 2] on a grid, so that neither rounding nor the output's unit splits ties."""
    return np.round(score * (np.pi * 1e7))


def _or_one(x: Floats) -> Floats:
    return np.where(x > 0, x, 1.0)


@dataclass(frozen=True)
class Seen:
    """The distinct rows that have permutations, in increasing order."""

    rows: Ints  # (m,)
    counts: Ints  # (m,) permutations on each
    order: Ints  # (n,) the permutations, sorted by row
    labels: Ints  # (m,) strata
    own: Floats  # (m,) each row's weight
    others: Floats  # (m,) the weight of unseen rows that it stands for

    @classmethod
    def of(cls, evidence: Permutations, population: Population, stratified: bool = True) -> Self:
        rows = evidence.rows
        stratified = stratified and len(rows) > EVEN_PERMUTATIONS
        strata = strata_for(evidence, population) if stratified else one_stratum(population)
        order = np.argsort(rows.astype(np.min_scalar_type(len(population))), kind="stable")
        ordered = rows[order]
        starts = np.flatnonzero(np.concatenate([[True], ordered[1:] != ordered[:-1], [True]]))
        seen, counts = ordered[starts[:-1]], starts[1:] - starts[:-1]
        labels, own = strata.labels[seen], weights_of(population)[seen]
        if evidence.inclusion is not None:
            others = own * (1 / evidence.inclusion[order[starts[:-1]]] - 1)
            return cls(seen, counts, order, labels, own, others)
        found = np.bincount(labels, minlength=N_STRATA)
        unseen = np.maximum(strata.masses - sums(labels, own), 0)
        unseen[found == strata.sizes] = 0
        # A row is in with chance p = min(1, weight * rate), and stands for (1 / p - 1) like it.
        claims = np.ones(len(seen))
        if population.weights is not None:
            pace = strata.masses / np.maximum(sums(labels, counts), 1)
            claims = np.maximum(pace[labels] - own, 1e-3 * pace[labels])
            claims = np.where(labels < OUTLYING, claims, own)  # those are drawn with equal chances
        others = claims * (unseen / _or_one(sums(labels, claims)))[labels]
        # A stratum without a permutation is shared among the others.
        lost = unseen[found == 0].sum()
        others += (own + others) * (lost / (own + others).sum())
        return cls(seen, counts, order, labels, own, others)

    @cached_property
    def weights(self) -> Floats:
        """(m,) adding to 1: the weights of the row means in an estimate of the population's."""
        return self.own + self.others

    @cached_property
    def starts(self) -> Ints:
        """(m,) where each row's permutations start in `order`."""
        return np.cumsum(self.counts) - self.counts

    def means(self, values: Floats) -> Floats:
        """(..., m) each row's mean, from values (..., n) that are already in `order`."""
        if len(self.rows) == len(self.order):
            return values
        several = self.counts > 1
        counts, means = self.counts[several], values.take(self.starts, axis=-1)
        if not several.all():
            values = values.compress(several.repeat(self.counts), axis=-1)
        means[..., several] = np.add.reduceat(values, counts.cumsum() - counts, axis=-1) / counts
        return means
