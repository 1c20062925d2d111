"""All that a result holds."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NoReturn, Self, cast

import numpy as np

from bayeshap._core.answers import Answers, Joined, Listed
from bayeshap._core.nested import field_values, rebuilt
from bayeshap._core.path import ModelPath
from bayeshap._core.pooled import Pooled
from bayeshap._core.run import Run
from bayeshap._core.selected import Selected, unselected
from bayeshap._core.types import Floats, Ints
from bayeshap._estimators.settings import Settings
from bayeshap._games.base import Game, Problem
from bayeshap._games.description import Description
from bayeshap._models.model import Outputs
from bayeshap._run.digest import model_digest
from bayeshap._stopping.topk import TopK
from bayeshap._tables.compact import compacted
from bayeshap._version import __version__

MOST_NAMED = 5


@dataclass(frozen=True)
class Call:
    """An earlier call that a result builds on."""

    settings: Settings
    version: str


@dataclass(frozen=True)
class Record:
    problem: Problem  # None where `described` is set: `require_evidence` guards its uses
    settings: Settings
    outputs: Outputs
    shared: Floats  # (inputs, k) the model's answers to the initial query that games share
    runs: tuple[Run, ...]  # one for each game of the problem; none where `found` is set
    version: str = __version__  # of the library that made it
    earlier: tuple[Call, ...] = ()  # the calls before the last `refine` or `refit`, oldest first
    found: Answers | None = None  # answers that came from no run of the loop
    has_evidence: bool = True  # False for a selection, a join, or a file with evidence=False
    path: ModelPath | None = None  # for a model of a table
    model_digest: str = ""  # of its first predictions; it stays as it is in slices and later calls
    background: Mapping[str, Any] | None = None  # what identifies it, once it is left out
    position: int | None = None  # of a lone row, in the result that it was taken from
    refits: Record | None = None  # under `refits=`, that ensemble's record for the same rows
    described: Description | None = None  # in place of the problem, where there is no evidence
    # A selection's features, by their positions in `described`. It has no dimension if one
    # feature was named alone, so that the result's arrays lose that axis.
    features: Ints | None = None
    lacks_rows: bool = False  # whether it was taken from a result that has other rows

    def __post_init__(self) -> None:
        if not self.model_digest and self.has_evidence and (self.runs or self.found):
            object.__setattr__(self, "model_digest", model_digest(self.shared, self.answers))

    def __getstate__(self) -> dict[str, Any]:
        return field_values(self) | {"problem": rebuilt(self.problem, compacted)}

    @cached_property
    def description(self) -> Description:
        """What the result is about. Everything that is shown to the user reads this."""
        if self.described is None:
            return self.problem.describe(self.outputs)
        if self.features is None:
            return self.described
        return self.described.of_features(self.features.ravel())

    @property
    def answers(self) -> Answers:
        """What is reported. Only going on, and checks of the evidence, need the runs."""
        return Listed(self.runs) if self.found is None else self.found

    @property
    def refit_answers(self) -> Pooled | None:
        """Under `refits=`, the answers of the refits."""
        found = None if self.refits is None else self.refits.found
        return found if isinstance(found, Pooled) else None

    @property
    def covers(self) -> str:
        """Completes "The intervals cover ..."."""
        if self.answers[0].estimator == "amortized":
            return "the network's error, on average over rows like its training rows"
        return "the model's noise and " * self.settings.noisy + self.description.covers

    @property
    def labels(self) -> list[Any]:
        """Each row's label in a pandas index, or else its position."""
        if (index := self.description.index) is not None:
            return list(index)
        return list(range(len(self.answers))) if self.position is None else [self.position]

    @property
    def row_name(self) -> str:
        """Such as "row 1042", for a lone row that has a label or was taken from several."""
        labelled = self.description.index is not None
        if len(self.answers) > 1 or not (labelled or self.position is not None):
            return ""
        return f"row {self.labels[0]}"

    def top_rule(self, default: TopK) -> TopK:
        """The `TopK` in the run's rule that has the same `of` as `default`, or else `default`."""
        rule = self.settings.until
        tops = (leaf for leaf in (() if rule is None else rule._leaves()) if isinstance(leaf, TopK))
        return next((top for top in tops if top.of == default.of), default)

    def with_all_features(self) -> Self:
        """The record before any features were selected.

        From a file or a pickle, it has the selected features and the sum of the others.
        """
        if self.features is None:
            return self
        refits = self.refits and self.refits.with_all_features()
        return replace(self, found=unselected(self.answers), features=None, refits=refits)

    def as_described(self, description: Description, answers: Answers) -> Self:
        """With no problem and no evidence: all that is left is what is reported."""
        return replace(
            self,
            problem=cast(Problem, None),
            described=description,
            shared=np.empty((0, 0)),
            runs=(),
            found=answers,
            has_evidence=False,
        )

    def require_evidence(self, action: str) -> None:
        answers = self.found.members[0] if isinstance(self.found, Pooled) else self.found
        if isinstance(answers, Selected):
            refuse_selection(action)
        if isinstance(answers, Joined):
            raise ValueError(
                f"This result was joined by concat, so it lacks the one model and background that "
                f"{action} needs. Do that on the parts, and join them again."
            )
        if not self.has_evidence:
            raise ValueError(
                f"This result was saved with evidence=False, so it lacks the background and the "
                f"evaluations that {action} needs. Use a file saved with them, or explain afresh."
            )

    @property
    def calls(self) -> list[Settings]:
        """The settings of each call that led to this record, with its own last."""
        return [*(call.settings for call in self.earlier), self.settings]

    def under(self, settings: Settings) -> Self:
        """This record as a later call takes it over."""
        earlier = (*self.earlier, Call(self.settings, self.version))
        return replace(self, settings=settings, version=__version__, earlier=earlier)

    def game(self, index: int) -> Game:
        initial = self.runs[index].initial if self.runs else self.answers[index].prediction[None]
        return self.problem.game(index, initial, self.shared, self.settings.noisy)

    def take(self, indices: Ints) -> Self:
        return replace(
            self,
            problem=self.problem.take(indices) if self.described is None else self.problem,
            described=self.described and self.described.take(indices),
            runs=tuple(self.runs[i] for i in indices) if self.found is None else (),
            found=None if self.found is None else self.found.take(indices),
            refits=self.refits and self.refits.take(indices),
        )

    def name_rows(self, rows: Sequence[int]) -> str:
        """By the labels that tables show, and by the positions that `result[i]` takes."""
        index, shown = self.description.index, list(rows[:MOST_NAMED])
        positions = ", ".join(map(str, shown))
        labels = positions if index is None else ", ".join(str(index[i]) for i in shown)
        plural = "s" * (len(rows) > 1)
        where = f" (position{plural} {positions})" * (labels != positions)
        more = f" and {len(rows) - len(shown):,} more" * (len(rows) > len(shown))
        return f"row{plural} {labels}{where}{more}"


def refuse_selection(action: str) -> NoReturn:
    raise ValueError(
        f"This result is a selection of features or outputs, and {action} needs them all. Do that "
        f"on the whole result, and select afterwards."
    )
