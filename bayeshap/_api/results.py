"""Entry points that take finished results: read one, compare two, or join several."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from bayeshap._core.answers import Answers, Joined
from bayeshap._core.checks import listing, one_of, probability
from bayeshap._core.pooled import Pooled
from bayeshap._games.description import joined
from bayeshap._io.results import read
from bayeshap._io.stripped import reported
from bayeshap._result.alike import require_alike
from bayeshap._result.explanation import Explanation
from bayeshap._run.digest import digest
from bayeshap._run.record import Record, refuse_selection

if TYPE_CHECKING:
    from bayeshap._result.comparison import Comparison


def load(path: str | os.PathLike[str]) -> Explanation:
    """The result that `Explanation.save` wrote, in this or any earlier release.

    Nothing in the file is unpickled or run.

    Parameters
    ----------
    path : path
        The file.

    Returns
    -------
    Explanation
        `refine` can go on with it, unless it was saved with `evidence=False`.

    Raises
    ------
    ValueError
        If the file is damaged, is not a saved result, or needs a newer bayeshap.

    Examples
    --------
    >>> import tempfile
    >>> import bayeshap as bs
    >>> game = lambda s: s.sum(axis=1) ** 3 * s[:, 0]
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     bs.explain_game(game, 10, budget=100).save(f"{folder}/game.bayeshap")
    ...     result = bs.load(f"{folder}/game.bayeshap")
    >>> result.refine(game, budget=2**10).stop_reason
    'exact'
    """
    record, one_row = read(path)
    return Explanation(record, one_row=one_row)


def compare(
    a: Explanation, b: Explanation, of: str = "importance", level: float = 0.95
) -> Comparison:
    """Which features matter more, or less, in `b` than in `a`.

    The comparison is about the populations that the rows were independently drawn from. It is
    paired where both results explain the same rows, as for a champion and a challenger. It allows
    for the estimator's error too, and for the spread between an `Ensemble`'s members. Two games,
    or two results of one row, are compared as they are.

    Parameters
    ----------
    a, b : Explanation
        With the same features and outputs. For drift, explain both against one background.
    of : {"importance", "value"}
        The mean over the rows of the absolute values, or of the values themselves.
    level : float
        The chance that all the intervals hold together. So where nothing differs, the chance
        that any feature is said to is at most `1 - level`.

    Returns
    -------
    DataFrame
        Indexed by (output,) feature, largest difference first, with `a`, `b`, `difference`
        (`b - a`), its `lower` and `upper` ends, and `differs`. Its `plot()` draws them.

    Examples
    --------
    >>> import numpy as np
    >>> import bayeshap as bs
    >>> then, now = np.random.default_rng(0).normal(size=(2, 100, 2))
    >>> explainer = bs.Explainer(lambda x: x.sum(axis=1), [[0.0, 0.0]])
    >>> bs.compare(explainer.explain(then), explainer.explain(now * [1, 3]))["differs"].to_dict()
    {'x1': True, 'x0': False}
    """
    from bayeshap._result.comparison import compared

    one_of("of", of, ("importance", "value"))
    return compared(_records_of({"a": a, "b": b}, "compare"), of, probability("level", level))


def concat(results: Iterable[Explanation]) -> Explanation:
    """One result with the rows of several, whose models and backgrounds may differ.

    Each row keeps its values, its intervals and its base value. The result serves for everything
    but `refine` and `refit`.

    Parameters
    ----------
    results : iterable of Explanation
        Of `explain` or of `explain_loss`, with the same features, outputs, link and removal.
        Either all are of one model each, or all of an `Ensemble` with equally many members.
        Any `refits` are joined too. Rows that were explained with `target=` keep their targets.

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
    given = _records_of(named, "concat")
    require_alike(given, "concat", ordered=True)
    for name, record in given.items():
        if record.features is not None:
            refuse_selection("concat")
        if not record.description.per_row:
            raise ValueError(f"{name} has no rows to join. Set two such side by side with compare.")
    pooled = (record.refit_answers for record in given.values())
    if len(counts := {0 if each is None else len(each.members) for each in pooled}) > 1:
        raise ValueError(
            f"These results have different numbers of refits: {listing(sorted(counts))}. Explain "
            f"them all with equally many, or all with none."
        )
    return Explanation(_joined_records([reported(record) for record in given.values()]))


def _records_of(results: Mapping[str, Any], action: str) -> dict[str, Record]:
    """The keys name the results in errors."""
    for name, result in results.items():
        if not isinstance(result, Explanation):
            raise TypeError(
                f"{action} takes results of explain or its kin, and {name} is a "
                f"{type(result).__name__}."
            )
    return {name: result._record for name, result in results.items()}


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
    """Ensembles are joined member by member.

    That keeps the correlation between rows if both parts used one ensemble, and adds none if they
    used unrelated ones.
    """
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
