"""The report's section that sets this result beside another."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import bdtrc

from bayeshap._core.types import Floats, Ints
from bayeshap._plots import words
from bayeshap._plots.cells import Column, column_of
from bayeshap._plots.view import Estimates, View
from bayeshap._result.comparison import Comparison, compared, partners_of
from bayeshap._result.report.charts import Chart, bars, shares
from bayeshap._result.report.opening import model_name
from bayeshap._run.record import Record

MOST_FEATURES = 15
MOST_MATCHED = 50  # features, the most important, for which rows are matched by their cells
OFTEN = 0.25  # of the same rows: a sign that is reversed this often is named in the opening
MATCHING = {
    True: "Both results explain the same rows.",
    False: "The rows differ, so each is set beside one that has the nearest value of the feature.",
}


@dataclass(frozen=True)
class Change:
    """The change in one summary of each feature's contributions."""

    quantity: str
    chart: Chart
    differing: list[str]

    @classmethod
    def of(cls, table: Comparison, output: int, one_row: bool) -> Self:
        own = table
        if table.index.nlevels > 1:
            own = table.xs(table.index.unique("output")[output], level="output")
        scale = float(own[["a", "b"]].abs().to_numpy().max())
        columns = own[["difference", "lower", "upper"]].to_numpy().T
        values, differs = (
            Estimates(*columns).without_rounding(1e-9 * scale),
            own["differs"].to_numpy(),
        )
        shown = np.argsort(~differs, kind="stable")[: max(MOST_FEATURES, differs.sum())]
        sides = own[["a", "b"]].to_numpy()[shown]
        sides[np.abs(sides) <= 1e-9 * scale] = 0
        chart = bars(list(own.index[shown]), values[shown]).with_cells(
            [" → ".join(words.number(x, scale) for x in pair) for pair in sides]
        )
        if "absolute" in table.quantity:
            quantity = "importance (the size of the contribution, whatever its sign)"
        else:
            quantity = "the contribution" if one_row else "the mean contribution"
        return cls(quantity, chart, list(own.index[differs]))


def comparison(record: Record, other: Any, output: int) -> dict[str, Any] | None:
    """`other` is the user's `compare`: a result's record, a table of `bs.compare`, or None."""
    if other is None:
        return None
    one_row, rates, paired = len(record.answers) == 1, {}, True
    if isinstance(other, Record):
        both = {"compare": other, "this result": record}
        tables = [compared(both, of, 0.95) for of in ("importance", "value")[one_row:]]
        sides = [f"the other result ({_described(other)})", f"this one ({_described(record)})"]
        paired = one_row or partners_of(record, other) is not None
        rates = {} if one_row else _reversals(View.of(record, output), other, output)
    elif not isinstance(other, Comparison):
        raise TypeError(
            f"compare takes another result, or the table of bs.compare, not a "
            f"{type(other).__name__}."
        )
    elif len(other) != np.prod(record.answers.shape[1:]):
        raise ValueError("compare is a table of other features or outputs than this result has.")
    else:
        tables, sides = [other], _sides(other, record)
    names = sorted(rates, key=rates.__getitem__, reverse=True)[:MOST_FEATURES]
    notes = tables[0].notes.replace("any True", "a false alarm in one chart").splitlines()
    return {
        "sides": sides,
        "changes": [Change.of(table, output, one_row) for table in tables],
        "reversals": shares(names, np.array([rates[name] for name in names])) if names else None,
        "reversed": [name for name in names if rates[name] >= OFTEN],
        "matching": MATCHING[paired],
        "notes": [f"{tables[0].intervals}.", *notes],
    }


def _described(record: Record) -> str:
    parts = [
        model_name(record),
        words.counted(len(record.answers), "row") * record.description.per_row,
    ]
    return ", ".join(filter(None, parts))


def _sides(table: Comparison, record: Record) -> list[str]:
    """A table does not record its results, but this one's figures show which side it is."""
    values = record.answers.mean
    own = np.sort((np.abs(values) if "absolute" in table.quantity else values).mean(axis=0), None)
    first, second = (np.allclose(np.sort(table[side]), own, rtol=1e-9, atol=0) for side in "ab")
    this = f"this result ({_described(record)})"
    if first == second:
        return ["the first result given to compare", "the second"]
    return [this, "the other"] if first else ["the other result", this]


def _reversals(view: View, other: Record, output: int) -> dict[str, float]:
    """By feature, the share of the rows in which its sign is settled, and opposite, in the two.

    Means can't show this: the contributions of a model and of its negative have the same sizes,
    and both average zero.
    """
    theirs, rates = View.of(other, output), {}
    same, ours = partners_of(view.record, other), _signs(view)
    if same is None and not view.description.has_cells:
        return {}
    other_signs = _signs(theirs)
    for j in view.split(None if same is not None else MOST_MATCHED, fold=False)[0]:
        place = theirs.names.index(view.names[j])
        rows = _nearest(column_of(view, j), column_of(theirs, place)) if same is None else same
        products = (ours[:, j] * other_signs[rows, place])[rows >= 0]
        opposite, settled = int((products < 0).sum()), int((products != 0).sum())
        # Interactions make matched rows differ too, so there most signs must be opposite.
        if opposite and (same is not None or bdtrc(opposite - 1, settled, 0.5) < 0.001):
            rates[view.names[j]] = opposite / len(products)
    return rates


def _signs(view: View) -> Floats:
    """(rows, features) 0 where the sign is in doubt."""
    return np.asarray(np.sign(view.estimates.mean) * ~view.estimates.in_doubt)


def _nearest(ours: Column, theirs: Column) -> Ints:
    """For each of our rows, one of theirs with the same level or the next number. Else -1."""
    if ours.levels is not None or theirs.levels is not None:
        own, other = (
            [None if np.isnan(x) or not each.levels else each.levels[int(x)] for x in each.numbers]
            for each in (ours, theirs)
        )
        places: dict[str | None, int] = {
            level: row for row, level in enumerate(other) if level is not None
        }
        return np.array([places.get(level, -1) for level in own])
    order = np.argsort(theirs.numbers)[: max((~theirs.missing).sum(), 1)]
    after = np.searchsorted(theirs.numbers[order], ours.numbers).clip(max=len(order) - 1)
    return np.where(ours.missing | theirs.missing.all(), -1, order[after])
