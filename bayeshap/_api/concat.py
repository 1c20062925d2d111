"""Join results, such as those of folds or chunks."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from bayeshap._core.answers import Answers, Joined
from bayeshap._core.pooled import Pooled
from bayeshap._games.description import joined
from bayeshap._io.stripped import reported
from bayeshap._result.alike import require_alike
from bayeshap._result.explanation import Explanation, records_of
from bayeshap._run.digest import digest
from bayeshap._run.record import Record, refuse_selection


def concat(results: Iterable[Explanation]) -> Explanation:
    """One result with the rows of several, whose models and backgrounds may differ.

    Each row keeps its values, its intervals and its base value. The result serves for everything
    but `refine` and `refit`.

    Parameters
    ----------
    results : iterable of Explanation
        Of `explain` or of `explain_loss`, with the same features, outputs, link and removal.
        Either all are of one model each, or all of an `Ensemble` with equally many members. Rows
        that were explained with `target=` keep their targets.

    Examples
    --------
    >>> import bayeshap as bs
    >>> first = bs.explain(lambda x: x @ [1, 2], [[1, 1]], background=[[0, 0]])
    >>> second = bs.explain(lambda x: x @ [3, 4], [[1, 1]], background=[[0, 0]])
    >>> bs.concat([first, second]).values
    array([[1., 2.],
           [3., 4.]])
    """
    if isinstance(results, Explanation):
        raise TypeError("concat takes a list of results, as in concat([first, second]).")
    named = {f"results[{place}]": result for place, result in enumerate(results)}
    if not named:
        raise ValueError("concat got no results. Give at least one.")
    given = records_of(named, "concat")
    require_alike(given, "concat", ordered=True)
    for name, record in given.items():
        if record.features is not None:
            refuse_selection("concat")
        if not record.description.per_row:
            raise ValueError(f"{name} has no rows to join. Set two such side by side with compare.")
    if len({record.refits is None for record in given.values()}) > 1:
        raise ValueError(
            "Only some of these results have refits. Explain them all with refits=, or none."
        )
    return Explanation(_joined_records([reported(record) for record in given.values()]))


def _joined_records(records: Sequence[Record]) -> Record:
    refits = [record.refits for record in records if record.refits is not None]
    first, answers = records[0], _joined([record.answers for record in records])
    settings = min((record.settings for record in records), key=lambda own: own.order)
    if any(record.settings.rule != settings.rule for record in records):  # none holds for all
        settings = replace(settings, until=None, budget=max(answers.spent))
    digests = list(dict.fromkeys(record.model_digest for record in records))
    return replace(
        first,
        described=joined([record.description for record in records]),
        refits=_joined_records(refits) if refits else None,
        found=answers,
        position=None,
        settings=settings,
        path=first.path if all(record.path == first.path for record in records) else None,
        model_digest=digest(digests) if len(digests) > 1 else first.model_digest,
        background=first.background
        if all(r.background == first.background for r in records)
        else None,
    )


def _joined(parts: Sequence[Answers]) -> Answers:
    """Ensembles are joined member by member. That is right whether they are one or unrelated."""
    ensembles = [part for part in parts if isinstance(part, Pooled)]
    if not ensembles:
        return Joined.of(parts)
    counts = [len(part.members) if isinstance(part, Pooled) else 1 for part in parts]
    if len(set(counts)) > 1:
        raise ValueError(
            f"These results are of {counts} models each, so their intervals mean different "
            f"things. Explain each with one model, or each with an Ensemble of the same size."
        )
    members = zip(*(ensemble.members for ensemble in ensembles), strict=True)
    kinds = {ensemble.kind for ensemble in ensembles}
    endings = tuple(reason for ensemble in ensembles for reason in ensemble.reasons)
    kind = kinds.pop() if len(kinds) == 1 else "models"
    probabilities = all(ensemble.probabilities for ensemble in ensembles)
    return Pooled(tuple(map(Joined.of, members)), kind, endings, probabilities=probabilities)
