"""FastSHAP (Jethani et al. 2022), with calibrated intervals."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any, Self

import numpy as np

from bayeshap._api.fastshap import saving
from bayeshap._api.fastshap.examples import predictions
from bayeshap._api.fastshap.trained import Trained
from bayeshap._core.checks import warn, whole
from bayeshap._estimators.settings import Execution
from bayeshap._games.local import table_problem
from bayeshap._models.links import CLIP_CAUTION
from bayeshap._models.members import require_single
from bayeshap._models.model import Model, Outputs
from bayeshap._result.explanation import Explanation
from bayeshap._run.evaluate import evaluate
from bayeshap._run.fingerprint import about_input, contradiction


class FastSHAP:
    """Train a network once, then explain each row with one model call and one forward pass.

    The network is fitted to the Kernel SHAP least-squares loss, over rows and paired coalitions.
    Its values add up exactly. Its intervals are calibrated on held-out rows, against the values
    that `explain` gives them. Training needs the extra: `pip install "bayeshap[networks]"`.

    Parameters
    ----------
    model, background, output, link, groups, background_weights, feature_names
        As for `explain`.
    hidden : sequence of int
        The width of each hidden layer.
    seed : int
        On one machine, the same seed gives the same network.

    Examples
    --------
    >>> import numpy as np
    >>> import bayeshap as bs
    >>> train = np.random.default_rng(0).normal(size=(150, 3))
    >>> fast = bs.FastSHAP(lambda x: np.tanh(x.sum(axis=1)), train[:10], hidden=[16])
    >>> fast.fit(train, budget=40_000).explain(train[:5]).values.shape
    (5, 3)
    """

    def __init__(
        self,
        model: Any,
        background: Any,
        *,
        output: str | int | None = None,
        link: str | None = None,
        groups: Mapping[str, Any] | None = None,
        background_weights: Any = None,
        feature_names: Sequence[str] | None = None,
        hidden: Sequence[int] = (128, 128),
        seed: int = 0,
    ) -> None:
        if np.ndim(hidden) != 1 or len(hidden) == 0:
            raise ValueError(
                f"hidden must list the layers' widths, as in (128, 128), not {hidden!r}."
            )
        self._hidden = tuple(whole("hidden", width) for width in hidden)
        self._seed = whole("seed", seed, least=0)
        require_single(model, "FastSHAP's interval")
        self._model, self._background = Model(model, Outputs(output, link)), background
        self._options: dict[str, Any] = {
            "groups": groups,
            "background_weights": background_weights,
            "feature_names": feature_names,
        }
        self._trained: Trained | None = None

    def fit(
        self,
        X: Any,
        *,
        budget: int | None = None,
        max_steps: int = 20_000,
        batch_size: int | None = None,
        progress: bool | None = None,
    ) -> Self:
        """Train and calibrate a new network.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix
            At least 100 rows like those to be explained. Up to 300 are held out.
        budget : int, optional
            The most inputs that the model is asked about, in all. By default a million for each
            feature, up to 20 million, or more if the tables are too large for that.
        max_steps : int
            The most steps of the optimiser. It stops sooner, once held-out rows gain no more.
        batch_size : int, optional
            The most inputs in one model call.
        progress : bool, optional
            Whether to show bars. By default long work shows them, in a terminal or a notebook.

        Returns
        -------
        FastSHAP
            This explainer.
        """
        try:
            import_module("optax")
        except ImportError as error:
            raise ImportError(
                'Training FastSHAP needs JAX and optax: pip install "bayeshap[networks]"'
            ) from error
        from bayeshap._api.fastshap.fitting import Plan, fitted

        execution = Execution(batch_size=batch_size, progress=progress)
        if self._trained is None:
            problem = table_problem(X, self._background, self._model.estimator, **self._options)
        else:
            problem = self._trained.for_rows(X)
        plan = Plan.of(problem, None if budget is None else whole("budget", budget, least=0))
        steps = whole("max_steps", max_steps)
        self._trained = fitted(
            problem, self._model, plan, self._hidden, steps, self._seed, execution
        )
        return self

    def explain(self, X: Any, *, batch_size: int | None = None) -> Explanation:
        """The rows' Shapley values. It warns of rows that are unlike the training rows.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix
            The rows to explain.
        batch_size : int, optional
            The most inputs in one model call.

        Returns
        -------
        Explanation
            As from `explain`. Each row has one evaluation, and the stop reason `"budget"`.
        """
        problem = self._fitted.for_rows(X)
        size, self._model.clipped = Execution(batch_size).batch_size or problem.batch_size, False
        answers = predictions(problem, lambda query: evaluate(self._model, [query], size)[0])
        record, caution = self._fitted.record(problem, answers)
        if self._model.clipped:
            warn(CLIP_CAUTION)
        if caution is not None:
            warn(caution)
        return Explanation(record)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the network, its calibration and the background. No training row, and no code.

        Parameters
        ----------
        path : path
            Used as it is. Any file there is replaced, once the new one is complete.
        """
        saving.write(path, self._fitted)

    @classmethod
    def load(cls, path: str | os.PathLike[str], model: Any) -> Self:
        """The explainer that `save` wrote. It explains without JAX, and nothing is unpickled.

        Parameters
        ----------
        path : path
            The file.
        model : callable or estimator
            The model that it was trained for. It is asked about a few background rows, to check.

        Raises
        ------
        ValueError
            If the file is not a saved FastSHAP, or the model is evidently another one.
        """
        trained = saving.read(path)
        hidden = [len(bias) for bias in trained.weights[3:-1:2]]
        fast = cls(model, None, hidden=hidden, seed=trained.seed)
        fast._model, fast._trained = Model(model, trained.outputs), trained
        query, order = trained.problem.initial_queries()[1], np.argsort(trained.shared[:, 0])
        picked = np.unique(order[np.linspace(0, len(order) - 1, 4).astype(int)])
        questions = [about_input(query, at, trained.shared[at], 0.0) for at in picked.tolist()]
        if why := contradiction(fast._model, questions, trained.problem.batch_size):
            raise ValueError(
                f"This is not the model that FastSHAP was trained for: {why}. Pass the same "
                f"model, or fit a new FastSHAP."
            )
        return fast

    @property
    def error(self) -> float:
        """|values - reference| / |reference| on the calibration rows, noise in both included."""
        return self._fitted.error

    @property
    def n_evaluations(self) -> int:
        """The inputs that the model was asked about for training and calibration."""
        return self._fitted.spent

    @property
    def _fitted(self) -> Trained:
        if self._trained is None:
            raise ValueError("This FastSHAP is not trained yet. Call fit(X) first.")
        return self._trained
