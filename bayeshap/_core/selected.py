"""The answers for some of a result's features, or for some of its outputs."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayeshap._core.answer import Answer, Reason, Round
from bayeshap._core.answers import Answers
from bayeshap._core.pair_posterior import Marginals
from bayeshap._core.pooled import Pooled
from bayeshap._core.posterior import Posterior
from bayeshap._core.types import Floats, Ints

FEATURES, OUTPUTS = -2, -1  # the axes, counted from the end


@dataclass(frozen=True)
class Selected(Answers):
    """The marginal posterior. It keeps the whole, because draws must add up over all features."""

    whole: Answers
    axis: int
    places: Ints

    def __len__(self) -> int:
        return len(self.whole)

    def __getitem__(self, row: int) -> Answer:
        answer = self.whole[row]
        history = tuple(
            Round(r.spent, self._cut(r.mean), self._cut(r.spread), self._cut(r.dof), r.trusted)
            for r in answer.history
        )
        d = len(self.places) if self.axis == FEATURES else answer.n_features
        return replace(
            answer,
            base=self._ends(answer.base),
            prediction=self._ends(answer.prediction),
            n_features=d,
            players=np.arange(d),
            fit=answer.fit and self._marginal(answer.posterior),
            history=history,
        )

    def take(self, rows: Ints) -> Self:
        return replace(self, whole=self.whole.take(rows))

    @property
    def independent(self) -> bool:
        return self.whole.independent

    @property
    def certain(self) -> bool:
        return self.whole.certain

    @property
    def base(self) -> Floats:
        return self._ends(self.whole.base)

    @property
    def prediction(self) -> Floats:
        return self._ends(self.whole.prediction)

    @property
    def spent(self) -> list[int]:
        return self.whole.spent

    @property
    def reasons(self) -> list[Reason]:
        return self.whole.reasons

    @property
    def mean(self) -> Floats:
        return self._cut(self.whole.mean)

    @property
    def std(self) -> Floats:
        return self._cut(self.whole.std)

    def interval(self, level: float) -> tuple[Floats, Floats]:
        low, high = self.whole.interval(level)
        return self._cut(low), self._cut(high)

    def probability_positive(self) -> Floats:
        return self._cut(self.whole.probability_positive())

    def draws(self, n: int, seed: int, *, efficient: bool = True) -> Floats:
        return self._cut(self.whole.draws(n, seed, efficient=efficient))

    def _cut(self, array: Floats) -> Floats:
        return array.take(self.places, self.axis)

    def _ends(self, array: Floats) -> Floats:
        return self._cut(array) if self.axis == OUTPUTS else array

    def _marginal(self, posterior: Posterior) -> Posterior:
        places, pairs = self.places, posterior.interactions
        if self.axis == FEATURES:
            scale, pairs = posterior.scale[:, places[:, None], places], None
        else:
            scale = posterior.scale[places]
            if pairs is not None:
                index, sums = (
                    Marginals(*map(self._cut, (each.mean, each.spread, each.dof)))
                    for each in (pairs.index, pairs.sums)
                )
                pairs = replace(pairs, index=index, sums=sums, state=None)
        return replace(
            posterior,
            mean=self._cut(posterior.mean),
            scale=scale,
            dof=self._cut(posterior.dof),
            state=None,
            samples=None if posterior.samples is None else self._cut(posterior.samples),
            interactions=pairs,
        )


def selected(answers: Answers, axis: int, places: Ints) -> Answers:
    """An ensemble stays an ensemble, of its members' selections."""
    if isinstance(answers, Pooled):
        members = tuple(Selected(member, axis, places) for member in answers.members)
        return replace(answers, members=members)
    return Selected(answers, axis, places)


def unselected(answers: Answers) -> Answers:
    """What `selected` was last given."""
    if isinstance(answers, Pooled):
        return replace(answers, members=tuple(map(unselected, answers.members)))
    assert isinstance(answers, Selected)
    return answers.whole


def is_selection(answers: Answers) -> bool:
    return isinstance(answers.members[0] if isinstance(answers, Pooled) else answers, Selected)
