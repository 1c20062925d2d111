"""The answers of an ensemble's members."""

from bayeshap._core.pooled import Pooled
from bayeshap._io.part import Part

PARTS = (Part("answers.pooled", Pooled, "members kind endings", evaluations="shared"),)
