"""The check that several results explain the same things, so that they can be set side by side."""

from __future__ import annotations

from collections.abc import Mapping

from bayeshap._core.checks import listing
from bayeshap._run.record import Record


def require_alike(records: Mapping[str, Record], action: str, *, ordered: bool) -> None:
    """The keys name the results in errors. `ordered`: whether the features' order must agree."""
    (first, usual), *others = records.items()
    for name, record in others:
        ours, theirs = usual.problem.feature_names, record.problem.feature_names
        if set(ours) != set(theirs):
            only = listing([one for one in (*ours, *theirs) if (one in ours) != (one in theirs)], 8)
            raise ValueError(
                f"{first} and {name} have different features: {only} in only one of them. "
                f"Explain both on the same columns and groups."
            )
        if ordered and ours != theirs:
            raise ValueError(
                f"{first} and {name} have their features in different orders. Explain both with "
                f"the columns in one order."
            )
        if _explained(usual) != _explained(record):
            raise ValueError(
                f"{first} has {_explained(usual)}, and {name} has {_explained(record)}. To "
                f"{action} them, explain both with the same call, output= and link=."
            )


def _explained(record: Record) -> str:
    """One output goes unnamed, since a function and an estimator may call it differently."""
    count, link = record.answers.shape[2], record.outputs.link or "identity"
    names = record.problem.output_names(record.outputs) or range(count)
    outputs = f" of the outputs {listing(map(str, names))}" * (count > 1)
    scale = {"identity": "", "log": " of a logarithm"}.get(link, " of log odds or margins")
    return f"{record.problem.title}s{outputs}{scale}"
