"""The answers for some of a result's features, or for some of its outputs."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from bayeshap._core.answers import Answer, Answers, ExactAnswers, Joined, Listed, Reason, Round
from bayeshap._core.nested import field_values
from bayeshap._core.pair_posterior import Marginals
from bayeshap._core.pooled import Pooled
from bayeshap._core.posterior import Posterior
from bayeshap._core.student import mean_dof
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
    def shape(self) -> tuple[int, int, int]:
        n, d, k = self.whole.shape
        return (n, len(self.places), k) if self.axis == FEATURES else (n, d, len(self.places))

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


def without_others(answers: Answers) -> Answers:
    """The same answers, from which no feature or output that was not selected can be read.

    The other features are replaced by their sum, with which the draws still add up. The
    prediction and the base value give that sum away in any case.
    """
    if isinstance(answers, Pooled):
        return replace(answers, members=tuple(map(without_others, answers.members)))
    if isinstance(answers, Joined):
        return replace(answers, parts=tuple(map(without_others, answers.parts)))
    if not isinstance(answers, Selected):
        return answers
    whole, axis, places = without_others(answers.whole), answers.axis, answers.places
    if len(places) == whole.shape[axis]:
        return Selected(whole, axis, places)
    cut = _with_rest if axis == FEATURES else _of_outputs
    return Selected(cut(whole, places), axis, np.arange(len(places)))


def _of_outputs(answers: Answers, places: Ints) -> Answers:
    if isinstance(answers, Joined):
        return replace(answers, parts=tuple(_of_outputs(part, places) for part in answers.parts))
    if isinstance(answers, Selected):  # of outputs too: features are always selected last
        return _of_outputs(answers.whole, answers.places[places])
    if isinstance(answers, ExactAnswers):
        arrays = {n: a for n, a in field_values(answers).items() if isinstance(a, np.ndarray)}
        return replace(answers, **{name: a[..., places] for name, a in arrays.items()})  # type: ignore[arg-type]
    return Listed(tuple(Selected(answers, OUTPUTS, places)))


def _with_rest(answers: Answers, features: Ints) -> Answers:
    """Those features, and then the sum of all the others."""
    if isinstance(answers, Joined):
        return replace(answers, parts=tuple(_with_rest(part, features) for part in answers.parts))
    if isinstance(answers, Selected):
        return replace(answers, whole=_with_rest(answers.whole, features))
    rest = np.setdiff1d(np.arange(answers.shape[1]), features)
    if isinstance(answers, ExactAnswers):
        values = _summed(answers.values, features, rest)
        ends = answers.bases, answers.predictions
        return ExactAnswers(values, *ends, answers.cost, answers.estimator)
    # A key is a digest of all the row's cells, so the row's position replaces it.
    rows = (replace(answer, key=row) for row, answer in enumerate(answers))
    return Listed(tuple(_answer_with_rest(answer, features, rest) for answer in rows))


def _answer_with_rest(answer: Answer, features: Ints, rest: Ints) -> Answer:
    d = len(features) + 1
    if answer.fit is None:
        return replace(answer, n_features=d, players=np.arange(d), history=())
    summed = partial(_summed, features=features, rest=rest)

    def dof(spread: Floats, dofs: Floats) -> Floats:
        return np.vstack([dofs[features], mean_dof(spread[rest] ** 2, dofs[rest])])

    whole = answer.posterior
    fit = replace(
        whole,
        mean=summed(whole.mean),
        scale=summed(summed(whole.scale, axis=-1), axis=-2),
        dof=dof(whole.spread, whole.dof),
        samples=None if whole.samples is None else summed(whole.samples),
        state=None,
        interactions=None,
    )
    # A round keeps no covariances, so the last posterior's correlations stand in for its own.
    independent = np.sqrt(summed(whole.spread**2))
    factor = np.divide(fit.spread, independent, out=np.ones_like(fit.dof), where=independent > 0)
    history = tuple(
        replace(
            past,
            mean=summed(past.mean),
            spread=factor * np.sqrt(summed(past.spread**2)),
            dof=dof(past.spread, past.dof),
        )
        for past in answer.history
    )
    return replace(answer, n_features=d, players=np.arange(d), fit=fit, history=history)


def _summed(array: Floats, features: Ints, rest: Ints, axis: int = FEATURES) -> Floats:
    total = array.take(rest, axis).sum(axis, keepdims=True)
    return np.concatenate([array.take(features, axis), total], axis)
