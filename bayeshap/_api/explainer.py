"""Explain rows of a table again and again, with one model and one background, or none."""

from __future__ import annotations

import copy
import inspect
import os
import threading
import uuid
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, Literal

import numpy as np

from bayeshap._api.ensemble import Ensemble
from bayeshap._api.targets import with_targets
from bayeshap._backends.read import has_raw_score, needs_background
from bayeshap._backends.state import State, state_of
from bayeshap._core.prepared import Prepared
from bayeshap._estimators.engine import Engine
from bayeshap._estimators.settings import Execution, Settings
from bayeshap._games.local import TableProblem, path_dependent_problem, table_problem
from bayeshap._models.members import Members
from bayeshap._models.method import estimator_of
from bayeshap._models.model import Model, Outputs
from bayeshap._models.packaged import unpackaged
from bayeshap._result.explanation import Explanation, solved
from bayeshap._run.own_gradient import with_own_gradient
from bayeshap._run.refits import check_refits
from bayeshap._stopping.rule import Rule
from bayeshap._tables.given import require_within_limits

MOST_LAYOUTS = 4  # readings kept at once; each holds a copy of the background
MOST_SHARED = 2  # unpickled explainers whose work a process keeps for their later copies
_UNPICKLING = threading.Lock()


class Explainer:
    """A model and its background, ready to explain any number of rows.

    The background is read and predicted at the first call, and later calls reuse that. Each gives
    the answer that `explain` would, and counts the background's predictions as `explain` does. An
    explainer pickles if its model does, and threads may share it. It follows an estimator that is
    fitted again, and any edit to a model of scikit-learn, LightGBM, XGBoost or CatBoost. A function
    is checked on only a few background rows, so if what it computes changes, make a new explainer.

    Parameters
    ----------
    model, background, output, link, groups, fixed, background_weights, removal, gradient, \
feature_names, axis, refits
        As for `explain`. The background is copied. A tree model needs none.
    noisy : bool
        Whether the model may give two answers to one input.

    Examples
    --------
    >>> import numpy as np
    >>> import bayeshap as bs
    >>> train = np.random.default_rng(0).normal(size=(500, 10))
    >>> explainer = bs.Explainer(lambda x: np.tanh(x.sum(axis=1) / 3), train)
    >>> [explainer.explain(row).values.shape for row in train[:2]]
    [(1, 10), (1, 10)]
    """

    def __init__(
        self,
        model: Any,
        background: Any = None,
        *,
        output: str | int | Sequence[str | int] | None = None,
        link: str | None = None,
        groups: Mapping[str, Any] | None = None,
        fixed: Any = None,
        background_weights: Any = None,
        removal: str | Callable[..., Any] = "marginal",
        gradient: Callable[[Any], Any] | Literal[True] | None = None,
        feature_names: Sequence[str] | None = None,
        axis: int | Sequence[int] | None = None,
        refits: Ensemble | None = None,
        noisy: bool = False,
    ) -> None:
        check_refits(model, refits)
        if background is None:
            link = _raw_link(model, link)
            _refuse_without_background(
                fixed=fixed is not None,
                background_weights=background_weights is not None,
                removal=removal != "marginal",
                gradient=gradient is not None,
                axis=axis is not None,
                noisy=noisy,
            )
        self._refits, self._lock = refits, threading.RLock()
        self._given, self._outputs, self._noisy = model, Outputs(output, link), noisy
        self._model, self._fitted = Model(model, self._outputs), self._state()
        require_within_limits("background", background, groups is fixed is axis is None)
        self._background, self._weights = map(self._kept, (background, background_weights))
        self._own_gradient = gradient is True
        self._options: dict[str, Any] = {
            "groups": groups,
            "fixed": fixed,
            "removal": removal,
            "gradient": None if gradient is True else gradient,
            "feature_names": feature_names,
            "axis": axis,
        }
        self._work = _Work()

    def explain(
        self,
        X: Any,
        *,
        target: Any = None,
        order: int = 1,
        budget: int | None = None,
        until: Rule | None = None,
        method: str = "bayes",
        engine: Engine | None = None,
        sampler: str = "active",
        antithetic: bool = True,
        noisy: bool | None = None,
        seed: int = 0,
        batch_size: int | None = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        seconds: float | None = None,
    ) -> Explanation:
        """The Shapley values of the rows `X`. The options are those of `explain`.

        `noisy` is by default the explainer's own.
        """
        noisy = self._noisy if noisy is None else noisy
        settings = Settings(
            budget, until, method, engine, sampler, seed, antithetic, noisy, order=order
        )
        execution = Execution(batch_size, n_jobs, progress, checkpoint, seconds=seconds)
        with self._lock:
            self._follow_changes()
            with self._work.lock:
                problem, prepared = self._read(X)
        execution = replace(execution, prepared=prepared)
        model = copy.copy(self._model)
        model.noisy = noisy
        if self._own_gradient:
            problem = with_own_gradient(problem, model)
        problem = with_targets(problem, model, target, batch_size)
        return solved(problem, model, settings, execution, self._refits)

    def __getstate__(self) -> dict[str, Any]:
        """The readings hold the rows of earlier calls, so the pickle has only their token."""
        with self._lock:
            self._follow_changes()  # so that a token stands for one state of the model
            return vars(self) | {"_work": self._work.token, "_fitted": None, "_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Dask unpickles a task's arguments for every task. So the copies of one explainer in a
        process share their work, unless the model is a function, whose changes can't be seen."""
        vars(self).update(state, _lock=threading.RLock())
        self._fitted = self._state()
        with _UNPICKLING:
            is_function = inspect.isroutine(self._model.estimator)
            self._work = _Work() if is_function else _shared_work(state["_work"])

    def _state(self) -> State | None:
        return state_of([self._given, *(self._refits or ())])

    def _follow_changes(self) -> None:
        """If the model or a refit has changed, drop all that was worked out from them."""
        state = self._state()
        if state != self._fitted:
            self._model, self._work = Model(self._given, self._outputs), _Work()
            self._fitted = state

    @staticmethod
    def _kept(data: Any) -> Any:
        return data.detach().clone() if hasattr(data, "detach") else copy.deepcopy(data)

    def _read(self, X: Any) -> tuple[TableProblem, Prepared]:
        """The problem for these rows, and what earlier calls have prepared for it.

        How the background is read depends on the rows' column order and dtypes. So one reading is
        kept for each layout of rows.
        """
        layout, options, work = _layout(X), self._options, self._work
        # The dtypes of a list or a Series show only once it is read.
        typed = isinstance(X, np.ndarray) or hasattr(X, "columns")
        if (known := work.readings.get(layout)) and (typed or self._background is not None):
            problem = known.problem.with_rows(X)
            if typed or _batch_layout(problem) == _batch_layout(known.problem):
                return problem, known.prepared
        estimator, prepared = self._model.estimator, Prepared()
        if self._background is None:
            problem = path_dependent_problem(
                X, estimator, options["groups"], options["feature_names"]
            )
            # With no background, what is kept depends on the columns alone, and not their dtypes.
            for other, known in work.readings.items():
                if other[:2] == layout[:2] and known.problem.table.columns == problem.table.columns:
                    prepared = known.prepared
        else:
            problem = table_problem(
                X, self._background, estimator, background_weights=self._weights, **options
            )
        reading = _Reading(problem, prepared)
        work.readings = dict([*work.readings.items(), (layout, reading)][-MOST_LAYOUTS:])
        return problem, reading.prepared


class SingleCall(Explainer):
    """`explain`'s own. It serves one call, so it copies no background and watches for no change."""

    def _state(self) -> State | None:
        return None

    @staticmethod
    def _kept(data: Any) -> Any:
        return data


@dataclass(frozen=True)
class _Reading:
    problem: TableProblem
    prepared: Prepared


@dataclass
class _Work:
    """What an explainer has worked out from one state of its model."""

    token: str = field(default_factory=lambda: uuid.uuid4().hex)
    readings: dict[tuple[Hashable, ...], _Reading] = field(
        default_factory=dict
    )  # by the rows' layout
    lock: threading.RLock = field(default_factory=threading.RLock)


@lru_cache(maxsize=MOST_SHARED)
def _shared_work(token: str) -> _Work:
    return _Work(token)


def _raw_link(model: Any, link: str | None) -> str | None:
    """With no background, the link that gives the model's raw score, unless the user chose one."""
    given = unpackaged(model[0] if isinstance(model, Members) else model)
    if inspect.isroutine(estimator := estimator_of(given)):
        raise needs_background("the model is a function")
    if link in (None, "margin") and given is estimator:  # and not one of its methods
        return "margin" if has_raw_score(estimator) else None
    return link


def _refuse_without_background(**given: bool) -> None:
    if named := [name for name, is_given in given.items() if is_given]:
        raise needs_background(f"{named[0]}= was given")


def _layout(rows: Any) -> tuple[Any, ...]:
    """The kind of table, its column labels and its dtypes."""
    is_table = hasattr(rows, "shape") and hasattr(rows, "columns")
    if is_table and (dtypes := getattr(rows, "dtypes", None)) is not None:  # slow, so read once
        columns = rows.columns.tolist() if hasattr(rows, "iloc") else rows.columns  # much quicker
        return type(rows), tuple(columns), tuple(dtypes)
    first = rows[0] if isinstance(rows, list | tuple) and rows else rows
    labels = tuple(first.keys()) if hasattr(first, "keys") else None
    return type(rows), labels, getattr(rows, "dtype", None)


def _batch_layout(problem: TableProblem) -> Hashable:
    table = problem.table
    keep = np.ones((1, len(table.columns)), bool)
    return _layout(table.assemble([table.mix(0, np.zeros(1, int), keep)]))
