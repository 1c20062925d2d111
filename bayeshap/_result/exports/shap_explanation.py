"""shap's result type, made to keep its axes. Importing this imports shap."""

from __future__ import annotations

from typing import Any, Self

import shap
from slicer import Obj


class Explanation(shap.Explanation):  # type: ignore[misc]
    def __copy__(self) -> Self:
        """shap copies before each slice, by guessing the axes anew from their lengths. That takes
        outputs for features where they are equally many, and fails on one row's label."""
        copy: Self = object.__new__(type(self))
        copy.__dict__ = vars(self) | {"op_history": list(self.op_history)}
        copy._s = self._s[()]
        return copy

    def _numpy_func(self, fname: str, **options: Any) -> Any:
        """What `abs`, `mean` and their kin call. Their results have no intervals.

        shap drops cells that are not numbers here, and their axes must go with them, or else the
        next slice fails.
        """
        found = super()._numpy_func(fname, **options)
        dropped = [name for name in ("data", "base_values") if getattr(found, name) is None]
        for name in (*dropped, "lower_bounds", "upper_bounds", "error_std"):
            setattr(found._s, name, Obj(None))
        return found
