"""Results that are kept without a problem, such as those cut down to some features."""

from bayeshap._core.selected import Selected
from bayeshap._games.description import Description, Image, Rows, TableRows, Text
from bayeshap._io.format2 import SelectedProblem
from bayeshap._io.part import Part

PARTS = (
    Part("answers.selected", Selected, "whole axis places"),
    Part("problem.selected", SelectedProblem, "whole features scalar"),  # format 2 only
    Part(
        "description",
        Description,
        """
        kind feature_names output_names link game ranking
        title ends covers assumption
        rows targets text image generation n_rest
        """,
    ),
    Part("description.rows", Rows, "parts order"),
    Part("description.table", TableRows, "table players"),
    Part("description.text", Text, "text spans"),
    Part("description.image", Image, "pixels segments channels_first"),
)
