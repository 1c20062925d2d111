"""The result as tables to read."""

from __future__ import annotations

from bayeshap._result.arrays import Arrays


class Reports(Arrays):
    def __repr__(self) -> str:
        return f"<Explanation with values of shape {self.values.shape}>"
