"""`Explanation.reasons`: reason codes as a table."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from bayeshap._core.answers import Answers
from bayeshap._core.checks import listing, whole
from bayeshap._run import notes
from bayeshap._run.members import pooled_of
from bayeshap._run.record import Record
from bayeshap._stats.reasons import CUT_SHORT, TIED, Reasons
from bayeshap._stopping.topk import TopK

if TYPE_CHECKING:
    import pandas as pd

MEMBERS = {"models": "model", "refits": "refit", "draws": "posterior draw"}  # by kind of ensemble


def reasons_table(
    record: Record, k: int, text: Mapping[Any, str] | None, exclude: Any
) -> pd.DataFrame:
    import pandas as pd

    from bayeshap._result.frame import of_one_type, report

    answers, names = record.answers, np.array(record.description.feature_names, object)
    phrases, excluded = np.array(wording(record, text), object), barred(record, exclude)
    found = find_reasons(answers, record.with_all_features().answers, record, k, excluded)
    # An unfinished row keeps a line, so that a file never passes it off as having no reasons.
    lines = found.given.copy()
    lines[:, 0] |= found.states == CUT_SHORT
    row, output, rank = np.nonzero(lines.swapaxes(1, 2))
    feature = found.features[row, rank, output]

    about: dict[str, Any] = {}
    if record.description.per_row:
        about["row"] = of_one_type(pd.Series(pd.Index(record.labels, tupleize_cols=False)[row]))
    if (outputs := output_labels(record)) is not None:
        about["output"] = outputs[row, output]
    about |= {"prediction": answers.prediction[row, output], "state": found.states[row, output]}
    own = {"rank": pd.array(rank + 1, "Int64"), "feature": names[feature]}
    own["reason"] = phrases[feature]
    if record.description.has_cells:
        cells = {i: record.description.feature_values(i) or [] for i in set(row.tolist())}
        data = [cells[i][j] for i, j in zip(row.tolist(), feature, strict=True)]
        own["data"] = of_one_type(pd.Series(data, dtype=object))
    arrays = zip(("value", "lower", "upper"), (answers.mean, *answers.interval(0.95)), strict=True)
    own |= {name: array[row, feature, output] for name, array in arrays}
    own["p_top"] = found.chances[row, rank, output]
    given = pd.Series(found.given[row, rank, output])
    frame = pd.concat([pd.DataFrame(about), pd.DataFrame(own).where(given, axis=0)], axis=1)
    heading = f"Up to {k} reason{'s' * (k != 1)}: what most raises the output, with 95% intervals"
    return report(frame, heading, "\n".join(_notes(record, found, excluded)))


def find_reasons(
    answers: Answers, every: Answers, record: Record, k: int, excluded: Sequence[str]
) -> Reasons:
    """For some of the record's answers. A tie is judged as by its own `TopK`, if it has one.

    `every` has the same rows and outputs, with the features that were not selected too.
    """
    names, until = record.description.feature_names, record.settings.until
    allowed = np.array([j for j, name in enumerate(names) if name not in excluded], int)
    if not len(allowed):
        raise ValueError("exclude names every feature, so none is left to be a reason.")
    leaves = () if until is None else until._leaves()
    rule = next((leaf for leaf in leaves if isinstance(leaf, TopK)), TopK(1))
    return Reasons.of(answers, replace(rule, k=whole("k", k)), allowed, every)


def wording(record: Record, text: Mapping[Any, str] | None) -> list[str]:
    """For each feature, the user's words, or else its name."""
    if text is not None and not hasattr(text, "items"):
        raise TypeError(f"text must map features to their wording, not be a {type(text).__name__}.")
    given = {} if text is None else {str(name): words for name, words in text.items()}
    _require_known("text", given, record)
    for name, words in given.items():
        if not isinstance(words, str):
            raise TypeError(f"text[{name!r}] must be a string, not {words!r}.")
    return [given.get(name, name) for name in record.description.feature_names]


def output_labels(record: Record) -> Any:
    """(row, output) the name of what each is explained for. None where it has no name."""
    n, _, k = record.answers.shape
    description = record.description
    if description.targets is not None:
        return np.array(description.targets, object)[:, None]
    names = description.output_names or (tuple(map(str, range(k))) if k > 1 else None)
    return None if names is None else np.tile(np.array(names, object), (n, 1))


def barred(record: Record, exclude: Any) -> list[str]:
    several = isinstance(exclude, Iterable) and not isinstance(exclude, str)
    names = [str(name) for name in (exclude if several else [exclude] * (exclude is not None))]
    _require_known("exclude", names, record)
    return names


def _require_known(option: str, given: Iterable[str], record: Record) -> None:
    """A misspelt name would put a barred feature in a notice, so it is refused."""
    names = record.with_all_features().description.feature_names
    if unknown := [name for name in given if name not in names]:
        raise ValueError(
            f"{option} names {listing(unknown, 8)}, and the features are {listing(names)}. "
            f"Correct it, or leave it out."
        )


def _notes(record: Record, found: Reasons, excluded: list[str]) -> list[str]:
    def where(flags: Any) -> str:
        rows = np.flatnonzero(flags.any(axis=1)).tolist()
        return f" in {record.name_rows(rows)}" * (len(record.answers) > 1)

    pooled, lines = pooled_of(record), []
    if pooled is None:
        lines.append("p_top is the chance that the feature is among the exact reasons.")
        tie = "a reason is too close to the next feature, or to zero, to tell them apart"
    else:
        member = MEMBERS[pooled.kind]
        lines.append(f"p_top is the chance that one more {member} gives this reason too.")
        tie = f"another {member} may well give another list"
    if (tied := found.states == TIED).any():
        lines.append(f"Tied{where(tied)}: {tie}.")
    if (cut := found.states == CUT_SHORT).any():
        lines.append(f"Cut short{where(cut)}: more evaluations may change the list. Use refine.")
    if (none := ~found.given[:, 0] & ~cut).any():
        lines.append(f"No reason{where(none)}: nothing that may be named raises the output.")
    if excluded:
        lines.append(f"Never named: {', '.join(excluded)}.")
    return [*lines, notes.coverage(record.with_all_features())]
