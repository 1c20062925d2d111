"""`fairness.Audit.report`."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from bayeshap._plots import words
from bayeshap._plots.view import View
from bayeshap._result.report.assurance import assurance
from bayeshap._result.report.charts import bars
from bayeshap._result.report.page import write_page
from bayeshap._result.report.subject import SCALES
from bayeshap._run.record import Record

MOST_FEATURES = 25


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
        output=(record.problem.output_names(record.outputs) or [""])[0],
        scale=SCALES.get(record.outputs.link or ""),
        chart=chart.with_cells(["proxy" * (name in proxies) for name in names]),
        convergence=None,
        **findings,
        **context,
    )
