"""What tells a result's background from another, for its audit record."""

from __future__ import annotations

from typing import Any

from bayeshap._core.nested import find
from bayeshap._games.local import TableProblem
from bayeshap._run.digest import digest
from bayeshap._run.journal.input_digests import background_digest
from bayeshap._run.record import Record


def background_of(record: Record) -> dict[str, Any] | None:
    """Its size, and a digest of its cells and weights. None for a game, a text or an image."""
    if not record.has_evidence:
        return None if record.background is None else dict(record.background)
    problem = next(find(record.problem, TableProblem), None)
    if problem is None or not problem.table.n_background:
        return None
    cells = background_digest(problem.table)
    return {
        "rows": problem.table.n_background,
        "columns": len(problem.table.columns),
        "digest": cells if problem.weights is None else digest(cells, problem.weights),
    }
