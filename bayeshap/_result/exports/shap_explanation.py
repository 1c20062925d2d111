"""shap's result type, made to keep its axes. Importing this imports shap."""

from __future__ import annotations

from typing import Self

import shap


class Explanation(shap.Explanation):  # type: ignore[misc]
    def __copy__(self) -> Self:
        """shap copies before each slice, by guessing the axes anew from their lengths. That takes
        outputs for features where they are equally many, and fails on one row's label."""
        copy: Self = object.__new__(type(self))
        copy.__dict__ = vars(self) | {"op_history": list(self.op_history)}
        copy._s = self._s[()]
        return copy
