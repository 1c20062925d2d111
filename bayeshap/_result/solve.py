"""From a problem to its `Explanation`."""

from __future__ import annotations

from bayeshap._estimators.settings import Execution, Settings
from bayeshap._games.base import Problem
from bayeshap._io.checkpoints import with_identity
from bayeshap._models.model import Model
from bayeshap._result.explanation import Explanation, keep_partial
from bayeshap._run.scheduler import solve


def solved(problem: Problem, model: Model, settings: Settings, execution: Execution) -> Explanation:
    """Where every entry point ends."""
    model.noisy = settings.noisy
    return Explanation(solve(problem, model, settings, with_identity(execution), keep_partial))
