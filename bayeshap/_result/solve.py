"""From a problem to its `Explanation`."""

from __future__ import annotations

from bayeshap._estimators.settings import Execution, Settings
from bayeshap._games.base import Problem
from bayeshap._io.checkpoints import with_identity
from bayeshap._models.members import Members
from bayeshap._models.model import Model
from bayeshap._result.explanation import Explanation, keep_partial
from bayeshap._run.scheduler import solve


def solved(
    problem: Problem,
    model: Model,
    settings: Settings,
    execution: Execution,
    refits: Members | None = None,
) -> Explanation:
    """Where every entry point ends."""
    model.noisy = settings.noisy
    execution = with_identity(execution)
    return Explanation(solve(problem, model, settings, execution, keep_partial, refits=refits))
