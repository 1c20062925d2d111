"""Explain predictions on rows of a table."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

from bayeshap._api.ensemble import Ensemble
from bayeshap._api.explainer import SingleCall
from bayeshap._estimators.engine import Engine
from bayeshap._result.explanation import Explanation
from bayeshap._stopping.rule import Rule


def explain(
    model: Any,
    X: Any,
    background: Any = None,
    *,
    output: str | int | Sequence[str | int] | None = None,
    target: Any = None,
    link: str | None = None,
    groups: Mapping[str, Any] | None = None,
    fixed: Any = None,
    background_weights: Any = None,
    removal: str | Callable[..., Any] = "marginal",
    gradient: Callable[[Any], Any] | Literal[True] | None = None,
    feature_names: Sequence[str] | None = None,
    axis: int | Sequence[int] | None = None,
    refits: Ensemble | None = None,
    order: int = 1,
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
    """Shapley values of a model's predictions, with credible intervals.

    The values are those against the whole background. The intervals cover the coalitions and
    the background rows that were not tried, so there is no need to subsample the background.

    Parameters
    ----------
    model : callable or estimator
        A function of a batch, or a fitted estimator: then its `predict_proba` if it has one,
        else its `predict`. It gets the kind of table that `X` is, with the same dtypes.
    X : array, DataFrame or sparse matrix
        The rows to explain. One row may be a 1-D array or a Series.
    background : array, DataFrame or sparse matrix, optional
        Where removed features get their values: usually the training set, or one baseline row.
        A tree model needs none. Its branches are then weighted by their training rows, which gives
        the exact path-dependent values of its raw score, as its own library and shap's default
        call do. A forest's raw score is its prediction.
    output : str, int or list, optional
        One class or output, or several, by label or else by position. By default, all.
    target : array or "predicted", optional
        In place of `output`, one for each row: its label, or the one with the highest score.
    link : {"logit", "log", "margin"}, optional
        Applied to each prediction, before the mean over the background. `"margin"` is the
        estimator's raw score.
    groups : mapping, optional
        Names to lists of columns that count as one feature. Other columns count by themselves.
    fixed : list, optional
        Columns that keep the row's value throughout, and are not explained.
    background_weights : array, optional
        A weight for each background row.
    removal : {"marginal", "conditional", "gaussian", "copula", "empirical"} or callable
        Whether removed features are drawn regardless of the kept ones, or given them.
        `"conditional"` picks one of the three samplers named after it, to suit the data.
        Your own sampler is called as `removal(inputs, keep, rng)`.
    gradient : callable or True, optional
        The gradient of the explained output, from (m, columns) to (m, columns). True takes a
        large torch module's own. It cuts the error on smooth models, and pays where evaluations
        are slow or billed. One gradient is charged as 3 evaluations.
    feature_names : sequence of str, optional
        Names for the columns of an array.
    axis : int or tuple of int, optional
        For arrays of three or more dimensions, the axis whose slices are the features, such as
        time steps or sensors. Axis 0 holds the rows.
    refits : Ensemble, optional
        The model as it might have been, from `Ensemble.bootstrap`. The values stay those of
        `model`. Each gains a range over the refits, and each reason the share of refits that also
        give it. `result.refits` is their own result. Each refit may spend `budget`.
    order : {1, 2}
        With 2, `result.interactions` holds every pair's interaction. The budget covers both orders,
        and the default rule adds `Width(relative=0.2, of="interactions")`.
    budget : int, optional
        The most inputs that the model is asked about for each row, the predictions of the
        background included. Given alone, it is spent, unless the answer is exact sooner.
        The default allows max(4096, 32 * features) coalitions for each of up to 100 background
        rows, beyond those predictions.
    until : Width, Sign, TopK or Importance, optional
        When to stop. With no `budget` either, `Width(relative=0.05)`.
    method : {"bayes", "kernel", "permutation", "owen", "exact", "meta"}
        The estimator.
    engine : Conjugate or NumPyro, optional
        The model of the evidence, with its priors, for `method="bayes"`. Default: `Conjugate()`.
    sampler : {"active", "random"}
        Whether `method="bayes"` spends evaluations where they most narrow the intervals.
    antithetic : bool
        Whether `"permutation"` and `"owen"` pair each coalition with its complement.
    noisy : bool
        Whether the model may give two answers to one input. Its mean is then explained.
    seed : int
        The same call with the same seed gives the same answer.
    batch_size : int, optional
        The most inputs in one model call.
    n_jobs : int, optional
        Workers that share the rows, or else each round of the one row, as in joblib.
    progress : bool, optional
        Whether to show a bar. By default long work shows one, in a terminal or a notebook.
    checkpoint : path, optional
        A file that keeps every evaluation. The same call resumes from it.
    seconds : float, optional
        A limit on the wall time of the whole call, shared fairly among the rows.

    Returns
    -------
    Explanation
        With `values` of shape (rows, features) or (rows, features, outputs).

    Examples
    --------
    >>> import numpy as np
    >>> import bayeshap as bs
    >>> train = np.random.default_rng(0).normal(size=(500, 10))
    >>> model = lambda x: np.tanh(x.sum(axis=1) / 3)
    >>> result = bs.explain(model, train[:2], background=train)
    >>> result.values.shape, result.stop_reason.tolist()
    ((2, 10), ['met', 'met'])
    >>> lower, upper = result.interval(0.95)
    """
    explainer = SingleCall(
        model,
        background,
        output=output,
        link=link,
        groups=groups,
        fixed=fixed,
        background_weights=background_weights,
        removal=removal,
        gradient=gradient,
        feature_names=feature_names,
        axis=axis,
        refits=refits,
        noisy=noisy,
    )
    return explainer.explain(
        X,
        target=target,
        order=order,
        budget=budget,
        until=until,
        method=method,
        engine=engine,
        sampler=sampler,
        antithetic=antithetic,
        seed=seed,
        batch_size=batch_size,
        n_jobs=n_jobs,
        progress=progress,
        checkpoint=checkpoint,
        seconds=seconds,
    )
