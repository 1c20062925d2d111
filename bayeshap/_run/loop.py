"""The one loop: ask, evaluate, tell, test."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from bayeshap._core.run import Run
from bayeshap._estimators.choose import choose_estimator
from bayeshap._models.each import Each
from bayeshap._run.evaluate import Evaluator
from bayeshap._run.record import Record
from bayeshap._run.task import Proposal, Task
from bayeshap._run.threads import one_thread

MOST_AT_ONCE = 2**20  # evaluations: further runs wait, as the answers of a round are all held
Report = Callable[[Task, int, Run], None]  # told of each state of each run


@dataclass(frozen=True)
class Turn:
    """A single round for each run, with the sizes that the time left allows."""

    evaluations: int | None = None  # for each run
    batch_size: int | None = None


def loop(
    record: Record,
    runs: dict[int, Run],
    evaluator: Evaluator,
    report: Report | None = None,
    turn: Turn | None = None,
) -> None:
    """Take `runs`, by their games' positions, to their ends. They go in step, to share calls.

    Whatever is raised, `runs` holds all that was paid for. A run's reason is "interrupted" until
    its last state. The record's own runs are not read.
    """
    tasks = {i: Task.of(record, i, run) for i, run in runs.items() if run.reason == "interrupted"}
    # The answers of `each` come one by one, so its batches can be cut short.
    if turn and turn.batch_size is not None and not isinstance(evaluator.model.given, Each):
        evaluator = replace(evaluator, batch_size=min(turn.batch_size + 1, evaluator.batch_size))
    queue, played = deque(tasks), set[int]()
    while queue:
        proposals: dict[int, Proposal] = {}
        cost = 0
        with one_thread:
            while queue and cost < MOST_AT_ONCE:
                i = queue.popleft()
                verdict = tasks[i].verdict(runs[i])
                if turn is not None and i in played and not verdict:
                    continue
                proposal = None if verdict else _ask(tasks[i], runs[i], turn)
                if proposal is None:
                    runs[i] = runs[i].ended(verdict or "budget")
                else:
                    proposals[i], cost = proposal, cost + proposal.step.cost
                if report:
                    report(tasks[i], i, runs[i])
        _one_round(tasks, proposals, runs, evaluator)
        queue.extend(proposals)
        played.update(proposals)


def _ask(task: Task, run: Run, turn: Turn | None) -> Proposal | None:
    """A turn shrinks a round only so far as leaves it worth its fit. The clock ends the run."""
    if turn is None or turn.evaluations is None or turn.evaluations >= task.left(run):
        return task.ask(run)
    most = max(turn.evaluations, (run.spent - run.upfront) // 8, 1)
    if run.fit is None:  # the best estimator may be one whose first round takes too long
        run = run.but(estimator=choose_estimator(task.game, task.settings, most))
        most = max(most, task.estimator(run.estimator).least)
    while (proposal := task.ask(run, most)) is None and most < task.left(run):
        most *= 2
    return proposal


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
