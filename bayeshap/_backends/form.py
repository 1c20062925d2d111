"""The form of every model that is read: some sums of leaves or terms, then a function of them.

    outputs = link(offset + sum over i of sums[i].margins(input) @ sums[i].weights)

A wrapper's form is made from its members' forms by the operations here. A linear operation on
outputs that are still sums goes into the weights, so the result is a sum too, and can be exact.
Any other operation goes into the link, and is sampled.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.special import softmax

from bayeshap._backends.additive import Additive
from bayeshap._core.types import Floats

Function = Callable[[Floats], Floats]  # (m, any) -> (m, outputs), row by row
BOTH_CLASSES = np.array([[-1.0, 1.0]])  # from the second class's log odds to each class's


def _expit(scores: Floats) -> Floats:
    """Several times as quick as scipy's."""
    return np.asarray(1 / (1 + np.exp(-scores)))


def _one_against_rest(scores: Floats) -> Floats:
    chances = _expit(scores)
    return np.asarray(chances / chances.sum(axis=1, keepdims=True))


# Each inverse link, by the name of the link that it undoes.
FUNCTIONS: dict[str, Function] = {
    "identity": np.asarray,
    "logit": _expit,
    "log": np.exp,
    "multinomial logit": partial(softmax, axis=1),
    "one-against-rest logit": _one_against_rest,
}


@dataclass(frozen=True)
class InverseLink:
    """From margins to outputs: FUNCTIONS[name](margins @ matrix), or else function(margins)."""

    name: str  # empty where `function` is given
    matrix: Floats  # (margins, outputs); all ones where `function` is given
    function: Function | None = None

    @property
    def is_elementwise(self) -> bool:
        return self.name in ("identity", "logit", "log")

    def __call__(self, margins: Floats) -> Floats:
        with np.errstate(over="ignore", divide="ignore"):
            if self.function is not None:
                return self.function(margins)
            return FUNCTIONS[self.name](_times(self.matrix, margins))

    def then(self, function: Function, n_outputs: int) -> InverseLink:
        ones = np.ones((len(self.matrix), n_outputs))
        return InverseLink("", ones, partial(_composed, self, function))

    def after(self, matrix: Floats) -> InverseLink:
        """The link of other margins, whose product with `matrix` gives this link's."""
        if self.function is None:
            return InverseLink(self.name, matrix @ self.matrix)
        return InverseLink("identity", matrix).then(self, self.matrix.shape[1])


@dataclass(frozen=True)
class Source:
    """The estimator that a sum was read from, so that the sum can be checked by itself."""

    estimator: Any
    method: str
    additive: Additive
    link: InverseLink  # from the additive's margins to that method's answers


@dataclass(frozen=True)
class Sum:
    additive: Additive
    weights: Floats  # (its margins, the form's margins)
    steps: tuple[Any, ...] = ()  # the transformers between the model's input and its own
    source: Source | None = None


@dataclass(frozen=True)
class Form:
    sums: tuple[Sum, ...]
    offset: Floats  # (margins,)
    link: InverseLink

    @classmethod
    def of(cls, additives: Sequence[Additive]) -> Form:
        """The total of sums that have equally many margins."""
        eye = np.eye(additives[0].n_margins)
        sums = tuple(Sum(additive, eye) for additive in additives)
        return cls(sums, np.zeros(len(eye)), InverseLink("identity", eye))

    @property
    def n_outputs(self) -> int:
        return int(self.link.matrix.shape[1])

    @property
    def is_sum(self) -> bool:
        return self.link.name == "identity"

    def behind(self, *steps: Any) -> Form:
        """The form of a model that first puts its input through these transformers."""
        return replace(self, sums=tuple(replace(s, steps=(*steps, *s.steps)) for s in self.sums))

    def linear(self, matrix: Any, offset: Any = 0.0) -> Form:
        """outputs @ matrix + offset. A number or a vector stands for a diagonal matrix."""
        if np.ndim(matrix) < 2:
            matrix = np.eye(self.n_outputs) * matrix
        return weighted_sum([self], [np.asarray(matrix, float)], offset)

    def column(self, place: int) -> Form:
        return self.linear(np.eye(self.n_outputs)[:, [place]])

    def unlinked(self, name: str, matrix: Floats | None = None) -> Form:
        """The inverse of the link `name`, applied to outputs @ matrix."""
        matrix = np.eye(self.n_outputs) if matrix is None else matrix
        if name == "multinomial logit" and matrix.shape[1] == 2:  # which is a logit of the gap
            name, matrix = "logit", matrix @ (2 * np.eye(2) - 1)
        if self.is_sum:
            return replace(self, link=InverseLink(name, self.link.matrix @ matrix))
        return self.then(InverseLink(name, matrix), matrix.shape[1])

    def then(self, function: Function, n_outputs: int | None = None) -> Form:
        """function(outputs), which by default has as many columns."""
        return replace(self, link=self.link.then(function, n_outputs or self.n_outputs))

    def before_link(self) -> Form:
        """The scores that a named link is applied to, such as the log odds of a logit."""
        return replace(self, link=InverseLink("identity", self.link.matrix))


def weighted_sum(forms: Sequence[Form], matrices: Sequence[Floats], offset: Any = 0.0) -> Form:
    """The sum of each form's outputs @ its matrix, plus the offset."""
    width = matrices[0].shape[1]
    if all(form.is_sum for form in forms):
        sums, total = [], np.zeros(width) + offset
        for form, matrix in zip(forms, matrices, strict=True):
            matrix = form.link.matrix @ matrix
            sums += [replace(one, weights=one.weights @ matrix) for one in form.sums]
            total = total + form.offset @ matrix
        return Form(tuple(sums), total, InverseLink("identity", np.eye(width)))
    whole, matrix = side_by_side(forms), np.concatenate(matrices)
    if not np.any(offset) and np.array_equal(matrix, np.eye(width)):
        return whole
    picks = np.isin(matrix, (0, 1)).all() and (matrix.sum(axis=0) == 1).all()
    if not np.any(offset) and picks and whole.link.is_elementwise:
        return replace(whole, link=InverseLink(whole.link.name, whole.link.matrix @ matrix))
    return whole.then(partial(_affine, matrix, np.zeros(width) + offset), width)


def mean(forms: Sequence[Form], weights: Any = None) -> Form:
    weights = np.ones(len(forms)) if weights is None else np.asarray(weights, float)
    eye = np.eye(forms[0].n_outputs)
    return weighted_sum(forms, [eye * weight / weights.sum() for weight in weights])


def side_by_side(forms: Sequence[Form]) -> Form:
    """The outputs of each form in turn."""
    from scipy.linalg import block_diag

    if len(forms) == 1:
        return forms[0]
    edges = np.cumsum([0, *(len(form.offset) for form in forms)]).tolist()
    sums = tuple(
        replace(one, weights=np.pad(one.weights, ((0, 0), (start, edges[-1] - stop))))
        for form, (start, stop) in zip(forms, pairwise(edges), strict=True)
        for one in form.sums
    )
    links = [form.link for form in forms]
    matrix = block_diag(*(link.matrix for link in links))
    if links[0].is_elementwise and all(link.name == links[0].name for link in links):
        link = InverseLink(links[0].name, matrix)
    else:
        link = InverseLink("", np.ones(matrix.shape), partial(_each, links, edges))
    return Form(sums, np.concatenate([form.offset for form in forms]), link)


def _times(matrix: Floats, values: Floats) -> Floats:
    return values * matrix if len(matrix) == 1 else values @ matrix


def _affine(matrix: Floats, offset: Floats, values: Floats) -> Floats:
    return _times(matrix, values) + offset


def _composed(first: Function, second: Function, margins: Floats) -> Floats:
    return second(first(margins))


def _each(links: Sequence[InverseLink], edges: Sequence[int], margins: Floats) -> Floats:
    parts = zip(links, pairwise(edges), strict=True)
    return np.hstack([link(margins[:, start:stop]) for link, (start, stop) in parts])
