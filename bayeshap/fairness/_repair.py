"""Repair a model so that it does not use a sensitive feature."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayeshap._core.checks import one_of, probability, warn, whole
from bayeshap._core.types import Bools, Floats
from bayeshap._games.local import table_problem
from bayeshap._models.model import Model, Outputs
from bayeshap._tables.given import Given
from bayeshap.fairness import _people
from bayeshap.fairness._blind import Blind, values_of
from bayeshap.fairness._correction import Correction
from bayeshap.fairness._repaired import Repaired


def repair(
    model: Any,
    X: Any,
    sensitive: Any,
    y: Any = None,
    *,
    correction: float = 0.0,
    equal_opportunity: bool = False,
    holdout: float = 0.5,
    compare: tuple[Any, Any] | None = None,
    output: str | int | None = None,
    feature_names: Sequence[str] | None = None,
    seed: int = 0,
) -> Repaired:
    """A predictor in which the sensitive feature's Shapley value is exactly zero.

    It averages the model's output over the feature's values, in their shares of the data, so a
    row's own value is never read. The model is not trained again.

    Parameters
    ----------
    model, sensitive, compare, output, feature_names
        As for `audit`.
    X : array, DataFrame or sparse matrix
        Rows that the model was not trained on. Some fit the repair, and the rest measure it.
    y : array, optional
        The true labels or targets, to measure the accuracy lost.
    correction : float
        The share, from 0 to 1, to take off the gap that proxies leave. The output is shifted
        against what the other features tell of the group, still without reading the group.
    equal_opportunity : bool
        Whether the gap is among the rows whose label is the explained class, or among all.
    holdout : float
        The share of each group's rows that is kept to measure the repair.
    seed : int
        Picks those rows.

    Returns
    -------
    Repaired
        The predictor, with `gap_before`, `gap_after`, `accuracy_lost` and `summary()`.

    Examples
    --------
    >>> import numpy as np
    >>> from bayeshap import fairness
    >>> X = np.random.default_rng(0).normal(size=(4000, 3))
    >>> X[:, 0] = X[:, 1] > 0
    >>> fair = fairness.repair(lambda x: x.sum(axis=1), X, sensitive=0, correction=1)
    >>> round(fair.gap_before), abs(fair.gap_after) < 0.2
    (3, True)
    """
    if not isinstance(correction, Real) or not 0 <= correction <= 1:
        raise ValueError(f"correction is a share of the gap, from 0 to 1, not {correction!r}.")
    one_of("equal_opportunity", equal_opportunity, (True, False))
    if equal_opportunity and y is None:
        raise ValueError("equal_opportunity=True needs the true labels. Pass y.")
    holdout, seed = probability("holdout", holdout), whole("seed", seed, least=0)
    asked = Model(model, Outputs())
    problem = table_problem(X, X, asked.estimator, feature_names=feature_names)
    people = _people.Comparison.of(X, problem.table.columns, sensitive, compare)
    labels = None if y is None else _people.one_for_each_row("y", y, X)
    if people.column is None and not correction:
        warn(
            f"{people.name} is not a model input, so this repair changes nothing. Pass "
            f"correction=1 to shrink the gap that proxies leave."
        )

    before = _people.predictions(problem, asked, None)
    column = _people.outcome(asked, output)
    if equal_opportunity and labels is not None:
        people = people.deserving(_people.is_outcome(labels, asked, column))
    held = _held_out(len(before), people, holdout, seed)
    fitted, measured = people.among(~held, "that fit the repair"), people.among(held, "held out")
    background = Given.of("X", X).take(np.flatnonzero(~held)).cells
    table = table_problem(X, background, asked.estimator, feature_names=feature_names).table

    chances = _are_chances(before, asked)
    adds_to_one = chances and before.shape[1] > 1 and np.allclose(before.sum(axis=1), 1, atol=1e-4)
    holders, shares = values_of(table, people.column)
    blind = Blind(
        asked, table.take(np.arange(1)), people.column, holders, shares, column, adds_to_one
    )
    after = blind.averaged(table)
    if correction:
        found = Correction.fit(table, after[:, column], fitted, float(correction), chances)
        blind = replace(blind, correction=found)
    both = np.stack([before, blind.corrected(table, after)])
    merits = {} if labels is None else _merits(both[:, held], labels[held], asked, column, chances)
    return Repaired(blind, measured, both[:, :, column], merits)


def _held_out(n: int, people: _people.Comparison, share: float, seed: int) -> Bools:
    rng, held = np.random.default_rng(seed), np.zeros(n, bool)
    others = np.setdiff1d(np.arange(n), np.concatenate([people.first, people.second]))
    for rows in (people.first, people.second, others):
        held[rng.permutation(rows)[: round(share * len(rows))]] = True
    return held


def _are_chances(outputs: Floats, model: Model) -> bool:
    within = bool(((outputs > -1e-9) & (outputs < 1 + 1e-9)).all())
    return within and model.scale not in ("prediction", "margin")


def _merits(
    both: Floats, y: NDArray[Any], model: Model, column: int, chances: bool
) -> dict[str, Floats]:
    """Each (2, rows), whose means are the measure before and after. The first is accuracy."""
    scores = both[:, :, column]
    numeric = all(isinstance(label, Real | np.bool_) for label in y.tolist())
    whole_numbers = numeric and not (y.astype(float) % 1).any()
    if model.classes is None and numeric and not (chances and whole_numbers):
        targets = y.astype(float)
        if not np.isfinite(targets).all() or targets.var() == 0:
            raise ValueError("y must be finite, and vary among the held-out rows. Check y.")
        return {"R²": 1 - (scores - targets) ** 2 / targets.var()}
    guesses = both.argmax(axis=2) if both.shape[2] > 1 else scores > 0.5 * chances
    merits = {"accuracy": (guesses == _people.class_positions(y, model)) * 1.0}
    if chances:
        merits["Brier score"] = (scores - _people.is_outcome(y, model, column)) ** 2
    return merits
