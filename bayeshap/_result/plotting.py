"""The methods of `result.plot`. Each loads matplotlib only when it is called."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bayeshap._plots.view import View
from bayeshap._record import Record

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Plots:
    """Pictures of a result, as `result.plot` gives them."""

    def __init__(self, record: Record) -> None:
        self._record = record

    def _draw(self, name: str, output: str | int | None, level: float, **options: Any) -> Any:
        view = View.of(self._record, output, level)
        return getattr(import_module(f"bayeshap._plots.{name}"), name)(view, **options)

    def forest(
        self,
        *,
        ax: Axes | None = None,
        output: str | int | None = None,
        level: float = 0.95,
        max_features: int | None = 20,
    ) -> Axes:
        """Each value as a point on its interval, largest first."""
        drawn: Axes = self._draw("forest", output, level, ax=ax, max_features=max_features)
        return drawn

    def waterfall(
        self,
        *,
        ax: Axes | None = None,
        output: str | int | None = None,
        level: float = 0.95,
        max_features: int | None = 10,
    ) -> Axes:
        """The path from the base value to the prediction, with each step's interval."""
        drawn: Axes = self._draw("waterfall", output, level, ax=ax, max_features=max_features)
        return drawn

    def text(
        self, *, ax: Axes | None = None, output: str | int | None = None, level: float = 0.95
    ) -> Axes:
        """The text of `explain_text`, marked with which words are settled and which in doubt."""
        drawn: Axes = self._draw("text", output, level, ax=ax)
        return drawn

    def image(
        self, *, ax: Axes | None = None, output: str | int | None = None, level: float = 0.95
    ) -> Axes:
        """The image of `explain_image`, marked with which parts are settled and which in doubt."""
        drawn: Axes = self._draw("image", output, level, ax=ax)
        return drawn
