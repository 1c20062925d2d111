"""Problems whose rows have targets of their own, or whose model takes tensors."""

from bayeshap._games.image import TensorImageProblem
from bayeshap._games.targeted import TargetedProblem
from bayeshap._io.part import Part
from bayeshap._tables.tensors import TensorType

PARTS = (
    Part(
        "problem.targeted",
        TargetedProblem,
        "table players removal gradient targets",
        evaluations="weights",
    ),
    Part(
        "problem.tensor_image",
        TensorImageProblem,
        "names image segments channels_first tensor",
        evaluations="fill",
    ),
    Part("tensor", TensorType, "device bfloat16"),
)
