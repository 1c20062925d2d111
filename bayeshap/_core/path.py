"""How a result's model was evaluated, and why no quicker path was open."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

Kind = Literal["exact", "compiled", "steps", "black box", "mixed", "recorded"]
SENTENCES = {
    "exact": "Computed from the model's {parts}, and checked against its answers.",
    "compiled": "Sampled on bayeshap's own evaluation of the model's {parts}, because {why}.",
    "steps": "The Pipeline's last step ran as a black box, on transformed rows, because {why}.",
    "black box": "The model ran as a black box, because {why}.",
    "mixed": "The members took different paths: explain one alone to see its own.",
    "recorded": "",  # an older file, which holds only the sentence
}


@dataclass(frozen=True)
class ModelPath:
    kind: Kind
    why: str = ""  # completes "because ..."
    n_trees: int | None = 0  # None where an ensemble's members have different numbers
    has_terms: bool = False  # whether linear terms were read
    note: str = ""  # further sentences

    def noting(self, sentence: str) -> ModelPath:
        return replace(self, note=f"{self.note} {sentence}".strip())

    def __str__(self) -> str:
        parts = parts_of(self.n_trees, self.has_terms)
        return f"{SENTENCES[self.kind].format(parts=parts, why=self.why)} {self.note}".strip()


def parts_of(n_trees: int | None, has_terms: bool) -> str:
    """Such as "200 trees and coefficients"."""
    trees = "trees" if n_trees is None else f"{n_trees:,} trees" if n_trees > 1 else "tree"
    return " and ".join([trees] * (n_trees != 0) + ["coefficients"] * has_terms)


def common_path(paths: Sequence[ModelPath | None]) -> ModelPath | None:
    """That of an ensemble's members. Refits that stop early differ in their numbers of trees."""
    if len(set(paths)) == 1:
        return paths[0]
    alike = {replace(path, n_trees=None) if path and path.n_trees else path for path in paths}
    return alike.pop() if len(alike) == 1 else ModelPath("mixed")
