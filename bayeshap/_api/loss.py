"""Explain a model's loss: on each row, and on average."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from bayeshap._core.checks import one_of, warn
from bayeshap._estimators.engine import Engine
from bayeshap._estimators.settings import Execution, Settings
from bayeshap._games.local import table_problem
from bayeshap._games.loss import GlobalProblem, LossProblem
from bayeshap._games.losses import read_loss
from bayeshap._models.model import Model, Outputs
from bayeshap._result.explanation import Explanation, solved
from bayeshap._stopping.rule import Rule
from bayeshap._stopping.width import LimitedByData

FEWEST_ROWS = 8  # that can speak for a population


def explain_loss(
    model: Any,
    X: Any,
    y: Any,
    background: Any,
    *,
    loss: str | Callable[[Any, Any], Any] | None = None,
    output: str | int | None = None,
    link: str | None = None,
    groups: Mapping[str, Any] | None = None,
    fixed: Any = None,
    background_weights: Any = None,
    removal: str | Callable[..., Any] = "marginal",
    gradient: Callable[[Any], Any] | None = None,
    feature_names: Sequence[str] | None = None,
    budget: int | None = None,
    until: Rule | None = None,
    method: str = "bayes",
    engine: Engine | None = None,
    sampler: str = "active",
    antithetic: bool = True,
    noisy: bool = False,
    seed: int = 0,
    batch_size: int | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    seconds: float | None = None,
) -> Explanation:
    """How much each feature lowers each row's loss (Loss SHAP), with credible intervals.

    A coalition's value is minus the loss of the mean prediction, over the whole background, given
    the coalition's features. So a positive value means that the feature helped. A large
    background is sampled, and the intervals cover that error and its bias.

    The options from `groups` on are those of `explain`, except that a loss makes no use of
    `gradient`, and that the default budget counts up to 400 background rows.

    Parameters
    ----------
    model : callable or estimator
        A function of a batch, or a fitted estimator, as for `explain`.
    X : array, DataFrame or sparse matrix
        The rows to explain.
    y : array or Series
        A label for each row, or a row of targets for a regression with several outputs. Classes
        are matched to probabilities by the estimator's `classes_`. For a plain function, give
        booleans, -1 and 1, or positions from 0; a lone output is the probability of class 1.
    background : array, DataFrame or sparse matrix
        Where removed features get their values: usually the training set, or one baseline row.
    loss : {"squared", "log"} or callable, optional
        `"squared"` is summed over outputs, and for a classifier is the Brier score. `"log"` clips
        a probability below 1e-12, with a warning. A function gets predictions, (m,) or
        (m, outputs), and their m labels as they are in `y`, and returns m losses. The default is
        `"log"` for a classifier, and `"squared"` for a regressor or for labels with fractions.
    output : str or int, optional
        The one output that the loss sees. A class is then scored against all the others.
    link : {"logit"}, optional
        Take the mean over the background on the logit scale. The named losses turn that mean back
        into a probability, and a function gets it as it is.

    Returns
    -------
    Explanation
        With `values` of shape (rows, features). `predictions` is minus each row's loss, and
        `base_values` minus the loss of the background's mean prediction.

    Examples
    --------
    The first feature takes the prediction towards the label, and the second away from it:

    >>> import numpy as np
    >>> import bayeshap as bs
    >>> model = lambda x: x[:, 0] + x[:, 1]
    >>> result = bs.explain_loss(model, [[3.0, -1.0]], [3.0], np.zeros((1, 2)), loss="squared")
    >>> result.values, result.predictions
    (array([[12., -4.]]), array([-1.]))
    """
    settings = Settings(budget, until, method, engine, sampler, seed, antithetic, noisy)
    execution = Execution(batch_size, n_jobs, progress, checkpoint, seconds=seconds)
    _warn_of(gradient)
    asked = Model(model, Outputs(output, link))
    predictions = table_problem(
        X,
        background,
        asked.estimator,
        groups=groups,
        fixed=fixed,
        background_weights=background_weights,
        removal=removal,
        feature_names=feature_names,
    )
    problem = LossProblem(predictions, read_loss(loss, y, len(predictions), asked))
    return solved(problem, asked, settings, execution)


def explain_global(
    model: Any,
    X: Any,
    y: Any,
    background: Any,
    *,
    loss: str | Callable[[Any, Any], Any] | None = None,
    population: bool = True,
    output: str | int | None = None,
    link: str | None = None,
    groups: Mapping[str, Any] | None = None,
    fixed: Any = None,
    background_weights: Any = None,
    removal: str | Callable[..., Any] = "marginal",
    gradient: Callable[[Any], Any] | None = None,
    feature_names: Sequence[str] | None = None,
    budget: int | None = None,
    until: Rule | None = None,
    method: str = "bayes",
    engine: Engine | None = None,
    sampler: str = "active",
    antithetic: bool = True,
    noisy: bool = False,
    seed: int = 0,
    batch_size: int | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    seconds: float | None = None,
) -> Explanation:
    """How much each feature lowers the expected loss (Global SHAP, or SAGE), with intervals.

    The values are the mean over the data of those of `explain_loss`, whose options these are.

    Parameters
    ----------
    model, X, y, background, loss
        As for `explain_loss`. Give held-out rows as `X` and `y`.
    population : bool
        Whether the intervals are for the population that the rows were independently drawn from,
        or for these rows alone. For a population, only more rows can narrow them past a point:
        even `method="exact"` leaves them some width.
    budget : int, optional
        The most inputs that the model is asked about, for all rows together. The default allows
        max(4096, 32 * features) coalitions for each of up to 10,000 pairs of a data row and a
        background row.
    until : Width, Sign or TopK, optional
        When to stop. With no `budget` either: at `Width(relative=0.05)`, or once more evaluations
        could take no more than 5% off the widths. A run whose rule is out of reach for want of
        data rows ends early, with the reason `"budget"` and a warning.

    Returns
    -------
    Explanation
        With `values` of shape (features,). `predictions` is minus the model's mean loss, and
        `base_values` minus that of the background's mean prediction.

    Examples
    --------
    >>> import numpy as np
    >>> import bayeshap as bs
    >>> X = np.random.default_rng(0).normal(size=(1000, 3))
    >>> model = lambda x: 2 * x[:, 0] + x[:, 1]
    >>> result = bs.explain_global(model, X, model(X), background=X[:100])
    >>> result.values.round()
    array([4., 1., 0.])
    """
    settings = Settings(budget, until, method, engine, sampler, seed, antithetic, noisy)
    execution = Execution(batch_size, n_jobs, progress, checkpoint, seconds=seconds)
    _warn_of(gradient)
    asked = Model(model, Outputs(output, link))
    predictions = table_problem(
        X,
        background,
        asked.estimator,
        groups=groups,
        fixed=fixed,
        background_weights=background_weights,
        removal=removal,
        feature_names=feature_names,
    )
    one_of("population", population, (True, False))
    if population and len(predictions) < FEWEST_ROWS:
        raise ValueError(
            f"X has {len(predictions)} rows, and intervals for their population need at least "
            f"{FEWEST_ROWS}. Give more rows, or population=False."
        )
    if population and method == "meta":
        raise ValueError(
            "method='meta' can't tell the error of having only these data rows. Use the default "
            "method, or population=False."
        )
    if population and until is None and settings.rule is not None and method != "exact":
        settings = replace(settings, until=settings.rule | LimitedByData())
    losses = read_loss(loss, y, len(predictions), asked)
    problem = GlobalProblem(predictions, losses, bool(population))
    return solved(problem, asked, settings, execution)


def _warn_of(gradient: object) -> None:
    if gradient is not None:
        warn("gradient is not used for a loss. The values and intervals are right without it.")
