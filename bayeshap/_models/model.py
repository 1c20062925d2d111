"""The one place where the user's model comes in."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from bayeshap._core.checks import listing, one_of, position
from bayeshap._core.types import Floats
from bayeshap._models.answers import Reply, noting_texts, read_keeping_the_rest, read_reply
from bayeshap._models.estimators import is_a, kind_of, name_of, unwrap
from bayeshap._models.links import LINKS, linked
from bayeshap._models.members import Members, require_alike
from bayeshap._models.method import estimator_of, method_of
from bayeshap._models.networks import TorchCaller, module_of, require_evaluation_mode
from bayeshap._models.packaged import unpackaged

Label = str | int | float


@dataclass(frozen=True)
class Outputs:
    """Which of the model's outputs are explained, and on what scale."""

    wanted: Label | Sequence[Label] | None = None  # the user's `output`
    link: str | None = None
    names: tuple[str, ...] = ()  # of all the model's outputs; empty before its first answer
    column: int | tuple[int, ...] | None = None  # where `wanted` stands among them
    source: str = ""  # the name of the class or the function that gave them
    scale: str = "unknown"  # what it returns before the link: see `Model`

    @property
    def columns(self) -> list[int]:
        if self.column is None:
            return list(range(len(self.names)))
        return [self.column] if isinstance(self.column, int) else list(self.column)

    @property
    def explained(self) -> tuple[str, ...]:
        return tuple(self.names[column] for column in self.columns)


class Model:
    """A function of a batch whose answers are checked, and given as floats (inputs, outputs).

    Attributes
    ----------
    given
        What the user handed in: an estimator, one of its methods, or a function. For an mlflow
        or ONNX package, the estimator inside.
    estimator
        That estimator, or the method's.
    steps, final
        The transformers of any pipelines in it, and the estimator that scores what they make.
        Searches and other wrappers that change no score are looked through.
    kind
        scikit-learn's word for `final`, such as "classifier" or "regressor", or None.
    function, method, scale
        What is called, its name, and what it returns before `outputs.link` is applied:
        "probability", "margin", "prediction" (after any inverse link) or "unknown".
    classes
        The labels that the outputs stand for, or None.
    noisy
        Whether the user said that it is random. If not, a network must be in evaluation mode.
    checked
        The inputs that were spent on checking a reading of the model's structure.
    predicted
        Its answers for the explained inputs, or each member's, if `target=` has needed them.
    ensemble
        The `Ensemble` that was handed in, or None. Calls then give its members' mean, and all
        else describes its first member.
    """

    def __init__(self, model: Any, outputs: Outputs, noisy: bool = False) -> None:
        one_of("link", outputs.link, LINKS)
        self.ensemble = model if isinstance(model, Members) else None
        model = unpackaged(model) if self.ensemble is None else self.ensemble[0]
        self.given, self.estimator = model, estimator_of(model)
        self.steps, self.final = unwrap(self.estimator)
        self.kind = kind_of(self.final)
        method = method_of(model, margin=outputs.link == "margin")
        self.function, self.method, self.scale = method.function, method.name, method.scale
        self.classes = method.classes
        self.outputs = replace(
            outputs, wanted=_plain_outputs(outputs.wanted), source=name_of(model), scale=self.scale
        )
        self.noisy, self.clipped = noisy, False
        self._module = module_of(self.estimator)
        self._torch = TorchCaller(self._module if self._module is self.estimator else None)
        self.predicted: list[Floats] = []
        self.checked = 0
        # A binary margin favours the second class. Its negative is the first's, if that is needed.
        self.both_classes = len(outputs.names) == 2 or (
            self.method == "margin" and outputs.wanted is not None and not outputs.names
        )
        self._classes_are_keys = False  # whether they were read from the answers' mappings
        self._by_head: bool | None = None  # how the answers so far were read
        self._shape_is_sure = self.kind is not None
        if self.scale == "probability" and self.known_names:
            self._column(self.known_names)  # a wrong name fails at once

    @property
    def known_names(self) -> tuple[str, ...]:
        """The names of all outputs, if they are known by now."""
        # XGBoost's classifier of several labels has the classes 0 and 1, whatever their number.
        if self.outputs.names or self.scale != "probability" or is_a(self.final, "xgboost"):
            return self.outputs.names
        return tuple(map(str, self.classes or ()))

    @property
    def may_be_transposed(self) -> bool:
        """Whether it has answered, and every answer was square."""
        return self._by_head is not None and not self._shape_is_sure

    def __call__(self, batch: Any, size: int) -> Floats:
        if self.ensemble is not None:
            return self._mean_of_members(batch, size)
        square = size == len(self.outputs.names) > 1
        if square and not self._shape_is_sure:
            # A square answer could be transposed unnoticed. Those to two smaller batches can't.
            return np.concatenate(
                [self(_part(batch, 0, 1), 1), self(_part(batch, 1, size), size - 1)]
            )
        if self._module is not None and not self.noisy:
            require_evaluation_mode(self._module)
        on_torch = self._torch.module is not None or is_a(batch, "torch", "Tensor")
        with noting_texts(batch):
            returned = self._torch(self.function, batch) if on_torch else self.function(batch)
        return read_keeping_the_rest(self.read, returned, size)

    def members(self) -> list[Model]:
        """One for each member of the ensemble, with the same outputs."""
        members = [Model(member, self.outputs, self.noisy) for member in self.ensemble or ()]
        for number, member in enumerate(members):
            member.both_classes = self.both_classes
            member.predicted = self.predicted[number : number + 1]
        return members

    def _mean_of_members(self, batch: Any, size: int) -> Floats:
        members = self.members()
        values = [member(batch, size) for member in members]
        require_alike("outputs", [member.outputs.names for member in members])
        self.outputs, self.classes = members[0].outputs, members[0].classes
        return np.asarray(np.mean(values, axis=0))

    def read(self, returned: Any, size: int) -> Floats:
        """(size, explained outputs) on the link's scale, from what `function` returned."""
        reply = read_reply(returned, size)
        self._require_same_layout(reply)
        if reply.numbered and (self.classes is None or self._classes_are_keys):
            self.classes, self._classes_are_keys = self._numbers(reply.names or ()), True
        values, clipped = linked(self.select(reply.values, reply.names), self.outputs.link)
        self.clipped |= clipped
        return values

    def select(self, values: Floats, names: Sequence[str] | None = None) -> Floats:
        """The explained outputs, from a last axis that has all of `function`'s.

        This is linear, so it serves Shapley values as it does predictions.
        """
        if self.scale == "margin" and values.shape[-1] == 1 and len(self.classes or ()) == 2:
            if self.both_classes:
                values, names = np.concatenate([-values, values], axis=-1), None
            elif self.classes:
                self.classes = self.classes[1:]
        if not self.outputs.names:
            own = self._names(names, values.shape[-1])
            self.outputs = replace(self.outputs, names=tuple(own), column=self._column(own))
        known = self.outputs.names
        if values.shape[-1] != len(known):
            raise ValueError(
                f"The model returned {values.shape[-1]} outputs for each input, and "
                f"{len(known)} before. It must be the same model, with the same outputs, for "
                f"every batch."
            )
        if names is not None and tuple(names) != known:
            values = self._in_order(values, names)
        return values if self.outputs.column is None else values[..., self.outputs.columns]

    def position(self, wanted: Any, names: Sequence[str] | None = None) -> int:
        """Where a label, or else a position, stands among all the model's outputs."""
        names = self.outputs.names if names is None else names
        if self.classes is not None and len(self.classes) == len(names):
            if wanted in self.classes:
                return self.classes.index(wanted)
            # Among numbered classes, a number that names none is not taken for a position.
            if isinstance(self.classes[0], Real) and str(wanted) not in names:
                raise ValueError(
                    f"Unknown output {wanted!r}. The model scores the classes "
                    f"{listing(self.classes)}."
                )
        return position("output", wanted, names)

    def _column(self, names: Sequence[str]) -> int | tuple[int, ...] | None:
        wanted = self.outputs.wanted
        if not isinstance(wanted, tuple):
            return None if wanted is None else self.position(wanted, names)
        columns = tuple(self.position(one, names) for one in wanted)
        if len(set(columns)) < len(columns):
            raise ValueError(f"output={list(wanted)} names an output twice. List each once.")
        return columns

    def _numbers(self, keys: Sequence[str]) -> list[int]:
        """The numbered classes, in the order of the first answer."""
        known = self.outputs.names
        return [int(key) for key in (known if sorted(known) == sorted(keys) else keys)]

    def _names(self, names: Sequence[str] | None, width: int) -> list[str]:
        if self.classes is not None and len(self.classes) == width:
            return [str(label) for label in self.classes]
        return [str(name) for name in names or range(width)]

    def _in_order(self, values: Floats, names: Sequence[str]) -> Floats:
        """Named outputs may come in any order."""
        known = self.outputs.names
        if sorted(names) == sorted(known):
            return values[..., [names.index(name) for name in known]]
        unlabelled = self.classes is None or self._classes_are_keys
        if unlabelled and known != tuple(map(str, range(len(known)))):
            raise ValueError(
                f"The model returned the outputs {listing(names)}, and {listing(known)} before. "
                f"It must give the same ones for every batch: call a pipeline with top_k=None."
            )
        return values

    def _require_same_layout(self, reply: Reply) -> None:
        size, width = reply.values.shape
        if not self._shape_is_sure and self._by_head not in (None, reply.by_head):
            raise ValueError(
                "The model returns a list or tuple of arrays, and its first answer was square, so "
                "that inputs could not be told from outputs. Return one array of shape (inputs, "
                "outputs): join heads with np.column_stack, and rows with np.array."
            )
        self._by_head = reply.by_head
        self._shape_is_sure |= size != width or width == 1 or reply.by_name


def _part(batch: Any, start: int, stop: int) -> Any:
    if is_a(batch, "scipy"):
        return batch.tocsr()[start:stop].asformat(batch.format)
    part = batch[start:stop]
    return part.reset_index(drop=True) if is_a(batch, "pandas") else part


def _plain_outputs(wanted: Any) -> Label | tuple[Label, ...] | None:
    if wanted is None:
        return None
    if isinstance(wanted, str) or not isinstance(wanted, Iterable) or _is_scalar_array(wanted):
        return plain_output(wanted)
    several = tuple(map(plain_output, wanted))
    if not several or isinstance(wanted, set | frozenset):
        raise ValueError(f"output must list at least one output, in order, not {wanted!r}.")
    return several


def _is_scalar_array(value: Any) -> bool:
    return getattr(value, "shape", None) == ()


def plain_output(wanted: Any, option: str = "output") -> Label:
    plain = wanted.item() if _is_scalar_array(wanted) else wanted
    if isinstance(plain, Label):
        return plain
    raise TypeError(f"{option} must be a label or a position, or a list of them, not {wanted!r}.")
