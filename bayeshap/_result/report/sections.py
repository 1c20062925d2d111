"""The sections of a report that are about all the rows. Each is None where it does not apply."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from bayeshap._core.answers import certain_ranks
from bayeshap._core.feature_pairs import n_pairs, pair_members
from bayeshap._core.pooled import Pooled
from bayeshap._plots import dependence
from bayeshap._plots.cells import column_of
from bayeshap._plots.convergence import hardest, rule_for, widths
from bayeshap._plots.image import image
from bayeshap._plots.importance import class_bars, importances
from bayeshap._plots.text import text_html
from bayeshap._plots.view import PairView, View
from bayeshap._result.diagnosis.stability import Stability
from bayeshap._result.reasons import members_of
from bayeshap._result.report.charts import Chart, bars
from bayeshap._result.report.page import Picture, picture

MOST_FEATURES, MOST_PAIRS, DEPENDENCES = 15, 10, 4


def leaders(view: View) -> dict[str, list[str]]:
    """The features that the opening names, by heading. A zero or a value in doubt is never one."""
    if len(view.record.answers) > 1:
        values = importances(view)[:, view.output]
        found = {"Most influential on average": np.where(values.low > 0, values.mean, 0)}
    else:
        settled = np.where(view.estimates[0].in_doubt, 0, view.estimates.mean[0])
        found = {
            "Leading positive contribution": settled,
            "Leading negative contribution": -settled,
        }
    named = {}
    for heading, scores in found.items():
        if names := [
            view.names[j] for j in np.argsort(-scores, kind="stable")[:3] if scores[j] > 0
        ]:
            named[heading + "s" * (heading.startswith("Leading") and len(names) > 1)] = names
    return named


def importance(view: View) -> Chart | None:
    values, ranges = importances(view)[:, view.output], view.importance_ranges()
    shown = np.argsort(-values.mean, kind="stable")
    shown = shown[~view.zeros[shown]][:MOST_FEATURES]
    if len(view.record.answers) == 1 or not len(shown):
        return None
    names = [view.names[j] for j in shown]
    return bars(names, values[shown], ranges and ranges[shown, view.output], signed=False)


def all_outputs(view: View) -> Picture | None:
    count = view.joint.shape[2]
    if count < 3:
        return None
    height = 1.2 + min(len(view.names), 10) * (0.16 + 0.09 * count if count <= 6 else 0.3)
    draw = partial(_on, class_bars, view, max_features=10)
    return picture(draw, "Mean size of each feature's contribution, by output.", 8, max(height, 3))


def swarm(view: View) -> Picture | None:
    count = min(int((~view.zeros).sum()), 12)
    if len(view.rows) == 1 or not count:
        return None
    caption = (
        f"Each dot is one row's contribution{', on its interval' * (not view.exact)}. Colour shows "
        f"the feature's own value. A grey square is a category or a group, and a pink cross a "
        f"missing value.{_sampled(view, dependence.MOST_ROWS)}"
    )
    height = 1 + 0.34 * max(count + 1, 4)
    return picture(partial(_on, dependence.beeswarm, view, max_features=count), caption, 8, height)


def dependences(view: View) -> list[Picture]:
    if len(view.rows) == 1 or not view.description.has_cells:
        return []
    features = view.split(DEPENDENCES, fold=False)[0]
    # A plot in which no category may be named would show nothing.
    shown = [j for j in features[~view.zeros[features]] if not column_of(view, j).nameless]
    names = [view.names[j] for j in shown]
    return [picture(partial(_on, dependence.scatter, view, feature=x), x, 4.4, 3) for x in names]


def dependence_note(view: View) -> str:
    return _sampled(view, dependence.MOST_DOTS)


def _sampled(view: View, most: int) -> str:
    text = (
        f" This is a random sample of {most:,} of the {len(view.rows):,} rows, with the extremes."
    )
    return text * (len(view.rows) > most)


def marked_text(view: View) -> str | None:
    view = view.with_all_features()
    return text_html(view) if view.record.description.text is not None else None


def marked_image(view: View) -> Picture | None:
    view = view.with_all_features()
    if view.record.description.image is None:
        return None
    caption = "Orange raises the prediction and blue lowers it. A dot marks a part in doubt."
    return picture(partial(_on, image, view), caption, 6, 4.6)


def interactions(view: View) -> Chart | None:
    count = n_pairs(len(view.names))
    if view.record.settings.order < 2 or not count or view.record.features is not None:
        return None
    values = PairView(view).overall
    shown = np.argsort(-np.abs(values.mean), kind="stable")
    shown = shown[(values.low[shown] != 0) | (values.high[shown] != 0)][:MOST_PAIRS]
    if not len(shown):
        return Chart([], 0)
    first, second = pair_members(len(view.names))
    names = [f"{view.names[first[pair]]} & {view.names[second[pair]]}" for pair in shown]
    return bars(names, values[shown], signed=len(view.rows) == 1)


def stability(view: View, reasons: Stability | None) -> list[dict[str, Any]] | None:
    """For the leading features: their ranks in each refit or member, and how stable as reasons."""
    if (members := members_of(view.record)) is None:
        return None
    values = members.spread.values[:, np.array(view.rows)]
    values = values[:, np.isfinite(values).all(axis=(0, 2, 3))]
    if not values.size:
        return None
    ranks = certain_ranks(np.abs(values).mean(axis=1))[0][..., view.output] + 1
    order = np.argsort(-importances(view).mean[:, view.output], kind="stable")
    return [
        {
            "name": view.names[j],
            "best": ranks[:, j].min(),
            "worst": ranks[:, j].max(),
            "rows": reasons and reasons.listed[j],
            "stable": reasons and reasons.recurring[j],
        }
        for j in order[~view.zeros[order]][:MOST_FEATURES]
    ]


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
        named = view.listed is None or view.rows[0] in view.listed
        row = f"row {view.record.labels[view.rows[0]]}" if named else "one row"
        caption += f" This is {row}, {view.why}."
    return picture(lambda ax: widths(ax, view, rule), caption, 7, 3.2)


def _on(plot: Any, view: View, ax: Any, **options: Any) -> None:
    plot(view, ax=ax, **options)
