"""From a problem and a model to a trained explainer: evaluate, train, calibrate."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from tqdm import tqdm

from bayeshap._api.fastshap.conformal import Errors
from bayeshap._api.fastshap.examples import evaluated, predictions, with_neighbours
from bayeshap._api.fastshap.features import Features, Support
from bayeshap._api.fastshap.network import initial
from bayeshap._api.fastshap.trained import Reader, Trained
from bayeshap._api.fastshap.training import train
from bayeshap._core.checks import warn
from bayeshap._core.query import Query
from bayeshap._core.types import Floats
from bayeshap._estimators.settings import Execution, Settings
from bayeshap._games.local import TableProblem
from bayeshap._models.model import Model
from bayeshap._result.cautions import warned
from bayeshap._run.evaluate import evaluate
from bayeshap._run.progress import DELAY, wants_bar
from bayeshap._run.scheduler import solve
from bayeshap._tables.compact import background_alone

LEAST_ROWS = 100
MOST_HELD = 300  # rows; a third of them for early stopping, the rest for calibration
PAIRS = 32  # for each training row, where the budget allows
MOST_ROWS, MOST_CELLS = 2**17, 2**22  # up to which neighbours are added to the training rows
MOST_CONTROLLED = 100_000  # background rows, up to which each gets a control variate


@dataclass(frozen=True)
class Plan:
    """How the budget is spent."""

    held: int  # rows that get reference values
    each: int  # evaluations for each of those
    rows: int  # training rows, neighbours included
    pairs: int  # for each of those

    @classmethod
    def of(cls, problem: TableProblem, budget: int | None) -> Self:
        n, d, background_rows = len(problem), len(problem.feature_names), problem.table.n_background
        if d < 2:
            raise ValueError("One feature's value needs no network. Use bayeshap.explain.")
        if n < LEAST_ROWS:
            raise ValueError(
                f"FastSHAP needs at least {LEAST_ROWS} rows to train and calibrate on, and X has "
                f"{n}. For so few, use bayeshap.explain."
            )
        held = min(MOST_HELD, max(n // 4, 45))
        # The reference values get a fifth, and at least 32 permutations each. Pairs get the rest.
        least = background_rows + 2 * max(held * (1 + 64 * d), 3 * (n - held))
        if budget is None:
            budget = max(
                background_rows + min(10**6 * d, 2 * 10**7), least, background_rows + 32 * n
            )
        if budget < least:
            raise ValueError(
                f"budget={budget} is too small: the least that works is budget={least}."
            )
        each = min(max((budget - background_rows) // 5 // held, 64 * d), 2048 * d)
        left = budget - background_rows - held * (1 + each)
        room = min(MOST_CELLS // len(problem.table.columns), MOST_ROWS)
        rows = max(n - held, min(left // (1 + 2 * PAIRS), room))
        return cls(held, each, rows, (left // rows - 1) // 2)


def fitted(
    problem: TableProblem,
    model: Model,
    plan: Plan,
    hidden: tuple[int, ...],
    max_steps: int,
    seed: int,
    execution: Execution,
) -> Trained:
    rng, table = np.random.default_rng(seed), problem.table
    d, background_rows = len(problem.feature_names), table.n_background
    held, kept = np.split(rng.permutation(len(problem)), [plan.held])
    checking, calibrating = slice(plan.held // 3), slice(plan.held // 3, None)

    def ask(query: Query) -> Floats:
        return evaluate(model, [query], execution.batch_size or problem.batch_size)[0]

    settings = Settings(budget=1 + background_rows + plan.each, seed=seed)
    record = warned(solve(problem.take(held), model, settings, execution, quickest="black box"))
    training = with_neighbours(problem.take(kept), plan.rows, rng)
    answers = predictions(training, ask)
    with _bar(execution, "Evaluating", 2 * plan.rows * plan.pairs, "input") as bar:
        examples = evaluated(training, plan.pairs, ask, rng, bar.update)

    base, unit = record.runs[0].base, np.sqrt(np.mean(examples.odd**2, axis=(0, 1)))
    unit = np.where(unit > 0, unit, 1.0)
    cells, levels = training.table.row_numbers(slice(None)), table.levels
    # The prediction is an input too: it says how far a probability is saturated.
    read = np.hstack([cells, (answers - base) / unit])
    n_ramps = min(8, 1024 // read.shape[1])
    reader = Reader(Features.of(read, np.pad(levels, (0, len(base))), n_ramps), base, unit)
    inputs, totals = reader(cells, answers)
    held_cells = table.row_numbers(held)
    held_answers = np.stack([run.prediction for run in record.runs])
    reference = record.answers.mean / unit

    def error(weights: list[Floats], rows: slice = checking) -> float:
        values = reader.values(weights, held_cells[rows], held_answers[rows])
        return float(
            np.linalg.norm(values - reference[rows]) / (np.linalg.norm(reference[rows]) or 1)
        )

    def baseline(weights: list[Floats]) -> Floats:
        if background_rows > MOST_CONTROLLED:
            return np.zeros((1, d, len(base)))
        values = reader.values(weights, table.numbers(slice(None)), record.shared)
        centred: Floats = values - np.average(values, axis=0, weights=problem.weights)
        return centred

    with _bar(execution, "Training", max_steps, "step") as bar:

        def advance(steps: int, least: float) -> None:
            bar.set_postfix(error=f"{least:.3f}", refresh=False)
            bar.update(steps)

        start = initial(inputs.shape[1], hidden, d, len(base), rng)
        examples = replace(examples, odd=examples.odd / unit)
        weights, settled = train(
            start, inputs, totals, examples, baseline, error, max_steps, rng, advance
        )
    if not settled:
        warn(
            f"FastSHAP was still improving after max_steps={max_steps}. Its intervals allow for "
            f"its error, and more steps would narrow them."
        )

    support = Support.of(table.row_numbers(slice(None)), levels, held)
    values, distance = (
        reader.values(weights, held_cells, held_answers),
        support.distance(held_cells),
    )
    errors = Errors.shaped(values[checking], distance[checking], reference[checking])
    errors = errors.calibrated(values[calibrating], distance[calibrating], reference[calibrating])
    spent = (
        sum(run.spent - background_rows for run in record.runs)
        + background_rows
        + plan.rows * (1 + 2 * plan.pairs)
    )
    return Trained(
        problem=replace(problem, table=background_alone(table)),
        outputs=model.outputs,
        shared=record.shared,
        reader=reader,
        weights=tuple(weights),
        support=support,
        errors=errors,
        seed=seed,
        spent=spent,
        error=error(weights, calibrating),
        random=any(run.jitter for run in record.runs),
    )


def _bar(execution: Execution, title: str, total: int, unit: str) -> Any:
    hidden, delay = not wants_bar(execution.progress), 0 if execution.progress else DELAY
    return tqdm(desc=title, total=total, unit=unit, unit_scale=True, disable=hidden, delay=delay)
