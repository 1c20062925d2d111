"""What a result is about, in words for a reader who does not know Shapley values."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

from bayeshap._games.base import Problem
from bayeshap._games.gap import GapProblem
from bayeshap._games.image import ImageProblem
from bayeshap._games.joined import JoinedProblem
from bayeshap._games.local import TableProblem
from bayeshap._games.loss import GlobalProblem, LossProblem
from bayeshap._games.text import TextProblem
from bayeshap._run.record import Record

SCALES = {"logit": "log odds", "log": "logarithm", "margin": "raw score"}
LOSS = "Positive contributions lower the loss, and negative ones raise it."


@dataclass(frozen=True)
class Subject:
    title: str
    quantity: str  # what the contributions add up to
    part: str = "feature"
    meaning: str = ""
    start: str = "With no features"
    end: str = "With all features"
    reasons: str = ""  # the heading of the list of reasons; empty where one makes no sense
    scale: str = ""

    @property
    def log_odds(self) -> bool:
        return self.scale == SCALES["logit"]

    @classmethod
    def of(cls, record: Record) -> Self:
        problem, scale = _beneath(record), SCALES.get(record.outputs.link or "", "")
        if isinstance(problem, GlobalProblem):
            return cls("What the model's accuracy rests on", "mean loss", meaning=LOSS)
        if isinstance(problem, LossProblem):
            title = "What drives the model's errors"
            return cls(title, "loss", meaning=LOSS, reasons="What helps most")
        if isinstance(problem, GapProblem):
            return cls("What makes the gap between two groups", "gap between two groups")
        if isinstance(problem, TableProblem):
            title, part = "What drives the model's predictions", "feature"
            meaning = (
                "Each says how far a feature moves the prediction from the base value: the mean "
                "prediction for a reference group, called the background."
            )
        elif isinstance(problem, TextProblem | ImageProblem):
            whole = "text" if isinstance(problem, TextProblem) else "image"
            title, part = f"What drives the prediction for one {whole}", "part"
            meaning = f"The base value is the prediction with the whole {whole} masked."
        else:
            ends = "With no players", "With all players"
            title = "What each player contributes"
            return cls(title, "value of a game", "player", "", *ends, "What adds most")
        return cls(title, "prediction", part, meaning, "Base value", "Prediction", "Reasons", scale)


def _beneath(record: Record) -> Problem:
    """The problem beneath any selecting and joining."""
    problem = record.with_all_features().problem
    while isinstance(problem, JoinedProblem):
        problem = problem.parts[0]
    return problem
