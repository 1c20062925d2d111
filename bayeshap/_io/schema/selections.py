"""Results cut down to some features or outputs."""

from bayeshap._core.selected import Selected
from bayeshap._games.selected import SelectedProblem
from bayeshap._io.part import Part

PARTS = (
    Part("answers.selected", Selected, "whole axis places"),
    Part("problem.selected", SelectedProblem, "whole features scalar"),
)
