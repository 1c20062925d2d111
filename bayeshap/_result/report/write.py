"""The entry points: the report of an explanation, and that of a fairness audit."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np

from bayeshap._core.checks import warn, whole
from bayeshap._core.types import Ints
from bayeshap._io.stripped import without_other_features
from bayeshap._plots import words
from bayeshap._plots.view import View
from bayeshap._result import selection
from bayeshap._result.comparison import Comparison, compared
from bayeshap._result.reasons import barred, wording
from bayeshap._result.report import sections
from bayeshap._result.report.charts import bars
from bayeshap._result.report.opening import SCALES, Subject, assurance
from bayeshap._result.report.page import data_uri, write_page
from bayeshap._result.report.rows import REASONS, listed_rows, reasons_csv
from bayeshap._run.record import Record

MOST_ROWS = 2000  # listed unless `rows` asks for more; each adds up to 5 kB
MOST_FEATURES = 25


def write_report(
    record: Record,
    path: str | os.PathLike[str],
    title: str | None,
    rows: Any,
    text: Mapping[Any, str] | None,
    compare: Any,
    exclude: Any,
) -> None:
    subject, phrases, excluded = Subject.of(record), wording(record, text), barred(record, exclude)
    places, table = _places(record, rows), _comparison(record, compare)
    record = without_other_features(record)
    excluded = [name for name in excluded if name in record.description.feature_names]
    finished = int(np.isfinite(record.answers.mean[:, 0, 0]).sum())
    view = View.of(record) if finished else None
    output = view.output if view else 0
    listed = listed_rows(record, places, output, subject, phrases, excluded)
    names = record.description.output_names
    write_page(
        path,
        "explanation.html",
        title=subject.title if title is None else title,
        subject=subject,
        n_rows=len(record.answers),
        n_finished=finished,
        n_features=record.answers.shape[1],
        n_all_features=record.with_all_features().description.n_features,
        n_outputs=record.answers.shape[2],
        n_reasons=REASONS,
        output=names and names[output],
        row_name=record.row_name,
        excluded=excluded,
        rows=listed,
        states=Counter(row.state for row in listed),
        chances=[reason.chance for row in listed for reason in row.reasons],
        csv=data_uri(reasons_csv(listed), "text/csv;charset=utf-8"),
        importance=view and sections.importance(view),
        all_outputs=view and sections.all_outputs(view),
        swarm=view and sections.swarm(view),
        dependences=view and sections.dependences(view),
        marked_text=view and sections.marked_text(view),
        marked_image=view and sections.marked_image(view),
        interactions=view and sections.interactions(view),
        stability=view and sections.stability(view, listed),
        comparison=sections.differences(table, output),
        sides=("a", "b") if table is compare else ("the other result", "this one"),
        convergence=view and sections.convergence(view),
        **assurance(record),
    )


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


def _comparison(record: Record, compare: Any) -> Comparison | None:
    if isinstance(compare, Record):
        return compared({"compare": compare, "this result": record}, "importance", 0.95)
    if not isinstance(compare, Comparison | None):
        raise TypeError(
            f"compare takes another result, or the table of bs.compare, not a "
            f"{type(compare).__name__}."
        )
    if compare is not None and len(compare) != np.prod(record.answers.shape[1:]):
        raise ValueError("compare is a table of other features or outputs than this result has.")
    return compare


def write_audit(
    record: Record,
    path: str | os.PathLike[str],
    *,
    gap: tuple[float, float, float],
    options: Mapping[str, Any],
    **findings: Any,
) -> None:
    """`record` is of the features' parts of the gap, and `gap` has its interval's ends too."""
    view, context = View.of(record), assurance(record)
    shown, rest = view.split(MOST_FEATURES)
    names = [view.names[j] for j in shown] + [f"{len(rest):,} other features"] * bool(len(rest))
    chart, proxies = bars(names, view.folded(shown, rest)[0]), findings["proxies"] or ()
    context["audit_record"] += options.items()
    write_page(
        path,
        "audit.html",
        gap=[words.number(end, max(map(abs, gap))) for end in gap],
        output=(record.description.output_names or [""])[0],
        scale=SCALES.get(record.outputs.link or ""),
        chart=chart.with_cells(["proxy" * (name in proxies) for name in names]),
        convergence=None,
        **findings,
        **context,
    )
