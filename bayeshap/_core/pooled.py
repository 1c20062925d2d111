"""The answers of an ensemble's members, as one posterior: that of one more member's exact values.

Its variance is the members' spread plus the estimator's. The spread of their estimates already
holds the error that they do not share, and their mean variance bounds the error that they do.
"""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from bayeshap._core.answers import Answer, Answers, Reason, Round
from bayeshap._core.nested import field_values
from bayeshap._core.pair_posterior import pooled_pairs
from bayeshap._core.posterior import MODELS, MOST_DOF, Posterior
from bayeshap._core.spread import Spread
from bayeshap._core.student import mean_dof, satterthwaite
from bayeshap._core.types import Floats, Ints

ERROR_DRAWERS = 4  # the members whose posteriors give the draws of the estimator's error


@dataclass(frozen=True)
class Pooled(Answers):
    """Its arrays come from the members' arrays alone, so the estimands may be of any number."""

    members: tuple[Answers, ...]
    kind: str = "models"  # or "refits" or "draws": what the members are
    endings: tuple[Reason, ...] = ()  # each row's; by default the first member's
    shared: tuple[Floats, ...] = ()  # each member's `Record.shared`, to go on with
    probabilities: bool = False  # whether the base values and predictions are

    def __getstate__(self) -> dict[str, Any]:
        return field_values(self)

    def __len__(self) -> int:
        return len(self.members[0])

    def __getitem__(self, row: int) -> Answer:
        if row not in self._rows:
            answers = [member[row] for member in self.members]
            reason = self.endings[row] if self.endings else answers[0].reason
            self._rows[row] = replace(pooled(answers), reason=reason)
        return self._rows[row]

    def take(self, rows: Ints) -> Self:
        endings = tuple(self.endings[row] for row in rows) if self.endings else ()
        members = tuple(member.take(rows) for member in self.members)
        return replace(self, members=members, endings=endings)

    @cached_property
    def _rows(self) -> dict[int, Answer]:
        return {}

    @cached_property
    def spread(self) -> Spread:
        """Of the members' values, (member, row, feature, output)."""
        return Spread(np.stack([member.mean for member in self.members]))

    @cached_property
    def error(self) -> Floats:
        """The estimator's standard deviation, for a typical member."""
        return _root_mean_square([member.std for member in self.members])

    def error_margin(self, level: float) -> Floats:
        """Half the width of the estimator's own interval, for a typical member."""
        if not self.error.any():
            return self.error
        return _margin([member.interval(level) for member in self.members])

    @property
    def bases(self) -> Spread:
        return Spread(np.stack([member.base for member in self.members]))

    @property
    def predictions(self) -> Spread:
        return Spread(np.stack([member.prediction for member in self.members]))

    def end_intervals(self, level: float) -> Floats:
        """(base value or prediction, lower or upper, row, output) for one more member."""
        ends = np.array([spread.interval(level) for spread in (self.bases, self.predictions)])
        return ends.clip(0, 1) if self.probabilities else ends

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.members[0].shape

    @property
    def independent(self) -> bool:
        return False

    @property
    def certain(self) -> bool:
        return all(member.certain for member in self.members) and not self.spread.scale.any()

    @property
    def base(self) -> Floats:
        return self.bases.mean

    @property
    def prediction(self) -> Floats:
        return self.predictions.mean

    @property
    def spent(self) -> list[int]:
        return [sum(each) for each in zip(*(m.spent for m in self.members), strict=True)]

    @property
    def reasons(self) -> list[Reason]:
        return list(self.endings) or self.members[0].reasons

    @property
    def mean(self) -> Floats:
        return self.spread.mean.copy()

    @property
    def std(self) -> Floats:
        return np.hypot(self.spread.std, self.error)

    def interval(self, level: float) -> tuple[Floats, Floats]:
        below, above = np.hypot(self.spread.margins(level), self.error_margin(level))
        return self.spread.mean - below, self.spread.mean + above

    def probability_positive(self) -> Floats:
        return self.spread.probability_positive(self.error)

    def draws(self, n: int, seed: int, *, efficient: bool = True) -> Floats:
        """One member, or one combination of them, serves all the rows and outputs of a draw."""
        # Keyed by the base values, so that the draws of two ensembles are independent.
        bases = np.stack([member[0].base for member in self.members]).astype("<f4")
        key = int.from_bytes(hashlib.blake2b(bases.tobytes(), digest_size=8).digest())
        found = self.spread.draws(n, np.random.default_rng([seed, key]))
        if self.error.any():
            drawers = self.members[: min(ERROR_DRAWERS, n)]
            for place, member in enumerate(drawers):
                part = found[place :: len(drawers)]
                part += member.draws(len(part), seed + place, efficient=efficient) - member.mean
        return found


def pooled(answers: Sequence[Answer]) -> Answer:
    """One row's answer from its members'. Its posterior is a Student-t, however many they are."""
    first = answers[0]
    complete = all(answer.fit is not None for answer in answers)
    return Answer(
        base=Spread(np.stack([answer.base for answer in answers])).mean,
        prediction=Spread(np.stack([answer.prediction for answer in answers])).mean,
        n_features=first.n_features,
        players=np.arange(first.n_features),
        key=first.key,
        estimator=first.estimator,
        upfront=sum(answer.upfront for answer in answers),
        spent=sum(answer.spent for answer in answers),
        fit=pooled_posterior([answer.posterior for answer in answers]) if complete else None,
        history=_history(answers) if complete else (),
        outlook=next((answer.outlook for answer in answers if answer.outlook), None),
    )


@dataclass(frozen=True, kw_only=True)
class Judged(Posterior):
    """One row's pooled posterior for a rule, with the very intervals that the result reports."""

    members: Sequence[Posterior]
    errors: float

    @classmethod
    def of(cls, members: Sequence[Posterior], errors: float = 1.0) -> Self:
        return cls(
            **field_values(pooled_posterior(members, errors)), members=members, errors=errors
        )

    def interval(self, level: float) -> tuple[Floats, Floats]:
        margins = Spread(np.stack([each.mean for each in self.members])).margins(level)
        error = _margin([each.interval(level) for each in self.members])
        below, above = np.hypot(margins, np.sqrt(self.errors) * error)
        return self.mean - below, self.mean + above


def pooled_posterior(posteriors: Sequence[Posterior], errors: float = 1.0) -> Posterior:
    """`errors` scales the estimator's variance: 0 shows what endless evaluations would leave."""
    count, spread = len(posteriors), Spread(np.stack([each.mean for each in posteriors]))
    deviations = spread.deviations.transpose(2, 0, 1)
    between = spread.factor * deviations.transpose(0, 2, 1) @ deviations
    within = errors * sum((each.scale for each in posteriors), np.zeros(1)) / count
    variances = errors * np.stack([each.spread for each in posteriors]) ** 2
    sources = Counter({MODELS: float(np.einsum("kjj->", between))})
    for each in posteriors:
        sources.update({name: errors * part / count for name, part in each.sources.items()})
    return Posterior(
        spread.mean,
        between + within,
        _dof(spread, variances, np.stack([each.dof for each in posteriors])),
        exact=all(each.exact for each in posteriors),
        trusted=all(each.trusted for each in posteriors),
        sources=dict(sources),
        interactions=pooled_pairs([each.interactions for each in posteriors], errors),
        cautions=tuple(dict.fromkeys(text for each in posteriors for text in each.cautions)),
    )


def _dof(spread: Spread, variances: Floats, dofs: Floats) -> Floats:
    """Of the spread plus the members' mean variance."""
    between = spread.scale**2
    total = between + variances.mean(axis=0)
    share = between / np.where(total > 0, total, 1)
    return np.minimum(satterthwaite(share, spread.dof, mean_dof(variances, dofs)), MOST_DOF)


def _history(answers: Sequence[Answer]) -> tuple[Round, ...]:
    """A member that ended sooner than others stays at its last round, until the result's own."""
    reported = [_as_round(answer) for answer in answers]
    pasts = [answer.history or (own,) for answer, own in zip(answers, reported, strict=True)]
    rounds, count = [], max(len(answer.history) for answer in answers)
    for number in range(count):
        then = [past[min(number, len(past) - 1)] for past in pasts]
        then = reported if number == count - 1 else then
        spread = Spread(np.stack([each.mean for each in then]))
        variances = np.stack([each.spread for each in then]) ** 2
        rounds.append(
            Round(
                sum(each.spent for each in then),
                spread.mean,
                np.sqrt(spread.scale**2 + variances.mean(axis=0)),
                _dof(spread, variances, np.stack([each.dof for each in then])),
                all(each.trusted for each in then),
            )
        )
    return tuple(rounds)


def _as_round(answer: Answer) -> Round:
    posterior = answer.posterior
    return Round(answer.spent, posterior.mean, posterior.spread, posterior.dof, posterior.trusted)


def _margin(intervals: Sequence[tuple[Floats, Floats]]) -> Floats:
    return _root_mean_square([(high - low) / 2 for low, high in intervals])


def _root_mean_square(arrays: Sequence[Floats]) -> Floats:
    return np.asarray(np.sqrt(sum(array**2 for array in arrays) / len(arrays)))
