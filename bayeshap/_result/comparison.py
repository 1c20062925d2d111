"""The table that `compare` gives."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

import numpy as np

from bayeshap._core.checks import position
from bayeshap._result.frame import Report

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Comparison(Report):
    """A pandas DataFrame by (output,) feature, whose `plot()` draws the differences."""

    _metadata: ClassVar[list[str]] = [*Report._metadata, "quantity", "intervals"]
    quantity = ""  # what is compared
    intervals = ""  # their level, and whom they are about

    def plot(
        self,
        *,
        ax: Axes | None = None,
        output: str | int | None = None,
        max_features: int | None = 15,
    ) -> Axes:
        """Each difference on its interval: first those that differ, and then by size.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw. By default, on a new figure.
        output : str or int, optional
            A class or output, by name or position. By default the second of two, else the first.
        max_features : int or None
            How many features to show; None for all.
        """
        from bayeshap._plots.comparison import comparison

        table, notes = self, [self.intervals]
        if self.index.nlevels > 1:
            names = list(dict.fromkeys(self.index.get_level_values("output")))
            place = int(len(names) == 2) if output is None else position("output", output, names)
            table = self.xs(names[place], level="output")
            notes.append(f"output {names[place]}")
        elif output is not None:
            raise ValueError("These results have one output. Leave out output=.")
        columns = {name: np.asarray(table[name]) for name in table}
        return comparison(list(table.index), columns, self.quantity, notes, ax, max_features)
