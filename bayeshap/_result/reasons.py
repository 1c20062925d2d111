"""`Explanation.reasons`: reason codes as a table."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bayeshap._core.checks import listing, whole
from bayeshap._core.pooled import Pooled
from bayeshap._core.types import Ints
from bayeshap._result import notes
from bayeshap._run.ensemble import pooled_of
from bayeshap._run.record import Record
from bayeshap._stats.reasons import CUT_SHORT, TIED, Reasons, support
from bayeshap._stopping.topk import TopK

if TYPE_CHECKING:
    import pandas as pd

Texts = Mapping[Any, str | Callable[[Any], str]]
MEMBERS = {"models": "model", "refits": "refit", "draws": "posterior draw"}  # by kind of ensemble


def reasons_table(record: Record, k: int, text: Texts | None, exclude: Any) -> pd.DataFrame:
    import pandas as pd

    from bayeshap._result.frame import of_one_type, report

    answers, names = record.answers, np.array(record.description.feature_names, object)
    wording, excluded = Wording.of(record, text), barred(record, exclude)
    found = find_reasons(record, k, excluded)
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
    given = pd.Series(found.given[row, rank, output])
    cells = {i: record.description.feature_values(i) for i in set(row.tolist())}
    lines_cells = [(j, cells[i]) for i, j in zip(row.tolist(), feature.tolist(), strict=True)]
    phrases = [wording.at(*line) if it else "" for line, it in zip(lines_cells, given, strict=True)]
    own["reason"] = np.array(phrases, object)
    if record.description.has_cells:
        own["data"] = of_one_type(
            pd.Series([row[j] for j, row in lines_cells if row], dtype=object)
        )
    arrays = zip(("value", "lower", "upper"), (answers.mean, *answers.interval(0.95)), strict=True)
    own |= {name: array[row, feature, output] for name, array in arrays}
    own["p_top"] = found.chances[row, rank, output]
    if (refits := record.refit_answers) is not None:
        shares = support(refits, found.features, allowed_features(record, excluded))
        own["p_refit"] = shares[row, rank, output]
    frame = pd.concat([pd.DataFrame(about), pd.DataFrame(own).where(given, axis=0)], axis=1)
    heading = f"Up to {k} reason{'s' * (k != 1)}: what most raises the output, with 95% intervals"
    return report(frame, heading, "\n".join(_notes(record, found, excluded)))


def find_reasons(record: Record, k: int, excluded: Sequence[str]) -> Reasons:
    """A tie is judged with the alpha and tolerance of the record's own `TopK`, if it has one."""
    rule, allowed = record.top_rule(TopK(1)), allowed_features(record, excluded)
    return Reasons.of(record.answers, replace(rule, k=whole("k", k)), allowed)


def allowed_features(record: Record, excluded: Sequence[str]) -> Ints:
    allowed = np.flatnonzero([name not in excluded for name in record.description.feature_names])
    if not len(allowed):
        raise ValueError("exclude names every feature, so none is left to be a reason.")
    return allowed


def members_of(record: Record) -> Pooled | None:
    """The models that a reason is checked against: the refits, or an Ensemble's own members."""
    return record.refit_answers or pooled_of(record)


def member_name(record: Record) -> str:
    """What one of `members_of` is called."""
    if record.refits is not None:
        return "refit"
    return "" if (pooled := pooled_of(record)) is None else MEMBERS[pooled.kind]


def percent(share: float) -> str:
    """A share that is rounded neither to all nor to none."""
    if np.isnan(share):
        return "not known"
    return ">99%" if 0.99 < share < 1 - 1e-9 else "<1%" if 1e-9 < share < 0.01 else f"{share:.0%}"


@dataclass(frozen=True)
class Wording:
    """For each feature, the user's words or their function of a cell. By default, its name."""

    names: tuple[str, ...]
    given: Texts

    @classmethod
    def of(cls, record: Record, text: Texts | None) -> Self:
        if text is not None and not hasattr(text, "items"):
            kind = type(text).__name__
            raise TypeError(f"text must map features to their wording, not be a {kind}.")
        given = {} if text is None else {str(name): words for name, words in text.items()}
        _require_known("text", given, record)
        for name, words in given.items():
            if not isinstance(words, str) and not callable(words):
                raise TypeError(
                    f"text[{name!r}] must be a string or a function of the cell, not {words!r}."
                )
            if callable(words) and not record.description.has_cells:
                raise TypeError(
                    f"text[{name!r}] is a function of a cell, and this result has no table's "
                    f"cells. Give a string."
                )
        return cls(record.description.feature_names, given)

    def at(self, feature: int, cells: Sequence[Any] | None) -> str:
        """The words for one feature, in the row that has these `cells`."""
        name = self.names[feature]
        words = self.given.get(name, name)
        if isinstance(words, str):
            return words
        assert cells is not None
        try:
            phrase: object = words(cells[feature])
        except Exception as error:
            error.add_note(f"This came from text[{name!r}], given the cell {cells[feature]!r}.")
            raise
        if not isinstance(phrase, str):
            raise TypeError(
                f"text[{name!r}] must return a string, and gave {phrase!r} for the cell "
                f"{cells[feature]!r}."
            )
        return phrase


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
    if (refits := record.refit_answers) is not None:
        lines.append(
            f"p_refit is the share of the {len(refits.members):,} refits that list it too."
        )
    if (tied := found.states == TIED).any():
        lines.append(f"Tied{where(tied)}: {tie}.")
    if (cut := found.states == CUT_SHORT).any():
        lines.append(f"Cut short{where(cut)}: more evaluations may change the list. Use refine.")
    if (none := ~found.given[:, 0] & ~cut).any():
        lines.append(f"No reason{where(none)}: nothing that may be named raises the output.")
    if excluded:
        lines.append(f"Never named: {', '.join(excluded)}.")
    return [*lines, notes.coverage(record.with_all_features())]
