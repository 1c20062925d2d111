"""From a problem to its `Explanation`."""

from __future__ import annotations

from bayeshap._estimators.settings import Execution, Settings
from bayeshap._games.base import Problem
from bayeshap._io.checkpoints import with_identity
from bayeshap._models.model import Model
from bayeshap._result.explanation import Explanation, keep_partial
from bayeshap._run.ensemble import solve_ensemble
from bayeshap._run.paths import solve_by_path


def solved(problem: Problem, model: Model, settings: Settings, execution: Execution) -> Explanation:
    """Where every entry point ends."""
    model.noisy = settings.noisy
    solve = solve_by_path if model.ensemble is None else solve_ensemble
    return Explanation(solve(problem, model, settings, with_identity(execution), keep_partial))
