"""The entry points: the report of an explanation, and that of a fairness audit."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from bayeshap._core.checks import warn, whole
from bayeshap._core.types import Ints
from bayeshap._io.stripped import without_other_features
from bayeshap._plots import words
from bayeshap._plots.view import SCALES, View, output_name
from bayeshap._result import selection
from bayeshap._result.diagnosis.stability import REASONS, Stability
from bayeshap._result.reasons import Texts, Wording, barred
from bayeshap._result.report import sections
from bayeshap._result.report.charts import bars
from bayeshap._result.report.comparison import comparison
from bayeshap._result.report.opening import Subject, Trust, assurance
from bayeshap._result.report.page import write_page
from bayeshap._result.report.rows import Download, Row, listed_rows
from bayeshap._run.record import Record
from bayeshap._stats.reasons import CUT_SHORT, SETTLED, TIED

MOST_ROWS = 2000  # listed unless `rows` asks for more; each adds up to 5 kB
MOST_FEATURES = 25


def write_report(
    record: Record,
    path: str | os.PathLike[str],
    title: str | None,
    rows: Any,
    text: Texts | None,
    compare: Any,
    exclude: Any,
) -> None:
    subject, wording, excluded = (
        Subject.of(record),
        Wording.of(record, text),
        barred(record, exclude),
    )
    places = _places(record, rows)
    finished = int(np.isfinite(record.answers.mean[:, 0, 0]).sum())
    output = View.of(record).output if finished else 0
    compared = comparison(record, compare, output)

    record = without_other_features(record)
    about, all_listed = record.description, len(np.unique(places)) == len(record.answers)
    excluded = [name for name in excluded if name in about.feature_names]
    view = None
    if finished:
        view = replace(View.of(record), output=output, listed=None if all_listed else places)
    listed = listed_rows(record, places, output, subject, wording, excluded)
    stability = Stability.of(record, output, excluded)
    context = assurance(record, places, stability)
    write_page(
        path,
        "explanation.html",
        title=subject.title if title is None else title,
        subject=subject,
        n_rows=len(record.answers),
        n_finished=finished,
        n_features=record.answers.shape[1],
        n_all_features=record.with_all_features().description.n_features,
        n_zeros=view and int(view.zeros.sum()),
        n_outputs=record.answers.shape[2],
        n_reasons=REASONS,
        output=output_name(record, output),
        targets_differ=about.targets_differ,
        has_cells=about.has_cells,
        row_name=record.row_name * all_listed,
        excluded=excluded,
        rows=listed,
        states=_states(listed, context["trust"]),
        csv=Download.of(listed, _scale(subject), record.refits is not None),
        leaders=sections.leaders(view) if view else {},
        importance=view and sections.importance(view),
        all_outputs=view and sections.all_outputs(view),
        swarm=view and sections.swarm(view),
        dependences=view and sections.dependences(view),
        dependence_note=view and sections.dependence_note(view),
        marked_text=view and sections.marked_text(view),
        marked_image=view and sections.marked_image(view),
        interactions=view and sections.interactions(view),
        stability=view and sections.stability(view, stability),
        comparison=compared,
        convergence=view and sections.convergence(view),
        **context,
    )


def _states(rows: Sequence[Row], trust: Trust) -> dict[str, int]:
    """The number of rows in each state that is worth showing.

    Where each reason's own stability is shown, a verdict on its whole list would only hide that.
    """
    counts = Counter(row.state for row in rows)
    if trust.standing == "exact" and set(counts) == {SETTLED}:
        return {}
    hidden = [] if trust.stability is None else [SETTLED, *[TIED] * bool(trust.members)]
    return {x: counts[x] for x in (SETTLED, TIED, CUT_SHORT) if counts[x] and x not in hidden}


def _scale(subject: Subject) -> str:
    return subject.scale or ("minus the loss" if subject.quantity == "loss" else "model output")


def _places(record: Record, rows: Any) -> Ints:
    count = len(record.answers)
    if rows is None:
        if count > MOST_ROWS:
            warn(
                f"The report lists the first {MOST_ROWS:,} of {count:,} rows, and its charts cover "
                f"them all. Choose the rows to list with rows=."
            )
        return np.arange(min(count, MOST_ROWS))
    if isinstance(rows, Integral):
        return np.arange(min(whole("rows", rows, least=0), count))
    if not isinstance(rows, slice) and not np.size(rows):
        return np.arange(0)
    places = (
        np.arange(count)[rows]
        if isinstance(rows, slice)
        else selection.indexed(record, "row", rows)
    )
    return places.ravel()


def write_audit(
    record: Record,
    path: str | os.PathLike[str],
    *,
    gap: tuple[float, float, float],
    groups: Sequence[tuple[str, int, float]],
    options: Mapping[str, Any],
    **findings: Any,
) -> None:
    """`record` is of the features' parts of the gap, and `gap` has its interval's ends too.

    `groups` has the name, the size and the mean prediction of each of the two.
    """
    view, context = View.of(record), assurance(record, np.arange(1))
    shown, rest = view.split(MOST_FEATURES)
    names = [view.names[j] for j in shown] + [f"{len(rest):,} other features"] * bool(len(rest))
    chart, proxies = bars(names, view.folded(shown, rest)[0]), findings["proxies"] or ()
    scale = max(map(abs, gap))
    context["audit_record"] += options.items()
    write_page(
        path,
        "audit.html",
        gap=[words.number(end, scale) for end in gap],
        groups=[
            {"name": name, "size": size, "mean": words.number(mean, scale or abs(mean))}
            for name, size, mean in groups
        ],
        output=(record.description.output_names or [""])[0],
        scale=SCALES.get(record.outputs.link or ""),
        chart=chart.with_cells(["proxy" * (name in proxies) for name in names]),
        convergence=None,
        **findings,
        **context,
    )
