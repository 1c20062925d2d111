"""A language model's answer, and the context that it is explained by."""

from bayeshap._games.description import Generation
from bayeshap._games.generation import GenerationProblem
from bayeshap._io.part import Part
from bayeshap._models.language import FixedAnswer

PARTS = (
    Part(
        "problem.generation",
        GenerationProblem,
        "names text spans mask query coarser question template chat answer passages explained",
    ),
    Part("fixed_answer", FixedAnswer, "text offsets ids"),
    Part("description.generation", Generation, "question answer start stop"),
)
