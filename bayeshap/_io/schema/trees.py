"""What the paths for trees and linear models leave in a result."""

from bayeshap._core.exact import ExactAnswers
from bayeshap._estimators.permutations.margin import Controlled
from bayeshap._io.part import Part
from bayeshap._io.schema.permutations import PERMUTATIONS

PARTS = (
    Part("answers.exact", ExactAnswers, "values bases predictions cost estimator"),
    Part("evidence.controlled", Controlled, f"{PERMUTATIONS} controls clusters control_means"),
)
