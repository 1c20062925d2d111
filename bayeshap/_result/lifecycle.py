"""Going on with a result, and keeping it."""

from __future__ import annotations

from dataclasses import replace
from typing import Self

from bayeshap._engines.base import Engine
from bayeshap._record import Record
from bayeshap._result.arrays import Arrays
from bayeshap._run.driver import refit


class Lifecycle(Arrays):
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
        return self._like(refit(self._record, replace(self._record.settings, engine=engine)))

    def _like(self, record: Record) -> Self:
        return type(self)(record, one_row=not self._has_rows)
