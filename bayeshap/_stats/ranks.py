"""The posterior chance of each rank, within each row. Equal values share their ranks."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from bayeshap._core.answers import Answers, certain_ranks
from bayeshap._core.checks import one_of
from bayeshap._core.pooled import Pooled
from bayeshap._core.posterior import Posterior
from bayeshap._core.student import mean_dof
from bayeshap._core.types import Floats

ORDERS = ("magnitude", "positive", "negative")
DRAWS = 2000
MOST_AT_ONCE = 2**22  # drawn numbers
NORMAL_DOF = 200  # from which a t ranks as a normal distribution does


def scores(values: Floats, by: str) -> Floats:
    """What features are ranked on, highest first."""
    one_of("by", by, ORDERS)
    return np.abs(values) if by == "magnitude" else values if by == "positive" else -values


def rank_chances(answers: Answers, by: str) -> Floats:
    """(row, feature, rank, output)."""
    above, level_with = (x[:, :, None] for x in certain_ranks(scores(answers.mean, by)))
    ranks = np.arange(answers.shape[1])[:, None]
    chances = ((above <= ranks) & (ranks < level_with)) / np.maximum(level_with - above, 1)
    for row, drawn in drawn_rows(answers):
        chances[row] = np.nan if drawn is None else counted_ranks(scores(drawn, by))
    return np.asarray(chances)


def top_chances(answers: Answers, k: int, by: str) -> Floats:
    """(row, feature, output) the chance of a rank from 1 to k."""
    above, level_with = certain_ranks(scores(answers.mean, by))
    chances = np.clip((k - above) / np.maximum(level_with - above, 1), 0, 1)
    for row, drawn in drawn_rows(answers):
        if drawn is None:
            chances[row] = np.nan
        else:
            untied = _untied(scores(drawn, by))
            chances[row] = (untied >= np.sort(untied)[..., -k, None]).mean(axis=1).T
    return np.asarray(chances)


def counted_ranks(drawn: Floats) -> Floats:
    """(feature, rank, output), from `DRAWS` draws of the scores, (draw, feature, output)."""
    _, d, k = drawn.shape
    holders = np.argsort(-_untied(drawn))
    cells = (holders * d + np.arange(d)) * k + np.arange(k)[:, None, None]
    return np.bincount(cells.ravel(), minlength=d * d * k).reshape(d, d, k) / DRAWS


def _untied(drawn: Floats) -> Floats:
    """(output, draw, feature), with ties broken at random."""
    by_output = drawn.transpose(2, 0, 1)
    size = np.abs(by_output[:, :16]).max(axis=(1, 2), keepdims=True) + 1e-290
    return np.asarray(by_output + 1e-10 * size * _randomness(drawn.shape[1])[1])


def drawn_rows(answers: Answers) -> Iterator[tuple[int, Floats | None]]:
    """Each row that is not exact, with its draws (draw, feature, output), if it has any."""
    if answers.certain:
        return
    if isinstance(answers, Pooled):
        n, d, k = answers.shape
        for rows in np.array_split(np.arange(n), min(-(-n * d * k * DRAWS // MOST_AT_ONCE), n)):
            drawn = answers.take(rows).draws(DRAWS, 0, efficient=False)
            for row, own in zip(rows, drawn.swapaxes(0, 1), strict=True):
                yield row, None if np.isnan(own[0]).any() else own
        return
    for row, answer in enumerate(answers):
        if answer.fit is None:
            yield row, None
        elif answer.fit.scale.any():
            yield row, _draws(answer.posterior)


def _draws(posterior: Posterior) -> Floats:
    """Quicker than `Posterior.draws`: rows share random numbers, and features one chi-square."""
    if posterior.samples is not None:
        return posterior.draws(DRAWS, np.random.default_rng(0), efficient=False)
    spread = posterior.spread.T
    unit = np.where(spread > 0, spread, 1)
    values, vectors = np.linalg.eigh(posterior.scale / unit[:, :, None] / unit[:, None, :])
    roots = (vectors * np.sqrt(np.where(values > 1e-12, values, 0))[:, None]) @ vectors.mT
    moves = _randomness(len(posterior.mean))[0] @ (roots * spread[:, None, :])
    for own, variances, dofs in zip(moves, spread**2, posterior.dof.T, strict=True):
        if variances.any():
            own *= _stretch(round(min(float(mean_dof(variances, dofs)), NORMAL_DOF)))
    moves += posterior.mean.T[:, None, :]
    return np.asarray(moves.transpose(1, 2, 0))


@lru_cache(maxsize=2)
def _randomness(d: int) -> tuple[Floats, Floats]:
    """Standard normal and uniform numbers, each (draw, feature)."""
    rng = np.random.default_rng(0)
    return rng.standard_normal((DRAWS, d)), rng.random((DRAWS, d))


@lru_cache(maxsize=NORMAL_DOF)
def _stretch(dof: int) -> Floats:
    """(draw, 1) the factors that turn normal draws into Student's."""
    return np.sqrt(dof / np.random.default_rng(1).chisquare(dof, (DRAWS, 1)))
