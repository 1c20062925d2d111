"""The one loop: ask, evaluate, tell, test."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from contextlib import suppress

from bayeshap._core.run import Run
from bayeshap._run.evaluate import Evaluator
from bayeshap._run.record import Record
from bayeshap._run.task import Proposal, Task
from bayeshap._run.threads import one_thread

MOST_AT_ONCE = 2**20  # evaluations: further runs wait, as the answers of a round are all held


def loop(
    record: Record,
    runs: dict[int, Run],
    evaluator: Evaluator,
    report: Callable[[Task, int, Run], None] | None = None,
) -> None:
    """Take `runs`, by their games' positions, to their ends. They go in step, to share calls.

    Whatever is raised, `runs` holds all that was paid for. A run's reason is "interrupted" until
    its last state. The record's own runs are not read.
    """
    tasks = {i: Task.of(record, i, run) for i, run in runs.items() if run.reason == "interrupted"}
    queue = deque(tasks)
    while queue:
        proposals: dict[int, Proposal] = {}
        cost = 0
        with one_thread:
            while queue and cost < MOST_AT_ONCE:
                i = queue.popleft()
                verdict = tasks[i].verdict(runs[i])
                proposal = None if verdict else tasks[i].ask(runs[i])
                if proposal is None:
                    runs[i] = runs[i].ended(verdict or "budget")
                else:
                    proposals[i], cost = proposal, cost + proposal.step.cost
                if report:
                    report(tasks[i], i, runs[i])
        _one_round(tasks, proposals, runs, evaluator)
        queue.extend(proposals)


def _one_round(
    tasks: dict[int, Task],
    proposals: dict[int, Proposal],
    runs: dict[int, Run],
    evaluator: Evaluator,
) -> None:
    requests = {
        i: evaluator.requests(proposal.queries, (i, len(runs[i].history)), runs[i].pending)
        for i, proposal in proposals.items()
    }
    try:
        evaluator.fill([request for mine in requests.values() for request in mine])
        with one_thread:
            for i, proposal in proposals.items():
                runs[i] = tasks[i].tell(proposal, [request.values for request in requests[i]])
                del requests[i]
    except BaseException:
        with suppress(Exception):  # the first error is the one to report
            for i, mine in requests.items():
                runs[i] = runs[i].but(pending=evaluator.receipts(mine))
        raise
