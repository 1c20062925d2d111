"""The answers of an ensemble's members, and of results that were joined."""

from bayeshap._core.joined import Joined
from bayeshap._core.pooled import Pooled
from bayeshap._io.format2 import JoinedProblem
from bayeshap._io.part import Part

PARTS = (
    Part("answers.pooled", Pooled, "members kind endings probabilities", evaluations="shared"),
    Part("answers.joined", Joined, "parts order"),
    Part("problem.joined", JoinedProblem, "parts order"),  # format 2 only
)
