"""Going on with a result, and keeping it."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import Any, Self

from bayeshap._core.nested import field_values
from bayeshap._estimators.engine import Engine
from bayeshap._estimators.settings import Execution
from bayeshap._result.arrays import Arrays
from bayeshap._run.driver import refit
from bayeshap._run.handed_back import require_same_background, with_functions
from bayeshap._run.record import Record
from bayeshap._run.refine import refine
from bayeshap._stopping.rule import Rule


class Lifecycle(Arrays):
    @property
    def settings(self) -> Mapping[str, Any]:
        """The options that made this result, and the `version` of bayeshap, as an audit record.

        Those of the calls before the last `refine` or `refit` are under `"earlier"`.

        Examples
        --------
        >>> import bayeshap as bs
        >>> result = bs.explain_game(lambda s: s.sum(axis=1) ** 3, 12, budget=200, seed=7)
        >>> result.settings["budget"], result.settings["seed"]
        (200, 7)
        """
        record = self._record
        outputs = {"output": record.outputs.wanted, "link": record.outputs.link}
        earlier = tuple(
            MappingProxyType({**field_values(call.settings), "version": call.version})
            for call in record.earlier
        )
        own = field_values(record.settings)
        return MappingProxyType({**own, **outputs, "version": record.version, "earlier": earlier})

    def refine(
        self,
        model: Any,
        *,
        budget: int | None = None,
        until: Rule | None = None,
        background: Any = None,
        loss: Callable[..., Any] | None = None,
        removal: Callable[..., Any] | None = None,
        gradient: Callable[..., Any] | None = None,
        prior: Callable[..., Any] | None = None,
        batch_size: int | None = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
    ) -> Self:
        """A new result that builds on every evaluation already paid for.

        With neither `budget` nor `until`, an interrupted run finishes as it would have unbroken.
        Up to four inputs are asked again, to check that the model is the same.

        Parameters
        ----------
        model : callable or estimator
            The model, or the game, that was explained.
        budget : int, optional
            The new total for each row. Given alone, it goes towards the last rule if some row
            has not met that yet, and is otherwise spent.
        until : Width, Sign or TopK, optional
            A new stopping rule. Given alone, it may spend the default budget anew, or what is
            left of the last budget if that is more.
        background : array or DataFrame, optional
            Only checked against the background that the result keeps.
        loss, removal, gradient, prior : callable, optional
            Your own functions, for a loaded result that was made with them.
        batch_size, n_jobs, progress, checkpoint : optional
            As for `explain`.

        Raises
        ------
        ValueError
            If the model or the background is evidently another one.

        Examples
        --------
        >>> import bayeshap as bs
        >>> game = lambda s: s.sum(axis=1) ** 3 * s[:, 0]
        >>> rough = bs.explain_game(game, 10, budget=100)
        >>> rough.refine(game, budget=2**10).stop_reason
        'exact'
        """
        execution = Execution(batch_size, n_jobs, progress, checkpoint)
        functions = {"loss": loss, "removal": removal, "gradient": gradient, "prior": prior}
        record = with_functions(self._record, functions)
        if background is not None:
            require_same_background(record, background)
        try:
            return self._like(refine(record, model, budget, until, execution))
        except BaseException as error:
            if isinstance(partial := vars(error).get("partial_result"), Arrays):
                partial._has_rows &= self._has_rows
            raise

    def refit(self, engine: Engine) -> Self:
        """A new result from the same evaluations under another engine, with no model call.

        Parameters
        ----------
        engine : Conjugate or NumPyro
            The engine, with its priors.

        Examples
        --------
        >>> import bayeshap as bs
        >>> result = bs.explain_game(lambda s: s.sum(axis=1) ** 3, 12, budget=200)
        >>> result.refit(bs.Conjugate(interactions=False)).n_evaluations
        200
        """
        if (method := self._record.settings.method) != "bayes":
            raise ValueError(
                f"This result was made with method={method!r}, which has no engine to change. "
                f"Explain afresh with the default method."
            )
        return self._like(refit(self._record, replace(self._record.settings, engine=engine)))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole result to a file, which `bayeshap.load` reads.

        The file holds the explained rows and the background, and no code. It replaces any file
        at `path`, and only once it is complete.

        Parameters
        ----------
        path : path
            Used as it is. The usual suffix is `.bayeshap`.

        Examples
        --------
        >>> import tempfile
        >>> import bayeshap as bs
        >>> result = bs.explain_game(lambda s: s.sum(axis=1) ** 2, 2)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     result.save(f"{folder}/square.bayeshap")
        ...     bs.load(f"{folder}/square.bayeshap").values
        array([2., 2.])
        """
        from bayeshap._io.write import write

        write(path, self._record, one_row=not self._has_rows)

    def _like(self, record: Record) -> Self:
        return type(self)(record, one_row=not self._has_rows)
