"""`gradient=True`: a torch module's own gradient, where it is worth the time."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bayeshap._core.checks import warn
from bayeshap._core.query import UserFunction
from bayeshap._games.local import TableProblem
from bayeshap._models.model import Model
from bayeshap._models.networks import ModuleGradient, module_of

# Floating-point operations for one input. Below this, fitting the surrogate takes longer than the
# evaluations that it saves. `python -m benchmarks.gradients --torch` measures where they cross.
LEAST_FLOPS = 2_000_000


def own_gradient(model: Model) -> ModuleGradient:
    """For a model that has answered, so that its outputs are known."""
    _require_module(model)
    return ModuleGradient(model.given, model.outputs.columns, model.outputs.link)


def with_own_gradient(problem: TableProblem, model: Model) -> TableProblem:
    """It calls the model on one row, to count its operations."""
    _require_module(model)
    from torch.utils.flop_counter import FlopCounterMode

    table = problem.table
    row = table.assemble([table.mix(0, np.zeros(1, int), np.ones((1, len(table.columns)), bool))])
    with FlopCounterMode(display=False) as counter:
        model(row, 1)
    if (flops := counter.get_total_flops()) < LEAST_FLOPS:
        warn(
            f"The gradient is not used. This network takes {flops:,} operations for an input, and "
            f"under {LEAST_FLOPS:,} a larger budget narrows the intervals sooner than gradients "
            f"do. Leave out gradient=True."
        )
        return problem
    return replace(problem, gradient=UserFunction("gradient", own_gradient(model)))


def _require_module(model: Model) -> None:
    if model.ensemble is not None or module_of(model.given) is not model.given:
        raise TypeError(
            "gradient=True takes the gradient of one torch module. For a JAX function, pass "
            "bs.jax_gradient(model); for another model, a function of a batch."
        )
