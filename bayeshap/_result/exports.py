"""The result as plots, and in other libraries' types."""

from __future__ import annotations

from bayeshap._result.arrays import Arrays


class Exports(Arrays):
    pass
