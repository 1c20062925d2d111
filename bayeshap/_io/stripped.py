"""Records cut down: to what is reported, and to what a file, a pickle or a page may hold."""

from __future__ import annotations

from dataclasses import fields, replace
from functools import partial
from typing import Any

import numpy as np

from bayeshap._core.answers import Answer, Answers, Diagnostics, Listed
from bayeshap._core.nested import find, rebuilt
from bayeshap._core.query import UserFunction
from bayeshap._core.run import Run
from bayeshap._core.selected import without_others
from bayeshap._core.types import Ints
from bayeshap._estimators.conjugate import Conjugate
from bayeshap._estimators.priors import cut
from bayeshap._estimators.settings import Settings
from bayeshap._games.local import TableProblem
from bayeshap._run.digest import digest
from bayeshap._run.ensemble import member_record, pooled_of
from bayeshap._run.held_out import MOST_CHECKED, held_out_counts
from bayeshap._run.journal.input_digests import background_digest
from bayeshap._run.record import Record
from bayeshap._stopping.sign import Sign
from bayeshap._stopping.topk import TopK
from bayeshap._tables.compact import compacted


def reported(record: Record, most: int = MOST_CHECKED) -> Record:
    """The record's answers and description, without its problem and its evaluations.

    What `diagnose` reads from the evaluations is worked out first, for up to `most` rows.
    """
    if record.described is not None:
        return record
    refits = record.refits and reported(record.refits, most)
    record = replace(record, background=background_of(record), refits=refits)
    if (pooled := pooled_of(record)) is not None and record.has_evidence:
        members = (member_record(record, m) for m in range(len(pooled.members)))
        kept = tuple(_checked(own, 0 if m else most) for m, own in enumerate(members))
        return record.as_described(record.description, replace(pooled, members=kept, shared=()))
    return record.as_described(record.description, _checked(record, most))


def _checked(record: Record, most: int) -> Answers:
    if record.found is not None:
        return record.found
    answers, checked = [], 0
    for index, run in enumerate(record.runs):
        counts = held_out_counts(record, index) if checked < most else None
        checked += counts is not None
        cautions = run.fit.cautions if run.fit else ()
        own = tuple(text for text in cautions if text in record.game(index).possible_cautions)
        answers.append(replace(_answer_of(run), diagnostics=Diagnostics(counts, own)))
    return Listed(tuple(answers))


def _answer_of(run: Run) -> Answer:
    return Answer(**{field.name: getattr(run, field.name) for field in fields(Answer)})


def background_of(record: Record) -> dict[str, Any] | None:
    """What identifies the background once it is left out: its size, and a digest of its cells
    and weights. None for a result that has no background."""
    if not record.has_evidence:
        return None if record.background is None else dict(record.background)
    problem = next(find(record.problem, TableProblem), None)
    if problem is None or not problem.table.n_background:
        return None
    cells = background_digest(problem.table)
    return {
        "rows": problem.table.n_background,
        "columns": len(problem.table.columns),
        "digest": cells if problem.weights is None else digest(cells, problem.weights),
    }


def for_sharing(record: Record) -> Record:
    """The record with nothing of the rows, features and outputs that it leaves out.

    In memory a part of a result shares its data with the whole. So every file, pickle and page
    is made from this.
    """
    if record.described is None:
        compact = partial(compacted, mask=record.lacks_rows or record.position is not None)
        record = replace(record, problem=rebuilt(record.problem, compact))
    else:
        record = without_other_features(record)
        assert record.described is not None
        record = replace(record, described=record.described.without_background())
    if record.refits is None:
        return record
    refits = replace(record.refits, problem=record.problem, described=record.described)
    return replace(record, refits=refits)


def without_other_features(record: Record) -> Record:
    """A selection with the other features replaced by their sum, and without other outputs."""
    whole, features = record.described, record.features
    if whole is None:
        return record
    refits = record.refits and without_other_features(record.refits)
    record = replace(record, found=without_others(record.answers), refits=refits)
    if features is None or features.size == len(whole.feature_names):
        return record
    about = partial(_about, names=whole.feature_names, features=features.ravel())
    return replace(
        record,
        described=whole.with_rest(features.ravel()),
        features=np.arange(features.size).reshape(features.shape),
        settings=about(record.settings, max(record.answers.spent)),
        earlier=tuple(replace(call, settings=about(call.settings, 0)) for call in record.earlier),
    )


def _about(settings: Settings, spent: int, names: tuple[str, ...], features: Ints) -> Settings:
    """The settings without a rule that needs other features, and without their priors."""
    kept = {names[j] for j in features}
    signs, tops = list(find(settings.until, Sign)), list(find(settings.until, TopK))
    if (
        settings.order > 1
        or any(not kept.issuperset(sign.features or ()) for sign in signs)  # type: ignore[arg-type]
        or any(top.k > len(kept) for top in tops)
    ):
        settings = replace(settings, order=1, until=None, budget=settings.budget or spent)

    def swap(part: Any) -> Any:
        if isinstance(part, UserFunction):
            return UserFunction(part.option, None)
        if not isinstance(part, Conjugate):
            return part
        priors = {name: getattr(part, name) for name in ("prior_mean", "prior_scale")}
        return replace(
            part, **{n: cut(n, prior, features, len(names)) for n, prior in priors.items()}
        )

    return rebuilt(settings, swap)
