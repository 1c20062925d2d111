"""What a run is told of the runs beside it."""

from __future__ import annotations

from dataclasses import dataclass

from bayeshap._core.types import Floats


@dataclass(frozen=True)
class Guidance:
    """From the scheduler's policy, for a run's next round. The default is that of a lone run."""

    # Whether the rule is judged on this run's posterior by itself. It is not under `Importance`,
    # or for a member of an ensemble.
    alone: bool = True
    # Whether the round's rows and permutations must not depend on the model's answers, so that
    # an ensemble's members all take the same ones.
    shared_design: bool = False
    screens: bool = False  # whether it screens the background on behalf of the other runs
    # (features,) how many times narrower each value's interval must get, for the verdict on all
    # the runs. None: all count alike.
    shortfalls: Floats | None = None
