"""The result as plots, and in other libraries' types."""

from __future__ import annotations

from bayeshap._result.arrays import Arrays
from bayeshap._result.plotting import Plots


class Exports(Arrays):
    @property
    def plot(self) -> Plots:
        """The plots, such as `result.plot.forest()`."""
        return Plots(self._record)
