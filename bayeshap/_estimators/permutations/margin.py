"""The margin as a control variate for an output that is a function of it.

Along a permutation, an output's change is close to a slope times the margin's. The slope is
that of the secant from the background row to the explained row, and is taken to be the same within
each of a few clusters of the background. The margin's values against a cluster are exact, so the
control variate's mean is known, and only the difference from it has to be sampled.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayeshap._backends.additive import Marginal
from bayeshap._backends.read import Read
from bayeshap._core.types import Floats, Ints
from bayeshap._estimators.permutations.two_stage import Control

CLUSTERS = 6
MOST_SLOPES = 400  # margins times outputs; with more, applying them costs more than it saves
# The steps of the central differences: for a smooth link, and for any other function, such as an
# isotonic calibration's staircase. The second is in standard deviations of the margin.
SMALL_STEP, WIDE_STEP = 1e-4, 0.25


@dataclass(frozen=True)
class Secants:
    labels: Ints  # (background rows,) each one's cluster
    slopes: Floats  # (rows, clusters, margins, outputs)
    means: Floats  # (rows, clusters, players, outputs) each cluster's part of its exact values


@dataclass(frozen=True)
class Margins(Control):
    controls: Floats  # (n, d, k) the control variate's contributions along each permutation
    clusters: Ints  # (background rows,)
    control_means: Floats  # (clusters, d, k)

    def net(
        self, rows: Ints, contributions: Floats, players: Ints, flipped: Floats | None
    ) -> tuple[Floats, Floats | None]:
        controls = self.controls[:, players]
        if flipped is not None:
            controls = np.concatenate([controls, flipped])
        return _net(controls, contributions, self.clusters[rows], self.control_means[:, players])


def control_variate(seen: Read, outputs: Callable[[Floats], Floats]) -> Secants | None:
    """`outputs` gives the explained ones from margins. None where it would not pay.

    A margin without exact values gets no slope, so it is sampled in full.
    """
    reading, (exact,) = seen.reading, np.nonzero(seen.reading.additive.exact)
    linear = reading.link.name == "identity" and reading.additive.exact.all()
    if seen.matrix.size > MOST_SLOPES or linear or not len(exact):
        return None
    if "clusters" not in reading.cache:
        reading.cache["clusters"] = _clusters(seen, exact, 1 if seen.is_sum else CLUSTERS)
    labels, centres, games = reading.cache["clusters"]
    if not all(game.affordable for game in games):
        return None
    wide = WIDE_STEP * reading.background.margins.std(axis=0) + SMALL_STEP
    steps: Floats = np.where(reading.additive.exact, SMALL_STEP if reading.link.name else wide, 0)
    slopes = [_secants(outputs, centre, seen.rows.margins, steps) for centre in centres]
    values = [game.values(seen.rows.cells, 1, lambda share: None) for game in games]
    stacked = np.stack(slopes, axis=1)
    return Secants(labels, stacked, np.stack(values, axis=1) @ stacked[:, :, exact])


def _clusters(seen: Read, exact: Ints, count: int) -> tuple[Ints, Floats, list[Marginal]]:
    """By k-means on the margins: each row's cluster, their centres, and the game of the `exact`
    margins against each."""
    from scipy.cluster.vq import kmeans2

    additive, background = seen.reading.additive, seen.reading.background
    margins, weights = background.margins, seen.weights
    order = np.argsort(margins[:, margins.var(axis=0).argmax()], kind="stable")
    starts = margins[order[np.linspace(0, len(order) - 1, count).astype(int)]]
    with warnings.catch_warnings(action="ignore"):  # of empty clusters, which are left out
        labels = kmeans2(margins, starts, minit="matrix")[1]
    labels = np.unique(labels, return_inverse=True)[1].astype(np.uint8)
    members = [labels == cluster for cluster in range(labels.max() + 1)]
    players = len(seen.problem.feature_names)
    games = [
        additive.against(background.cells[rows], weights[rows], seen.owners, players, exact)
        for rows in members
    ]
    return labels, np.stack([margins[rows].mean(axis=0) for rows in members]), games


def _secants(
    outputs: Callable[[Floats], Floats], start: Floats, ends: Floats, steps: Floats
) -> Floats:
    """(rows, margins, outputs) the mean slope on the line from `start` to each of `ends`, by
    central differences. A margin whose step is zero has none."""
    nodes, weights = np.polynomial.legendre.leggauss(8)
    line = start + (ends - start) * (nodes[:, None, None] + 1) / 2
    points, slopes = line.reshape(-1, len(start)), []
    for size, step in zip(steps, np.diag(steps), strict=True):
        change = (outputs(points + step) - outputs(points - step)).reshape(*line.shape[:2], -1)
        slopes.append((weights[:, None, None] * change).sum(axis=0) / (4 * size or 1))
    return np.stack(slopes, axis=1)


def _net(x: Floats, y: Floats, labels: Ints, means: Floats) -> tuple[Floats, Floats]:
    """The contributions y (n, d, k) less their multiples of the controls x, and the exact mean
    (d, k) of what was taken off. `labels` (n,) are clusters, and `means` their parts of x's mean.

    The best multiple is far from 1, since the mixes' margins need not lie between the two ends.
    So it is fitted for each player and cluster, by ridge regression towards the cluster's own.
    Each permutation's multiple leaves that permutation out, so that its residual shows the error.
    """
    n, d, _ = x.shape
    members = 1.0 * (labels == np.arange(len(means))[:, None])
    squares, products = x * x, x * y
    precisions, moments = (
        (members @ z.reshape(n, -1)).reshape(means.shape) for z in (squares, products)
    )
    # The prior is worth one permutation of the cluster's average player.
    prior = precisions.sum(axis=1) / np.maximum(d * members.sum(axis=1), 1)[:, None] + 1e-300
    pooled = moments.sum(axis=1) + prior, precisions.sum(axis=1) + prior
    multiples = (moments + (prior * pooled[0] / pooled[1])[:, None]) / (precisions + prior[:, None])

    others = [
        sums.take(labels, axis=0) - np.einsum("ndk->nk", own)
        for sums, own in zip(pooled, (products, squares), strict=True)
    ]
    held_out = moments.take(labels, axis=0)
    held_out += (prior.take(labels, axis=0) * others[0] / others[1])[:, None]
    held_out -= products
    held_out /= (precisions + prior[:, None]).take(labels, axis=0) - squares
    return y - held_out * x, (multiples * means).sum(axis=0)
