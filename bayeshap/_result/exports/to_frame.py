"""A result as plain data frames for programs. Each column has one type, as Parquet needs."""

from __future__ import annotations

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayeshap._core.evidence import Pairs
from bayeshap._core.run import Evaluations
from bayeshap._games.description import Description
from bayeshap._games.plain import PlainProblem
from bayeshap._result.frame import of_one_type
from bayeshap._run.evaluate import Request
from bayeshap._run.record import Record
from bayeshap._run.task import Task

_NUMBERS = (Real, np.bool_)


def long_frame(
    description: Description, axes: Mapping[str, pd.Index], numbers: Mapping[str, NDArray[Any]]
) -> pd.DataFrame:
    """A line for each value. It takes over the arrays in `numbers`, (row, feature, output)."""
    n, d, k = numbers["value"].shape
    columns: dict[str, Any] = {}
    if "row" in axes:
        columns["row"] = of_one_type(pd.Series(axes["row"])).array.repeat(d * k)
    columns["feature"] = axes["feature"].array.take(np.tile(np.arange(d).repeat(k), n))
    if "output" in axes:
        columns["output"] = axes["output"].array.take(np.tile(np.arange(k), n * d))
    if description.has_cells:
        cells = _cells(description)
        columns["data"] = cells if k == 1 else cells.repeat(k)
    columns |= {name: array.ravel() for name, array in numbers.items()}
    return pd.DataFrame(columns, copy=False)


def wide_frame(record: Record) -> pd.DataFrame:
    """A line for each row, under the row's label."""
    answers, description = record.answers, record.description
    n, _, k = answers.shape
    suffixes = [f"[{name}]" for name in description.output_names or range(k)] if k > 1 else [""]
    names = [feature + suffix for feature in description.feature_names for suffix in suffixes]
    index = description.index.copy() if description.index is not None else record.labels
    frame = pd.DataFrame(answers.mean.reshape(n, -1), index, names, copy=False)

    others: dict[str, Any] = {}
    for name, ends in (("base_value", answers.base), ("prediction", answers.prediction)):
        others |= {name + suffix: column for suffix, column in zip(suffixes, ends.T, strict=True)}
    if description.targets is not None:
        others["output"] = list(description.targets)
    for name, column in others.items():
        while name in frame:  # a feature has that name
            name += "_"
        frame[name] = column
    return frame


def _cells(description: Description) -> Any:
    """(rows * features,) numbers if every cell is one or is missing, and else text."""
    assert description.rows is not None
    if (numbers := description.rows.numbers()) is not None:
        return numbers.ravel()
    features = range(len(description.feature_names))
    columns = [np.fromiter(description.feature_cells(j), object) for j in features]
    known = [~pd.isna(column) for column in columns]
    types = [set(map(type, column[held])) for column, held in zip(columns, known, strict=True)]
    if all(issubclass(kind, _NUMBERS) for own in types for kind in own):
        cells = np.where(np.stack(known, axis=1), np.stack(columns, axis=1), np.nan)
        return pd.to_numeric(cells.ravel() * 1)

    # Each distinct cell of a column is turned into text once.
    texts: list[str | None] = [None]
    places = np.zeros((len(columns), len(description)), np.intp)
    for j, (column, held, own) in enumerate(zip(columns, known, types, strict=True)):
        distinct, codes = column[held], np.arange(held.sum())
        if own in ({float}, {int}, {bool}):
            codes, distinct = pd.factorize(distinct)
        places[j, held] = len(texts) + codes
        texts += [", ".join(map(str, c)) if isinstance(c, tuple) else str(c) for c in distinct]
    return pd.Series(texts).array.take(places.T.ravel())


def evaluations_table(record: Record) -> pd.DataFrame:
    paid, names = paid_for(record), record.description.feature_names
    outputs = record.description.output_names or ()
    labels = [f"value[{name}]" for name in outputs] if len(outputs) > 1 else ["value"]
    while set(labels) & set(names):
        labels = [f"{label}_" for label in labels]
    coalitions = pd.DataFrame(paid.coalitions(len(names)), columns=list(names))
    assert isinstance(record.problem, PlainProblem)
    return coalitions.join(pd.DataFrame(record.problem.values(paid.values), columns=labels))


def paid_for(record: Record) -> Evaluations:
    if record.description.kind not in ("game", "text", "image"):
        raise TypeError(
            "evaluations() is for a game, a text or an image, where each coalition is one input. "
            "To keep a table's evaluations, save the result: refine builds on them."
        )
    if not record.runs:
        raise ValueError(
            "This result holds no evaluations of one model: it is an ensemble's, or a selection, "
            "or was saved with evidence=False."
        )
    run = record.runs[0]
    paid = run.evaluations or _from_pairs(record)
    if run.pending and (proposal := Task.of(record, 0, run).ask(run)) is not None:
        for number, query in enumerate(proposal.queries):
            request = Request(query, (0, 0), number)
            for receipt in run.pending:
                if receipt.query == number:
                    request.accept(receipt)
            if request.known.any():
                known = request.known
                paid = paid.extended(query.part(0, query.size)[known], request.values[known])
    return paid


def _from_pairs(record: Record) -> Evaluations:
    run = record.runs[0]
    if not isinstance(pairs := run.evidence, Pairs):
        raise ValueError(
            f"This result keeps only sums of its evaluations: it has over {Evaluations.MOST:,}, or "
            f"was made by a release that kept no more with its method."
        )
    coalitions, (singles, alone) = (
        np.zeros((pairs.n_evaluated, run.n_features), bool),
        pairs.singles,
    )
    coalitions[:, run.players] = np.concatenate([singles, pairs.coalitions, ~pairs.coalitions])
    ends = Evaluations.of_ends(run.n_features, record.shared, run.initial)
    return ends.extended(coalitions, np.concatenate([alone, pairs.inside, pairs.outside]))
