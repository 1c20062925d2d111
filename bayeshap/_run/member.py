"""One model's part in a call. A lone model is the only member of its call.

A member chooses its path once, predicts the background once, and then holds a run for each row.
"""

from __future__ import annotations

import copy
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayeshap._backends.read import Read
from bayeshap._core.answers import Answers, ExactAnswers, Listed, Reason
from bayeshap._core.nested import field_values
from bayeshap._core.prepared import Prepared
from bayeshap._core.run import Receipt, Run
from bayeshap._core.types import Ints
from bayeshap._estimators.settings import Execution, Settings
from bayeshap._games.base import Problem
from bayeshap._models.each import Each
from bayeshap._models.model import Model
from bayeshap._run.checkpoint import bind_reading, check_initial, check_rounds, open_journal
from bayeshap._run.digest import digest
from bayeshap._run.ensemble import NOT_BEGUN
from bayeshap._run.evaluate import Evaluator, Request
from bayeshap._run.exact import Report, solve_exactly
from bayeshap._run.fingerprint import about_request, contradiction, require_not_transposed
from bayeshap._run.journal.database import INITIAL, Journal
from bayeshap._run.paths import Path, Quickest, choose_path, see
from bayeshap._run.plan import blank_record, check_plan
from bayeshap._run.progress import Progress
from bayeshap._run.record import Record
from bayeshap._run.same_model import require_same_model, require_same_predictions
from bayeshap._run.task import Order, Task
from bayeshap._run.threads import one_thread
from bayeshap._run.workers import count_workers

# Kept predictions of the background that are asked again. The lowest and the highest alone would
# not do: they are 0 and 1 for any confident classifier.
RECALL_CHECKS = 8


@dataclass(frozen=True)
class Start:
    """What a member goes on from."""

    record: Record  # with runs, with exact answers, or with neither
    endings: Sequence[Reason | None] = ()  # the status of each run
    before: Answers | None = None  # earlier answers, whose predictions the model must repeat


class Member:
    """One model's runs or exact answers. After any exception it holds all that was paid for.

    Attributes
    ----------
    runs
        One for each row, once the member has begun on a sampled path. Their `reason` is not read.
    endings
        Each run's status: None while it can go on, and else why it can't.
    exact
        The answers, on the exact path.
    path
        The path that it chose last.
    loaded
        What the loop needs, once there is work: the record on the chosen path, and an evaluator.
    """

    def __init__(
        self,
        start: Start,
        model: Model,
        execution: Execution,
        calls: Sequence[Settings],
        *,
        number: int = 0,
        name: str = "",
        sharers: int = 1,
        quickest: Quickest = "exact",
    ) -> None:
        """`calls` has the settings of the user's calls, with this one last.

        `number` is the member's place in a checkpoint, and `name` is for errors. `sharers` is the
        number of members among which the user's budget is divided.
        """
        record, self._before = start.record, start.before
        self.runs, self.endings = list(record.runs), list(start.endings)
        self.exact = record.found if isinstance(record.found, ExactAnswers) else None
        if self.exact is not None and not self.exact.certain:  # it will be written to
            self.exact = copy.deepcopy(self.exact)
        self.record = replace(record, runs=(), found=None)
        self.model, self.name, self.worked = model, name, False
        self.path: Path | None = None
        self.loaded: tuple[Record, Evaluator] | None = None
        prepared = Prepared() if execution.prepared is None else execution.prepared
        if name:
            prepared = prepared.cache.setdefault(("member", number), Prepared())
        self._execution, self._prepared = replace(execution, prepared=prepared), prepared
        self._calls, self._number, self._sharers = calls, number, sharers
        self._quickest, self._resumed = quickest, self.exact is not None
        self._journal: Journal | None = None
        self._stored: set[int] | None = None  # rows whose stored rounds are still to be checked
        self.reached = self._loaded_for = 0  # counts of rows
        self._clipped = False

    @property
    def begun(self) -> bool:
        return bool(self.runs) or self.exact is not None

    @property
    def answers(self) -> Answers:
        return Listed(tuple(self.runs)) if self.exact is None else self.exact

    @property
    def clipped(self) -> bool:
        """Whether the link clipped any of the model's answers."""
        if self.loaded is None:
            return False
        noted = self._journal is not None and self._journal.fact("clipped")
        return bool(self._clipped or self.loaded[1].model.clipped or noted)

    def task(self, row: int, order: Order) -> Task:
        record = self.record if self.loaded is None else self.loaded[0]
        return Task.of(record, row, self.runs[row], order)

    def reach(self, stop: int, report: Report, progress: Progress | None) -> None:
        """Take on the rows before `stop`. On the exact path, that answers them."""
        self.reached = stop
        if self.exact is not None:
            if len(rows := np.flatnonzero(self.exact.late[:stop])):
                self._complete_exactly(rows, report)
        elif not self.runs:
            path = self._choose(np.arange(stop), self._quickest)
            if path.exact:
                self._solve_exactly(path, np.arange(stop), report)
            else:
                self._load(path, progress)
            if self._before is not None:
                require_same_predictions(self.answers, self._before)

    def prepare(self, orders: Mapping[int, Order], progress: Progress) -> None:
        """Get ready for these rows' rounds. A result that needs no more costs no model call."""
        if self.loaded is None and not self._needs_model(orders):
            return
        if self._loaded_for < self.reached:
            quickest: Quickest = "black box" if self._quickest == "black box" else "sampled"
            self._load(self._choose(np.arange(self.reached), quickest), progress)
        assert self.loaded is not None
        if self._stored and (rows := [row for row in orders if row in self._stored]):
            self._stored = None
            stored = ((row, self.task(row, orders[row]), self.runs[row]) for row in rows)
            check_rounds(self.loaded[1], stored)

    def check_model(self) -> None:
        """Raise if the model did not give the answers so far. A member with work does so anyway."""
        if self.exact is not None:
            self.exact = copy.deepcopy(self.exact)  # one of its rows is written again
            self._complete_exactly(np.arange(0), lambda share: None)
        elif self.runs:
            self._require_same_model(0, None)

    def collected(self, otherwise: Callable[[int], Reason]) -> Record:
        """The member's record. `otherwise` gives the stop reason of a row that could go on."""
        if self.exact is not None:
            return replace(self.record, found=self.exact)
        runs = list(self.runs)
        for row in [row for row, run in enumerate(runs) if run.estimator != NOT_BEGUN]:
            if runs[row].reason != (reason := self.endings[row] or otherwise(row)):
                runs[row] = runs[row].but(reason=reason)
        return replace(self.record, runs=tuple(runs))

    def end(self, row: int, reason: Reason) -> None:
        self.runs[row], self.endings[row] = self.runs[row].ended(reason), reason

    def conclude(self) -> None:
        """If the initial inputs were all that was asked, check that no answer was transposed."""
        if self.loaded is not None and set(self.endings) == {"exact"}:
            record, evaluator = self.loaded
            if all(run.spent == run.upfront for run in self.runs):
                require_not_transposed(evaluator.model, record.problem.initial_queries()[0])

    def _choose(self, rows: Ints, quickest: Quickest) -> Path:
        whole, settings = self.record.problem, self.record.settings
        problem = whole if len(rows) == len(whole) else whole.take(rows)
        path = choose_path(problem, self.model, settings, self._execution, quickest)
        checkpoint = self._execution.checkpoint
        if checkpoint is not None and self._journal is None:
            outputs = self.model.outputs
            self._journal = open_journal(checkpoint, whole, outputs, self._calls, self._number)
            self._stored = self._journal.games() if path.read is None else None
        if self._journal is not None and path.read is not None:
            if problem is whole:
                bind_reading(self._journal, path.read)
            note = "The checkpoint keeps no evaluations, which are quicker to repeat."
            return replace(path, taken=path.taken and path.taken.noting(note))
        return path

    def _complete_exactly(self, rows: Ints, report: Report) -> None:
        """Answer the rows that a time limit left out.

        One row that has its values already is solved again, to check that the model is the same.
        """
        assert self.exact is not None
        rows = np.union1d(rows, np.flatnonzero(~self.exact.late)[:1])
        problem = self.record.problem.take(rows)
        seen = see(problem, self.model, self.record.settings, self._execution)
        if isinstance(seen, Read) and seen.is_sum:
            return self._solve_exactly(
                Path(problem, self.model, read=seen, exact=True), rows, report
            )
        if self._resumed:
            raise ValueError("The rows left need the fitted estimator that was explained. Pass it.")
        self.exact, self._quickest = None, "sampled"  # the reading failed on the new rows
        self.record = replace(self.record, shared=self.record.shared[:0])
        return self.reach(self.reached, report, None)

    def _solve_exactly(self, path: Path, rows: Ints, report: Report) -> None:
        assert path.read is not None
        n, self.path = len(self.record.problem), path
        solved = solve_exactly(path.read, self.model, self.record.settings, self._execution, report)
        found = solved.found
        assert isinstance(found, ExactAnswers)
        if self.exact is not None:
            now = np.append(solved.shared, found.predictions)
            before = np.append(self.record.shared, self.exact.predictions[rows])
            if now.shape != before.shape or (np.abs(now - before) > 1e-9 * np.abs(before)).any():
                raise ValueError(
                    "This is not the model that was explained: its predictions differ."
                )
        else:
            first: dict[str, Any] = {"outputs": solved.outputs, "shared": solved.shared}
            if len(rows) == n and not self.record.model_digest:
                first["model_digest"] = solved.model_digest
            self.record = replace(self.record, path=path.taken, **first)
        whole = len(rows) == n and self.exact is None
        self.exact, self.worked = found if whole else _placed(found, rows, n, self.exact), True

    def _needs_model(self, orders: Mapping[int, Order]) -> bool:
        """End the runs that can't go on, up to the first that can. Then check the model."""
        for row, order in orders.items():
            run, task = self.runs[row], None
            if run.estimator != NOT_BEGUN:
                task = self.task(row, order)
                with one_thread:
                    verdict = task.verdict(run)
                    if verdict or task.ask(run) is None:
                        self.end(row, verdict or "budget")
                        continue
            self._require_same_model(row, task)
            return True
        return False

    def _require_same_model(self, row: int, task: Task | None) -> None:
        record = replace(self.record, runs=tuple(self.runs))
        batch_size = self._execution.batch_size or record.problem.batch_size
        require_same_model(record, row, task, Evaluator(self.model, batch_size))

    def _load(self, path: Path, progress: Progress | None) -> None:
        """Take a sampled path for the rows that are reached, and begin those that have not."""
        new = [row for row, run in enumerate(self.runs[: self.reached]) if _is_blank(run)]
        new = new if self.runs else list(range(self.reached))
        if new:
            check_plan(path.problem, self.record.settings, self._sharers)
        self._clipped = self.clipped
        self.record = replace(self.record, path=path.taken)
        evaluator, self.path = self._evaluator(path), path
        if new:
            self._begin(new, path, evaluator, progress)
        if evaluator.journal and not any(map(_is_blank, self.runs)):
            initial = digest(self.record.shared, [run.initial for run in self.runs])
            evaluator.journal.bind("model", [initial], "another model")
        self.loaded = replace(self.record, problem=path.problem), evaluator
        self._loaded_for, self.worked = self.reached, True

    def _evaluator(self, path: Path) -> Evaluator:
        problem, model, execution = self.record.problem, path.model, self._execution
        evaluator = Evaluator(model, problem.batch_size, None if path.read else self._journal)
        if len(problem) == 1 and not self.name:
            evaluator = evaluator.sharing(count_workers(execution.n_jobs))
        # A batch ends with its slowest input, so one of `each` holds several for each thread.
        least = 4 * model.given.concurrency if isinstance(model.given, Each) else 1
        usual = sys.maxsize if self.record.settings.rounds else max(problem.batch_size, least)
        return replace(evaluator, batch_size=execution.batch_size or usual)

    def _begin(
        self, rows: list[int], path: Path, evaluator: Evaluator, progress: Progress | None
    ) -> None:
        """Predict these rows, and the background if that is not yet done."""
        problem, settings = path.problem, self.record.settings
        own, shared = requests = evaluator.requests(problem.initial_queries(), INITIAL)
        if progress is not None:
            evaluator = replace(evaluator, tick=progress.tick)
            progress.expect(0 if self.runs else own.query.size + shared.query.size)
        if evaluator.journal:
            check_initial(evaluator, problem, requests, settings.noisy)
        for predicted in self.model.predicted:
            evaluator.adopt(own, predicted[: len(problem)])
        if self.runs:  # NaN stands in for the rows that have not begun, until they are asked
            initial = np.concatenate([run.initial for run in self.runs[: len(problem)]])
            known = np.flatnonzero(np.isfinite(initial).all(axis=1))
            own.write(known, initial[known])
            shared.write(slice(None), self.record.shared)
        else:
            # An explainer keeps the model's own predictions. Ours round differently, so a path
            # that evaluates the reading neither takes them nor replaces them.
            _predict_background(shared, evaluator, None if path.read else self._prepared, settings)
        early = _first_round(problem, settings, evaluator)
        try:
            evaluator.fill([*requests, *early])
        finally:
            if own.known.all() and shared.known.all():
                self._start_runs(rows, path, own, shared, evaluator.receipts(early))

    def _start_runs(
        self,
        rows: list[int],
        path: Path,
        own: Request,
        shared: Request,
        pending: tuple[Receipt, ...],
    ) -> None:
        problem, settings = path.problem, self.record.settings
        self.model.outputs = path.model.outputs
        self.record = replace(self.record, outputs=path.model.outputs, shared=shared.values)
        initials = own.values.reshape(len(problem), -1, own.values.shape[1])
        for row in rows:
            game = problem.game(row, initials[row], shared.values, settings.noisy)
            task = Task(game, settings, problem.feature_names)
            run = task.begin(initials[row], initials.shape[1] + len(shared.values))
            if path.wasted:
                room = task.left(run) - task.estimator(run.estimator).least
                run = run.but(owed=min(path.wasted, room))
            if not self.runs:
                n = len(self.record.problem)
                self.runs, self.endings = [_blank_like(run)] * n, [None] * n
            self.runs[row] = run.but(pending=pending) if pending else run
        self.worked = True


def _is_blank(run: Run) -> bool:
    return run.estimator == NOT_BEGUN


def _blank_like(run: Run) -> Run:
    """The run of a row that has not even been predicted. Only a time limit leaves such rows."""
    ends = np.full_like(run.base, np.nan)
    return Run(
        initial=np.full_like(run.initial, np.nan),
        base=ends,
        prediction=ends,
        n_features=run.n_features,
        players=np.arange(run.n_features),
        key=0,
        estimator=NOT_BEGUN,
        upfront=0,
        spent=0,
        reason="time",
    )


def _placed(part: ExactAnswers, rows: Ints, n: int, whole: ExactAnswers | None) -> ExactAnswers:
    """Writes `part` at these rows of `whole`, or else of `n` rows of NaN."""
    arrays = {}
    for name, own in field_values(part).items():
        if isinstance(own, np.ndarray):
            blank = whole is None
            array = np.full((n, *own.shape[1:]), np.nan) if blank else getattr(whole, name)
            array[rows] = np.where(np.isnan(own), array[rows], own)
            arrays[name] = array
    return replace(part, **arrays)  # type: ignore[arg-type]


def _predict_background(
    request: Request, evaluator: Evaluator, prepared: Prepared | None, settings: Settings
) -> None:
    """An earlier call's predictions are used again, unless the model has changed."""
    if prepared is not None and prepared.shared is not None and not request.known.any():
        request.write(slice(None), prepared.shared)
        questions = about_request(request, settings.noisy, RECALL_CHECKS)
        if contradiction(evaluator.model, questions, evaluator.batch_size):
            request.known[:] = False
            prepared.clear()
        evaluator.model.clipped |= prepared.clipped
    # Asked apart from the rows, the background gets the same answers whichever rows are explained.
    if request.query.size > 1:
        evaluator.fill([request])
        if prepared is not None:
            prepared.shared, prepared.clipped = request.values, evaluator.model.clipped


def _first_round(problem: Problem, settings: Settings, evaluator: Evaluator) -> list[Request]:
    """Where `rounds=` limits the calls, the first round is asked with the initial inputs."""
    if settings.rounds is None:
        return []
    record = blank_record(problem, settings)
    with one_thread:
        proposal = Task.of(record, 0, record.runs[0]).ask(record.runs[0])
    return evaluator.requests(proposal.queries if proposal else (), (0, 0))
