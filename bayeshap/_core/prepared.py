"""What the calls on one model and one background can share."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from bayeshap._core.types import Floats


@dataclass
class Prepared:
    """It saves work, and changes no answer.

    Entries are set whole and never changed, so threads that race only do the same work twice.
    """

    shared: Floats | None = None  # the model's answers for the background
    clipped: bool = False  # whether the link clipped any of them
    cache: dict[Any, Any] = field(default_factory=dict)  # an estimator's, such as a parsed model

    def clear(self) -> None:
        self.shared, self.clipped, self.cache = None, False, {}
