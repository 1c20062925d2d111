"""The one loop: ask, evaluate, tell, test."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace

from bayeshap._core.answers import Reason
from bayeshap._core.run import Run
from bayeshap._estimators.choose import choose_estimator
from bayeshap._models.each import Each
from bayeshap._run.evaluate import Evaluator
from bayeshap._run.record import Record
from bayeshap._run.task import Order, Proposal, Task
from bayeshap._run.threads import one_thread

MOST_AT_ONCE = 2**20  # evaluations in a group's round, all held in memory; further runs wait
# Told of each state of each run: its member, its row, the run, and its task if it goes on.
Report = Callable[[int, int, Run, Task | None], None]


@dataclass(frozen=True)
class Turn:
    """Under a time limit: a single round for each run, of a size that the time left allows."""

    evaluations: int  # for each run
    batch_size: int
    deadline: float


@dataclass
class Group:
    """Some rows of one member, which go in step so that they share model calls.

    Whatever is raised, `runs` holds all that was paid for.
    """

    member: int
    name: str  # of the member, for errors
    runs: dict[int, Run]
    orders: dict[int, Order]
    turn: Turn | None
    endings: dict[int, Reason] = field(default_factory=dict)  # of the runs that can't go on
    clipped: bool = False

    def __call__(self, members: Sequence[tuple[Record, Evaluator]]) -> None:
        """As a worker's job."""
        self.run(*members[self.member])

    def run(self, record: Record, evaluator: Evaluator, report: Report | None = None) -> None:
        """Take each run on until it ends, or has the rounds of its order."""
        if (turn := self.turn) is not None:
            size = evaluator.batch_size
            if not isinstance(evaluator.model.given, Each):  # whose batches can be cut short
                size = min(turn.batch_size + 1, size)
            evaluator = replace(evaluator, batch_size=size, deadline=turn.deadline)
        try:
            with noting(self.name):
                self._loop(record, evaluator, report)
        finally:
            self.clipped = evaluator.model.clipped

    def _loop(self, record: Record, evaluator: Evaluator, report: Report | None) -> None:
        runs = self.runs
        tasks = {row: Task.of(record, row, run, self.orders[row]) for row, run in runs.items()}
        queue, played = deque(tasks), set[int]()
        while queue:
            proposals: dict[int, Proposal] = {}
            cost = 0
            with one_thread:
                while queue and cost < MOST_AT_ONCE:
                    row = queue.popleft()
                    proposal = self._next(tasks[row], row, row in played)
                    if proposal is not None:
                        proposals[row], cost = proposal, cost + proposal.step.cost
                    if report:
                        report(self.member, row, runs[row], tasks[row] if proposal else None)
            _one_round(tasks, proposals, runs, evaluator)
            queue.extend(proposals)
            played.update(proposals)

    def _next(self, task: Task, row: int, played: bool) -> Proposal | None:
        """The run's next round. None if it has ended, or is to wait for the next pass."""
        run, rounds = self.runs[row], self.orders[row].rounds
        verdict = task.verdict(run)
        waits = (played and self.turn) or (rounds is not None and len(run.history) >= rounds)
        if waits and not verdict:
            return None
        proposal = None if verdict else _ask(task, run, self.turn)
        if proposal is None:
            self.endings[row] = verdict or "budget"
            self.runs[row] = run.ended(self.endings[row])
        return proposal


@contextmanager
def noting(name: str) -> Iterator[None]:
    """An error says which member it came from. A lone model has no name."""
    try:
        yield
    except Exception as error:
        if name:
            error.add_note(f"This came from {name}.")
        raise


def _ask(task: Task, run: Run, turn: Turn | None) -> Proposal | None:
    """A time limit shrinks a round, but not below an eighth of the run: less is not worth a fit."""
    if turn is None or turn.evaluations >= task.left(run):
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
                if all(request.known.all() for request in requests[i]):
                    runs[i] = tasks[i].tell(proposal, [request.values for request in requests[i]])
                    del requests[i]
    finally:  # after an error, or at the deadline, a run keeps the answers of its unfinished round
        with suppress(Exception):  # the first error is the one to report
            for i, mine in requests.items():
                runs[i] = runs[i].but(pending=evaluator.receipts(mine))
