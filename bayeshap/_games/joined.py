"""The problems of several results, as that of one. It describes them, and can't be played."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NoReturn

import narwhals as nw
import numpy as np

from bayeshap._core.joined import Parts
from bayeshap._core.types import Floats
from bayeshap._games.base import Problem
from bayeshap._games.description import Description, joined
from bayeshap._models.model import Outputs


@dataclass(frozen=True)
class JoinedProblem(Parts[Problem], Problem):
    per_row: ClassVar[bool] = True

    @property
    def feature_names(self) -> tuple[str, ...]:
        return self.parts[0].feature_names

    @property
    def covers(self) -> str:  # type: ignore[override]
        return self.parts[0].covers

    @property
    def title(self) -> str:  # type: ignore[override]
        return self.parts[0].title

    @property
    def ends(self) -> str:  # type: ignore[override]
        return self.parts[0].ends

    @property
    def assumption(self) -> str:
        return " ".join(dict.fromkeys(part.assumption for part in self.parts)).strip()

    @property
    def targets_differ(self) -> bool:
        return any(part.targets_differ for part in self.parts)

    @cached_property
    def data(self) -> Any:
        tables = [part.data for part in self.parts]
        if all(hasattr(table, "iloc") for table in tables):
            import pandas as pd

            return pd.concat(tables).iloc[self.order]
        if all(hasattr(table, "tocsr") for table in tables):
            from scipy.sparse import vstack

            return vstack(tables, "csr")[self.order]
        if all(hasattr(table, "lazy") for table in tables):
            polars = nw.get_native_namespace(tables[0])
            return polars.concat(tables, how="vertical_relaxed")[self.order]
        dense = [table.toarray() if hasattr(table, "toarray") else table for table in tables]
        return np.concatenate(dense)[self.order]

    def describe(self, outputs: Outputs) -> Description:
        return joined([part.describe(outputs) for part in self.parts]).take(self.order)

    def output_names(self, outputs: Outputs) -> list[str] | None:
        first, *others = (part.output_names(outputs) for part in self.parts)
        return first if all(names == first for names in others) else None

    def feature_values(self, index: int) -> list[Any] | None:
        part, row = self.locate(index)
        return part.feature_values(row)

    def initial_queries(self) -> NoReturn:
        self.refuse("this")

    def game(self, index: int, own: Floats, shared: Floats, noisy: bool) -> NoReturn:
        self.refuse("this")

    def refuse(self, action: str) -> NoReturn:
        raise ValueError(
            f"This result was joined by concat, so it lacks the one model and background that "
            f"{action} needs. Do that on the parts, and join them again."
        )
