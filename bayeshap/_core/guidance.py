"""What a run is told of the runs beside it."""

from __future__ import annotations

from dataclasses import dataclass

from bayeshap._core.evidence import Screen
from bayeshap._core.types import Floats


@dataclass(frozen=True)
class Guidance:
    """From the scheduler's policy, for a run's next round. The default is that of a lone run."""

    # Whether the rule is judged on this run's posterior by itself. It is not under `Importance`,
    # or for a member of an ensemble.
    alone: bool = True
    # Whether the round's rows and permutations must not depend on this model's own answers, so
    # that an ensemble's members all take the same ones.
    shared_design: bool = False
    # The members' mean answers to the row's initial inputs, and to those that all rows share.
    # A shared design is stratified by these.
    mean_initial: tuple[Floats, Floats] | None = None
    screens: bool = False  # whether it screens the background on behalf of the other runs
    screen: Screen | None = None  # the screen that another run took on its behalf
    # (features,) how many times narrower each value's interval must get, for the verdict on all
    # the runs. None: all count alike.
    shortfalls: Floats | None = None
