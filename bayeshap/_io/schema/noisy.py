"""A noisy game's evaluations."""

from bayeshap._estimators.noisy.evidence import Repeated
from bayeshap._io.part import Part

PARTS = (
    Part(
        "evidence.repeated",
        Repeated,
        "empty full coalitions inside outside rounds repeated repeats unpaired alone",
    ),
)
