"""The sections of a report that are about all the rows. Each is None where it does not apply."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from bayeshap._core.exact import certain_ranks
from bayeshap._core.feature_pairs import n_pairs, pair_members
from bayeshap._core.pair_answers import pairs_of
from bayeshap._core.pooled import Pooled
from bayeshap._plots import words
from bayeshap._plots.convergence import hardest, rule_for, widths
from bayeshap._plots.dependence import beeswarm, scatter
from bayeshap._plots.image import image
from bayeshap._plots.importance import class_bars, importances
from bayeshap._plots.text import text_html
from bayeshap._plots.view import Estimates, View
from bayeshap._result.comparison import Comparison
from bayeshap._result.report.charts import Chart, bars
from bayeshap._result.report.page import Picture, picture
from bayeshap._result.report.rows import Row
from bayeshap._stats import statistics

MOST_FEATURES, MOST_PAIRS, DEPENDENCES = 15, 10, 4


def importance(view: View) -> Chart | None:
    if len(view.record.answers) == 1:
        return None
    values = importances(view)[:, view.output]
    shown = np.argsort(-values.mean, kind="stable")[:MOST_FEATURES]
    return bars([view.names[j] for j in shown], values[shown], signed=False)


def all_outputs(view: View) -> Picture | None:
    count = view.joint.shape[2]
    if count < 3:
        return None
    height = 1.2 + min(len(view.names), 10) * (0.16 + 0.09 * count if count <= 6 else 0.3)
    draw = partial(_on, class_bars, view, max_features=10)
    return picture(draw, "Mean size of each feature's contribution, by output.", 8, max(height, 3))


def swarm(view: View) -> Picture | None:
    if len(view.rows) == 1:
        return None
    caption = (
        "Each dot is one row's contribution, on its interval where it has one. Colour shows the "
        "feature's own value. A grey square is a category or a group, and a cross a missing value."
    )
    height = 1 + 0.34 * min(max(len(view.names), 4), 13)
    return picture(partial(_on, beeswarm, view, max_features=12), caption, 8, height)


def dependences(view: View) -> list[Picture]:
    if len(view.rows) == 1 or view.one_row().cells is None:
        return []
    names = [view.names[j] for j in view.split(DEPENDENCES, fold=False)[0]]
    return [picture(partial(_on, scatter, view, feature=name), name, 4.4, 3) for name in names]


def marked_text(view: View) -> str | None:
    view = view.with_all_features()
    return text_html(view) if view.record.description.text is not None else None


def marked_image(view: View) -> Picture | None:
    view = view.with_all_features()
    if view.record.description.image is None:
        return None
    caption = "Orange raises the prediction and blue lowers it. Hatched segments are in doubt."
    return picture(partial(_on, image, view), caption, 6, 4.6)


def interactions(view: View) -> Chart | None:
    count = n_pairs(len(view.names))
    if view.record.settings.order < 2 or not count or view.record.features is not None:
        return None
    pairs = pairs_of(view.joint)
    arrays = pairs.mean, pairs.std, *pairs.interval(view.level)
    mean, std, low, high = (array[:, :count, view.output] for array in arrays)
    if one := len(view.record.answers) == 1:
        values = Estimates(mean, low, high)[0]
    else:
        values = Estimates(*statistics.importance(mean, std, low, high, pairs.independent))
    shown = np.argsort(-np.abs(values.mean), kind="stable")[:MOST_PAIRS]
    first, second = pair_members(len(view.names))
    names = [f"{view.names[first[pair]]} & {view.names[second[pair]]}" for pair in shown]
    return bars(names, values[shown], signed=one)


def stability(view: View, rows: Sequence[Row]) -> list[dict[str, Any]] | None:
    """For an ensemble's leading features: their ranks in each member, and as reasons."""
    if not isinstance(view.joint, Pooled):
        return None
    sizes = np.abs(view.joint.spread.values).mean(axis=1)
    ranks = certain_ranks(sizes)[0][..., view.output] + 1
    lines = []
    for j in np.argsort(-sizes.mean(axis=0)[:, view.output], kind="stable")[:MOST_FEATURES]:
        name = view.names[j]
        chances = [each.chance for row in rows for each in row.reasons if each.feature == name]
        lines.append(
            {
                "name": name,
                "best": ranks[:, j].min(),
                "worst": ranks[:, j].max(),
                "rows": len(chances),
                "chance": float(np.mean(chances)) if chances else None,
            }
        )
    return lines


def differences(table: Comparison | None, output: int) -> dict[str, Any] | None:
    if table is None:
        return None
    own = table
    if table.index.nlevels > 1:
        own = table.xs(table.index.unique("output")[output], level="output")
    differs = own["differs"].to_numpy()
    shown = own.iloc[np.argsort(~differs, kind="stable")[: max(MOST_FEATURES, differs.sum())]]
    chart = bars(shown.index, Estimates(*shown[["difference", "lower", "upper"]].to_numpy().T))
    scale = float(own[["a", "b"]].abs().to_numpy().max())
    changes = [
        " → ".join(words.number(x, scale) for x in pair) for pair in shown[["a", "b"]].to_numpy()
    ]
    return {
        "chart": chart.with_cells(changes),
        "differing": list(own.index[differs]),
        "quantity": table.quantity,
        "notes": [
            f"{table.intervals}.",
            *table.notes.replace("any True", "a false alarm").splitlines(),
        ],
    }


def convergence(view: View) -> Picture | None:
    view = view.with_all_features()
    members = view.joint.members if isinstance(view.joint, Pooled) else (view.joint,)
    if all(member.certain for member in members):
        return None
    rule, view = rule_for(view, None), view.one_row(*hardest(view))
    if not view.answer.history or view.answer.reason == "exact":
        return None
    caption = "The width of the intervals as the model was asked about more inputs."
    if len(view.record.answers) > 1:
        caption += f" This is row {view.record.labels[view.rows[0]]}, {view.why}."
    return picture(lambda ax: widths(ax, view, rule), caption, 7, 3.2)


def _on(plot: Any, view: View, ax: Any, **options: Any) -> None:
    plot(view, ax=ax, **options)
