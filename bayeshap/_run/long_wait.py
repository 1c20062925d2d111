"""The notice that a call will take long, with the quicker calls that fit its model."""

from __future__ import annotations

import os
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import replace

from bayeshap._core.checks import warn
from bayeshap._estimators.settings import Execution, Settings
from bayeshap._run.exact import REMEDIES, sampling_option
from bayeshap._run.paths import Path
from bayeshap._run.plan import check_execution
from bayeshap._run.workers import count_workers
from bayeshap._stopping.importance import Importance

LONG = 60.0  # seconds
INTERVAL = 0.5  # the fewest seconds over which a pace is measured
MANY_ROWS = 20  # from which `Importance` saves much


class Pace:
    """The seconds for each unit of work.

    It is the better of the last two intervals. So one pause, as for compiling a kernel or for
    starting the workers, does not pass for slow work.
    """

    def __init__(self) -> None:
        self._time, self._done = time.time(), 0.0
        self._paces: deque[float] = deque(maxlen=2)

    def seconds_left(self, done: float, total: float) -> float:
        """0 until two intervals have been measured."""
        now = time.time()
        if done < self._done:  # the count has begun again
            self._time, self._done = now, done
        elif done > self._done and now - self._time >= INTERVAL:
            self._paces.append((now - self._time) / (done - self._done))
            self._time, self._done = now, done
        return min(self._paces) * (total - done) if len(self._paces) == 2 else 0.0


def in_parts(execution: Execution, settings: Settings, count: int) -> Iterator[Execution]:
    """For a call whose parts are solved one after another. They share its time and its notice."""
    check_execution(execution)
    pace = Pace()
    for done in range(count):
        own = replace(execution, later_parts=count - done - 1)
        if execution.seconds is not None:
            left = execution.started + execution.seconds - (now := time.time())
            own = replace(own, started=now, seconds=max(left / (count - done), 1e-9))
        announce(execution, pace.seconds_left(done, count), settings)
        yield own


def may_announce(execution: Execution) -> bool:
    """A user who has set a time limit knows how long the call takes."""
    return execution.seconds is None and not execution.notices


def announce(
    execution: Execution, left: float, settings: Settings, path: Path | None = None
) -> None:
    """Warn if the call will be long. `left` is the forecast of its further seconds."""
    # A call that is nearly over gains nothing from advice.
    if left <= LONG / 6 or not may_announce(execution):
        return
    if (seconds := time.time() - execution.started + left) > LONG:
        execution.notices.append(_notice(seconds, path, settings, count_workers(execution.n_jobs)))
        warn(execution.notices[-1])


def _notice(seconds: float, path: Path | None, settings: Settings, n_workers: int) -> str:
    count, unit = (seconds / 60, "minutes") if seconds < 7200 else (seconds / 3600, "hours")
    length = "over a minute" if seconds < 90 else f"about {float(f'{count:.2g}'):,.0f} {unit}"
    ways = [] if path is None else [*_exact_ways(path, settings), *_rules(path, settings)]
    if n_workers == 1 and (os.cpu_count() or 1) > 1:
        ways.append("n_jobs=-1 shares the work among all cores")
    ways.append("seconds= sets a time limit, and Ctrl-C keeps the work done so far")
    return f"This call will take {length}. Quicker ways:" + "".join(f"\n- {way}." for way in ways)


def _exact_ways(path: Path, settings: Settings) -> list[str]:
    seen, ways = path.read, []
    if seen is None or path.problem is not path.problem.on_table:  # a loss is never exact
        return []
    if not path.exact and seen.reading.additive.exact.all() and seen.reading.link.name:
        scale = REMEDIES.get(seen.reading.link.name, "with link='margin'")
        if not seen.is_sum:
            ways.append(f"{scale}, the values are exact, on the model's own scale")
        elif option := sampling_option(settings):
            ways.append(f"the values are exact unless {option} is given")
    additive = seen.reading.additive
    if additive.n_trees and not (additive.has_terms or seen.problem.path_dependent):
        ways.append("with no background, explain(model, X) gives exact path-dependent values")
    return ways


def _rules(path: Path, settings: Settings) -> list[str]:
    if path.exact or settings.method == "exact" or isinstance(settings.until, Importance):
        return []
    if len(path.problem) >= MANY_ROWS:
        return [
            "until=bs.Importance(bs.Width(relative=0.05)) settles the importances over all rows, "
            "and leaves each row rough"
        ]
    if settings.until is None:
        return ["until=bs.TopK(3), or a wider bs.Width, stops as soon as that much is settled"]
    return []
