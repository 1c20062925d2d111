"""A problem as seen through some of its features. It describes them, and can't be played."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NoReturn, Self

from bayeshap._core.types import Floats, Ints
from bayeshap._games.base import Problem
from bayeshap._games.description import Description
from bayeshap._models.model import Outputs


@dataclass(frozen=True)
class SelectedProblem(Problem):
    whole: Problem
    features: Ints
    scalar: bool = False  # whether one feature was named alone, so that arrays lose its axis

    @property
    def feature_names(self) -> tuple[str, ...]:
        names = self.whole.feature_names
        return tuple(names[j] for j in self.features)

    @property
    def per_row(self) -> bool:  # type: ignore[override]
        return self.whole.per_row

    @property
    def covers(self) -> str:  # type: ignore[override]
        return self.whole.covers

    @property
    def title(self) -> str:  # type: ignore[override]
        return self.whole.title

    @property
    def ends(self) -> str:  # type: ignore[override]
        return self.whole.ends

    @property
    def assumption(self) -> str:
        return self.whole.assumption

    @property
    def targets_differ(self) -> bool:
        return self.whole.targets_differ

    @property
    def data(self) -> Any:
        """With every column, so that any of them can still put the rows in cohorts."""
        return self.whole.data

    def describe(self, outputs: Outputs) -> Description:
        return self.whole.describe(outputs).of_features(self.features)

    def __len__(self) -> int:
        return len(self.whole)

    def take(self, indices: Ints) -> Self:
        return replace(self, whole=self.whole.take(indices))

    def output_names(self, outputs: Outputs) -> list[str] | None:
        return self.whole.output_names(outputs)

    def feature_values(self, index: int) -> list[Any] | None:
        cells = self.whole.feature_values(index)
        return cells and [cells[j] for j in self.features]

    def initial_queries(self) -> NoReturn:
        refuse_selection("this")

    def game(self, index: int, own: Floats, shared: Floats, noisy: bool) -> NoReturn:
        refuse_selection("this")


def refuse_selection(action: str) -> NoReturn:
    raise ValueError(
        f"This result is a selection of features or outputs, and {action} needs them all. Do that "
        f"on the whole result, and select afterwards."
    )
