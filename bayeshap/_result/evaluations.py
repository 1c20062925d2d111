"""The coalitions and values that a game, a text or an image was paid for."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from bayeshap._core.evidence import Pairs
from bayeshap._core.run import Evaluations
from bayeshap._games.plain import PlainProblem
from bayeshap._run.record import Record
from bayeshap._run.request import Request
from bayeshap._run.task import Task

if TYPE_CHECKING:
    import pandas as pd


def evaluations_table(record: Record) -> pd.DataFrame:
    import pandas as pd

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
