"""What the paths for trees and linear models leave in a result."""

from bayeshap._core.exact import ExactAnswers
from bayeshap._core.path import ModelPath
from bayeshap._io.part import Part

PARTS = (
    Part("path", ModelPath, "kind why n_trees has_terms note"),
    Part("answers.exact", ExactAnswers, "values bases predictions cost estimator"),
)
