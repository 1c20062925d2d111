"""Multilevel Monte Carlo over an ensemble's members, for one row (Giles 2008).

The members share one design, so a round changes all their estimates by nearly the same amount. All
members take the first round, a quarter of them take the second, and so on, until one goes on alone.
For each round that a member skips, it gets the mean change of the members that took that round.

The members' shared error is then that of the furthest member, so all are given its covariance.
The error that they do not share has some variance U. It adds at most U to the variance of their
mean, and it adds U to their spread. So the intervals cover it without an estimate of U.

This assumes that the members are exchangeable. If the furthest member is easier to estimate than
the others, they keep a shared error that its changes do not correct. The standard deviation of that
error is at least the difference between theirs and its own at the same round, so we add that much.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import takewhile

import numpy as np

from bayeshap._core.answers import Answer, Round
from bayeshap._core.posterior import DATA_ROWS, Posterior
from bayeshap._core.run import Run
from bayeshap._core.types import Floats

THINNING = 4  # one in so many of a round's members takes the next
FEWEST_COMPARED = 3  # members whose moves estimate the unshared error
SHARE_A_DESIGN = ("chains", "compiled", "gradient", "pairs")  # the estimators that can


def applies(answers: Sequence[Answer]) -> bool:
    """Whether the members' rounds can be compared, and no round changes the sum of the values."""
    players = answers[0].players
    return all(_is_sampled(each) and np.array_equal(each.players, players) for each in answers)


def _is_sampled(answer: Answer) -> bool:
    """Whether it came from a shared design on fixed data rows. It may have then enumerated."""
    if answer.fit is None or not answer.history or DATA_ROWS in answer.fit.sources:
        return False
    return answer.estimator in SHARE_A_DESIGN or (answer.fit.exact and len(answer.history) > 1)


def corrections(answers: Sequence[Answer]) -> dict[int, Posterior]:
    """The corrected posteriors of the members that stopped early.

    They are built from the means in each member's history, which a correction leaves as they are.
    So a member that was corrected before is not corrected twice.
    """
    furthest, stopped = _furthest(answers), _stopped(answers)
    lead, depth = furthest.fit, len(furthest.history)
    moves = np.array([each.mean(axis=0) for each in _moves(answers, range(1, depth))])
    found = {}
    for number, done in stopped.items():
        answer = answers[number]
        own, then, players = answer.fit, answer.history[done - 1], answer.players
        assert own is not None
        assert lead is not None
        mean = (then.mean + moves[done - 1 :].sum(axis=0))[players]
        moved = replace(lead, mean=mean, exact=False, state=own.state, cautions=own.cautions)
        excess = np.maximum(then.spread - furthest.history[done - 1].spread, 0)[players]
        scale = excess.T[:, None] ** 2 * np.eye(len(players))
        found[number] = moved.with_error(scale, then.dof[players], "coalitions")
    return found


def unshared_variance(answers: Sequence[Answer]) -> float:
    """U, summed over features and outputs, for the mean member. 0 while all are level."""
    if not (stopped := _stopped(answers)):
        return 0.0
    done, sizes = min(stopped.values()), np.maximum(_sizes(_furthest(answers)), 1)
    reached = [sizes[stopped.get(number, len(sizes)) - 1] for number in range(len(answers))]
    return float((_unshared(answers, done) or 0) * np.mean(sizes[done - 1] / np.array(reached)))


def _unshared(answers: Sequence[Answer], done: int) -> float | None:
    """U after so many rounds. None if fewer than two members took the next.

    If it falls as 1 / n, the moves from n to n' evaluations vary by U(n) (1 - n / n').
    """
    (moves,) = _moves(answers, [done])
    if len(moves) < 2:
        return None
    sizes = np.maximum(_sizes(_furthest(answers)), 1)
    before, after = sizes[done - 1], max(sizes[done], sizes[done - 1] + 1)
    return float(moves.var(axis=0, ddof=1).sum() / (1 - before / after))


def due(rounds: Sequence[int], least: int, most: int) -> list[int]:
    """The rounds that each member should have, for all to have `least` and the first `most`."""
    wanted, count = np.full(len(rounds), least), len(rounds)
    for level in range(least + 1, most + 1):
        count = max(math.ceil(count / THINNING), FEWEST_COMPARED * (level == least + 1))
        wanted[:count] = level
    return [int(each) for each in np.maximum(wanted, rounds)]


def under_way(rounds: Sequence[int]) -> list[int]:
    """The rounds that the last plan asked for, which an interruption may have left half done."""
    least, most = min(rounds), max(rounds)
    planned = due([least] * len(rounds), least, most)
    # A member is ahead of `planned` only if all members were asked for a further round.
    return due(rounds, least + bool(np.greater(rounds, planned).any()), most)


def _furthest(answers: Sequence[Answer]) -> Answer:
    return max(answers, key=lambda answer: _sizes(answer)[-1])


def _sizes(answer: Answer) -> list[int]:
    """The evaluations in the evidence after each round."""
    apart = answer.upfront + (answer.checks if isinstance(answer, Run) else 0)
    return [past.spent - apart for past in answer.history]


def _in_step(answers: Sequence[Answer]) -> list[int]:
    """For each member, how many of its first rounds have the sizes of the furthest member's.

    A round that the budget or the clock cut short has another design, and so another error.
    """
    sizes = _sizes(_furthest(answers))
    return [sum(takewhile(bool, map(operator.eq, _sizes(answer), sizes))) for answer in answers]


def _stopped(answers: Sequence[Answer]) -> dict[int, int]:
    """The members to be corrected, each with the number of its own rounds that are used.

    A member that fell out of step keeps its own posterior if that is the more precise. Its error
    is then shared with no one, so it counts twice: in its own variance, and in the members' spread.
    """
    furthest, found = _furthest(answers).history, {}
    unshared_at = cache(partial(_unshared, answers))
    for number, (answer, done) in enumerate(zip(answers, _in_step(answers), strict=True)):
        if not 0 < done < len(furthest) or (answer.fit and answer.fit.exact):
            continue
        if done < len(answer.history):
            # U falls with each round, and is never more than the whole variance.
            bounds = (u for u in map(unshared_at, range(done, 0, -1)) if u is not None)
            unshared = next(bounds, _variance(answer.history[done - 1]))
            if 2 * _variance(answer.history[-1]) < _variance(furthest[-1]) + unshared:
                continue
        found[number] = done
    return found


def _variance(past: Round) -> float:
    return float((past.spread**2).sum())


def _moves(answers: Sequence[Answer], levels: Iterable[int]) -> Iterator[Floats]:
    """For each level, (members, d, k): how the round after it moved each member that took it."""
    pasts = [each.history[:done] for each, done in zip(answers, _in_step(answers), strict=True)]
    for done in levels:
        yield np.array(
            [past[done].mean - past[done - 1].mean for past in pasts if len(past) > done]
        )
