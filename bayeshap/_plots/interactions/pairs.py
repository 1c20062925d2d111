"""What a plot reads of a result's interactions: one output, over the rows on show."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayeshap._core.answers import Answers
from bayeshap._core.checks import whole
from bayeshap._core.feature_pairs import n_pairs, pair_members, pair_place, partners
from bayeshap._core.pair_answers import pairs_of
from bayeshap._core.types import Ints
from bayeshap._plots.view import Estimates, View
from bayeshap._stats.row_mean import RowMean


@dataclass(frozen=True)
class PairView:
    view: View

    @property
    def d(self) -> int:
        return len(self.view.names)

    @cached_property
    def _answers(self) -> Answers:
        return pairs_of(self.view.record.answers.take(np.array(self.view.rows)))

    @cached_property
    def estimates(self) -> Estimates:
        """(rows, pairs)."""
        found = Estimates(self._answers.mean, *self._answers.interval(self.view.level))
        if np.isnan(found.mean).any():
            raise ValueError("This run ended before it had interactions. Go on with refine(model).")
        return found[:, : n_pairs(self.d), self.view.output]

    @property
    def signed(self) -> bool:
        return len(self.view.rows) == 1

    @cached_property
    def overall(self) -> Estimates:
        """(pairs,) a lone row's index, or else the mean absolute index."""
        each = self.estimates
        if self.signed:
            return each[0]
        mean = RowMean(self._answers, features=slice(n_pairs(self.d)))
        return Estimates(mean.mean, *mean.interval(self.view.level))[:, self.view.output]

    @property
    def label(self) -> str:
        return "Interaction index" if self.signed else "Mean absolute interaction index"

    def strongest_pairs(self, most: int | None, among: Ints | None = None) -> Ints:
        """Largest first. `among` names the features that they may be of."""
        order = np.argsort(-np.abs(self.overall.mean), kind="stable")
        if among is not None:
            order = order[np.isin(np.array(pair_members(self.d))[:, order], among).all(axis=0)]
        return order[: None if most is None else whole("max_pairs", most)]

    def strongest_features(self, most: int | None) -> Ints:
        """In the order in which they turn up among the pairs, from the largest down."""
        members = np.column_stack(pair_members(self.d))[self.strongest_pairs(None)].ravel()
        order = np.argsort(np.unique(members, return_index=True)[1])
        return order[: None if most is None else whole("max_features", most, least=2)]

    def partner(self, feature: int) -> int:
        """The feature that this one interacts with most."""
        place = int(np.abs(self.overall.mean[partners(self.d)[feature]]).argmax())
        return place + (place >= feature)

    def between(self, i: Ints, j: Ints) -> Estimates:
        return self.overall[pair_place(i, j, self.d)]

    def notes(self, doubt: str, shown: Estimates, *others: str) -> list[str]:
        """For the title. `doubt` says how a pair whose interval holds zero is marked."""
        level = f"{100 * self.view.level:.6g}%"
        marks = [f"{doubt}: in doubt, as the {level} interval holds zero"]
        return [*self.view.notes, *others, *marks * bool(shown.in_doubt.any())]
