"""Two findings that apply to exact values too: unstable reasons, and dependent features."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from bayeshap._core.types import Bools, Floats, Ints
from bayeshap._result.diagnosis.findings import Finding
from bayeshap._result.reasons import allowed_features, member_name, members_of, percent
from bayeshap._run.record import Record
from bayeshap._stats.association import associations
from bayeshap._stats.reasons import most_raising, rounding, support
from bayeshap._stats.refits import STABLE
from bayeshap._tables.base import Table

REASONS = 4  # for each row, as `reasons()` gives by default
FEW_STABLE = 2 / 3  # under this share of stable reasons, the verdict leads with it

STRONG = 0.75  # Spearman's correlation, the correlation ratio or Cramer's V
LEADING = 10  # features, at most; each is checked against the `MOST_COLUMNS` most important
MINOR = 0.05  # of the largest importance: a feature with less is not a leading one
MOST_COLUMNS = 60
LEAST_ROWS, MOST_ROWS = 20, 1000  # with fewer, even equal columns might be so by chance
MOST_CELLS = 2**22  # read from the table, which may be very wide


@dataclass(frozen=True)
class Stability:
    """For each feature: in how many rows it is a reason, and in how many a stable one."""

    listed: Ints
    recurring: Ints
    n_members: int
    member: str  # what one is called
    column: str  # of `reasons()`, which has each reason's own share

    @classmethod
    def of(
        cls, record: Record, output: int | None = None, excluded: Sequence[str] = ()
    ) -> Self | None:
        """Of one output, or of all. None where there are no refits or members, or no reasons."""
        members = members_of(record)
        if members is None or record.description.kind != "prediction":
            return None
        answers, allowed = record.answers, allowed_features(record, excluded)
        outputs = slice(None) if output is None else slice(output, output + 1)
        features, given = most_raising(answers.mean, REASONS, allowed, rounding(answers))
        shares = support(members, features, allowed)[..., outputs]
        features, given = features[..., outputs], given[..., outputs] & ~np.isnan(shares)
        listed, recurring = (
            np.bincount(features[each], minlength=answers.shape[1])
            for each in (given, given & is_stable(shares))
        )
        if not listed.any():
            return None
        column = "p_top" if record.refits is None else "p_refit"
        return cls(listed, recurring, len(members.members), member_name(record), column)

    @property
    def total(self) -> int:
        return int(self.listed.sum())

    @property
    def stable(self) -> int:
        return int(self.recurring.sum())

    @property
    def share(self) -> float:
        return self.stable / self.total

    @property
    def few(self) -> bool:
        return self.share < FEW_STABLE

    def finding(self) -> Finding:
        return Finding(
            f"{percent(self.share)} of the reasons ({self.stable:,} of {self.total:,}, up to "
            f"{REASONS} a row) are stable: at least {STABLE:.0%} of the {self.n_members:,} "
            f"{self.member}s list them too.",
            f"Before you quote a reason, read its {self.column} in reasons(). Fewer reasons a "
            f"row, more training data or a steadier model would make more of them stable."
            * self.few,
        )


def is_stable(share: Any) -> Any:
    return share >= STABLE - 1e-9


@dataclass(frozen=True)
class Correlated:
    """The sets of leading features that depend strongly on one another."""

    sets: tuple[tuple[str, ...], ...] = ()
    strengths: tuple[float, ...] = ()  # of the strongest pair in each
    joined: tuple[tuple[str, tuple[str, ...]], ...] = ()  # each set's name as a group, and columns
    kept: tuple[tuple[str, tuple[str, ...]], ...] = ()  # the user's other groups
    where: str = ""

    @classmethod
    def of(cls, record: Record) -> Self:
        from scipy.sparse.csgraph import connected_components

        about = record.description
        source = about.rows.parts[0] if about.rows else getattr(record.problem, "predictions", None)
        # In a gap, dependence on the sensitive feature is the finding itself, and no flaw.
        if source is None or source.table.sliced or about.kind == "gap":
            return cls()
        table, members, names = source.table, source.players.members, about.feature_names
        values = np.nan_to_num(np.abs(record.answers.mean))
        sizes = np.where(values > rounding(record.answers), values, 0).mean(axis=(0, 2))
        order = np.argsort(-sizes, kind="stable")[: min(np.count_nonzero(sizes), MOST_COLUMNS)]
        pairs = [(j, column) for j in order for column in members[j][:LEADING]][:MOST_COLUMNS]
        in_background = table.n_background >= LEAST_ROWS
        if len(pairs) < 2 or not (in_background or table.n_rows >= LEAST_ROWS):
            return cls()

        owners, columns = np.array(pairs).T
        leading = order[:LEADING][sizes[order[:LEADING]] >= MINOR * sizes.max()]
        if in_background:
            problem = getattr(record.problem, "predictions", record.problem)
            sample = _background(table, columns, getattr(problem, "weights", None))
        else:
            sample = _explained(table, columns)
        found = associations(*sample, int(np.isin(owners, leading).sum()))
        strengths = np.zeros((len(order), len(order)))
        places = np.argmax(owners[:, None] == order, axis=1)
        np.maximum.at(strengths, (places[: len(found), None], places), found)
        np.fill_diagonal(strengths, 0)
        count, labels = connected_components(strengths >= STRONG, directed=False)
        sets = [own for label in range(count) if len(own := np.flatnonzero(labels == label)) > 1]

        def columns_of(features: Any) -> tuple[str, ...]:
            return tuple(table.columns[column] for j in features for column in members[j])

        named = [tuple(names[j] for j in order[own]) for own in sets]
        taken = {name for own in named for name in own}
        others = [(x, columns_of([j])) for j, x in enumerate(names) if sets and x not in taken]
        return cls(
            tuple(named),
            tuple(float(strengths[np.ix_(own, own)].max()) for own in sets),
            tuple((_name(x), columns_of(order[own])) for x, own in zip(named, sets, strict=True)),
            tuple((name, held) for name, held in others if held and held != (name,)),
            "in the background" if in_background else "in the explained rows",
        )

    @property
    def groups(self) -> dict[str, list[str]]:
        return {name: list(columns) for name, columns in (*self.joined, *self.kept)}

    def findings(self) -> Iterator[Finding]:
        joined = {name: list(columns) for name, columns in self.joined}
        advice = f"Explain dependent features as one: groups={joined!r}"
        advice += ", along with your other groups." if self.kept else "."
        for names, strength in zip(self.sets, self.strengths, strict=True):
            yield Finding(
                f"{', '.join(names[:-1])} and {names[-1]} are strongly dependent {self.where} "
                f"({'up to ' * (len(names) > 2)}{strength:.2f}, on a scale from 0 to 1). A model "
                f"that predicts as well could split the credit between them differently.",
                advice,
            )


def _name(features: Sequence[str]) -> str:
    if len(features) <= 3:
        return " + ".join(features)
    return f"{features[0]} + {len(features) - 1} related"


def _sampled(count: int, table: Table) -> Ints:
    """A fixed random choice among `count` rows, as many as it is cheap to read."""
    most = int(np.clip(MOST_CELLS // len(table.columns), 5 * LEAST_ROWS, MOST_ROWS))
    return np.sort(np.random.default_rng(0).choice(count, min(count, most), replace=False))


def _background(
    table: Table, columns: Ints, weights: Floats | None
) -> tuple[Floats, Bools, Floats]:
    """The cells, which columns are categories, and the rows' weights."""
    rows = _sampled(table.n_background, table)
    cells = table.numbers(rows)[:, columns]
    return (
        cells,
        table.levels[columns] > 0,
        np.ones(len(rows)) if weights is None else weights[rows],
    )


def _explained(table: Table, columns: Ints) -> tuple[Floats, Bools, Floats]:
    """As `_background`, for a result that has none."""
    import pandas as pd

    table = table.take(_sampled(table.n_rows, table))
    each = [pd.Series(table.column(j)) for j in columns]
    categorical = np.array([column.dtype.kind not in "iufMm" for column in each])
    cells = [
        column.astype(str).factorize()[0] if kind else column.rank()
        for column, kind in zip(each, categorical, strict=True)
    ]
    return np.column_stack(cells).astype(float), categorical, np.ones(table.n_rows)
