"""`Ensemble`: several models, whose spread shows the model's own uncertainty."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from importlib import import_module
from typing import Any, Self

import numpy as np

from bayeshap._api.draws import draws_first, thinned
from bayeshap._api.resampling import TrainingSet, unfitted
from bayeshap._core.checks import warn, whole
from bayeshap._estimators.settings import Execution
from bayeshap._models.members import Members
from bayeshap._run.plan import check_execution
from bayeshap._run.progress import member_bar


class Ensemble(Members):
    """Several models for one task: a deployed model's refits, a posterior or a deep ensemble.

    Pass a deployed model's refits as `refits=`, beside that model, and the values stay its own.

    Pass a posterior or a deep ensemble in the model's place. A result's `values` are then the
    members' mean. Its `std`, intervals and draws say where one more member's exact value would
    fall, and its `members` holds each member's values. Each member is evaluated only until the
    estimator's error is small beside their spread. `budget` and `n_evaluations` count all members
    together. `ensemble[i]` is a member.

    Parameters
    ----------
    models : iterable
        Two or more fitted estimators or functions, with the same features and outputs: from
        seeds, folds or your own refits. From 50 on, the intervals follow their skew.

    Examples
    --------
    >>> import bayeshap as bs
    >>> games = [lambda s, w=w: s @ [w, 1] for w in (2, 3, 4)]
    >>> result = bs.explain_game(bs.Ensemble(games), 2)
    >>> result.values, result.members[:, 0]
    (array([3., 1.]), array([2., 3., 4.]))
    """

    def __init__(self, models: Iterable[Any]) -> None:
        super().__init__(models)

    @classmethod
    def bootstrap(
        cls,
        estimator: Any,
        X: Any,
        y: Any,
        n: int = 20,
        clusters: Any = None,
        sample_weight: Any = None,
        seed: int = 0,
        n_jobs: int | None = None,
        *,
        progress: bool | None = None,
    ) -> Self:
        """The model as it might have been: refits to random halves of its training set.

        Pass it as `refits=` beside the deployed model. Halves are drawn without replacement, so
        they vary as fresh training sets do, and no row is on both sides of an inner split. Every
        half holds every class, and every level of a categorical column that is not like an id.
        Ctrl-C returns the refits so far, with a warning.

        Parameters
        ----------
        estimator : estimator or callable
            An estimator is cloned, and each clone gets seeds of its own. A function is
            called as `estimator(X, y)`, and returns a fitted model. If `y` has a few distinct
            numbers and some are rare, one more fit shows whether they are classes or counts.
        X, y : array, DataFrame, sparse matrix or list
            The training set.
        n : int
            The number of refits.
        clusters : array or str, optional
            A label for each row, or a column of `X`. Whole clusters are then drawn, as is right
            where rows of one patient or customer are alike. A search with folds by group gets
            them as its `groups`.
        sample_weight : array, optional
            A weight for each row, which the fit gets as `sample_weight`.
        seed : int
            The same seed gives the same members, whatever `n_jobs`.
        n_jobs : int, optional
            Workers that share the fits, as in joblib.
        progress : bool, optional
            Whether to show a bar. By default long work shows one, in a terminal or a notebook.

        Examples
        --------
        >>> import numpy as np
        >>> from sklearn.linear_model import LinearRegression
        >>> import bayeshap as bs
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(200, 2))
        >>> refits = bs.Ensemble.bootstrap(LinearRegression(), X, X[:, 0] + rng.normal(size=200))
        >>> np.std([refit.coef_ for refit in refits], axis=0).round(1)
        array([0.1, 0.1])
        """
        from joblib.parallel import get_active_backend

        check_execution(Execution(n_jobs=n_jobs, progress=progress))
        if isinstance(estimator, type) or not (hasattr(estimator, "fit") or callable(estimator)):
            raise TypeError(
                f"estimator must be an instance with a fit method, or a function from (X, y) to a "
                f"fitted model, not {estimator!r}."
            )
        seeds = np.random.SeedSequence(whole("seed", seed, least=0)).spawn(whole("n", n, least=2))
        training = TrainingSet.of(estimator, X, y, clusters, sample_weight)
        if not hasattr(estimator, "fit"):
            training = training.for_function(estimator, seeds[0])
        template = unfitted(estimator, len(training.clusters))
        # scikit-learn's configuration is local to a thread, and its own Parallel passes it on.
        pool = import_module("sklearn.utils.parallel" if "sklearn" in sys.modules else "joblib")
        lazy = get_active_backend()[0].supports_return_generator
        fits = pool.Parallel(n_jobs, return_as="generator" if lazy else "list")(
            pool.delayed(training.fitted)(template, own) for own in seeds
        )
        done: list[Any] = []
        try:
            done.extend(member_bar(fits, "refits", progress, n))
        except KeyboardInterrupt:
            if len(done) < 2:
                raise
            warn(f"Interrupted: the Ensemble has {len(done)} of the {n} refits.")
        ensemble = cls(done)
        ensemble._kind = "refits"
        return ensemble

    @classmethod
    def from_draws(
        cls, predict: Callable[[Mapping[str, Any], Any], Any], draws: Any, *, n: int = 200
    ) -> Self:
        """A Bayesian model, with a member for each posterior draw.

        The intervals are then the credible intervals of its Shapley values.

        Parameters
        ----------
        predict : callable
            `predict(parameters, batch)` gives the predictions for a batch under one draw, which
            is a dict of numpy values. Return the expected outcome, with no noise added.
        draws : mapping, numpyro.infer.MCMC or ArviZ data
            A mapping's arrays have the draws first. Of ArviZ data, from PyMC, Stan or NumPyro,
            the posterior group is read, with all its chains.
        n : int
            The most draws to use. More are thinned to so many, in a way that keeps the
            parameters' means, variances and tails.

        Examples
        --------
        >>> import numpy as np
        >>> import bayeshap as bs
        >>> draws = {"slopes": np.random.default_rng(0).normal([3, 0], 1, size=(4000, 2))}
        >>> posterior = bs.Ensemble.from_draws(lambda p, x: x @ p["slopes"], draws, n=100)
        >>> bs.explain(posterior, [1, 1], background=[[0, 0]]).std.round()
        array([[1., 1.]])
        """
        if not callable(predict):
            raise TypeError("predict must be a function: predict(parameters, batch).")
        arrays = draws_first(draws)
        ensemble = cls(
            partial(predict, {name: array[i].copy() for name, array in arrays.items()})
            for i in thinned(arrays, whole("n", n, least=2))
        )
        ensemble._kind = "draws"
        return ensemble
