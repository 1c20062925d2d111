"""Explain a game whose evaluations are made elsewhere."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from bayeshap._api.game import game_problem
from bayeshap._core.checks import listing, warn, whole
from bayeshap._core.evidence import Pairs
from bayeshap._core.types import Bools, Floats
from bayeshap._estimators.coalitions.sparse.fit import MOST_ROWS
from bayeshap._estimators.engine import Engine
from bayeshap._estimators.settings import Settings
from bayeshap._games.plain import PlainProblem
from bayeshap._io import archive, schema
from bayeshap._io.codec import Decoder, Encoder, Part
from bayeshap._result.cautions import warned
from bayeshap._result.explanation import Explanation
from bayeshap._run.plan import check_plan
from bayeshap._run.study.state import Progress
from bayeshap._run.threads import one_thread
from bayeshap._stopping.rule import Rule
from bayeshap._version import __version__

FORMAT, VERSION = "bayeshap.Study", 1
_FOREIGN = "is not one that Study.save wrote. A saved result is read by bayeshap.load"
_UNCHANGED = "The study is as it was."


class Study:
    """The loop of `explain_game` as ask and tell, for batch APIs and cluster jobs.

    Told only what it asks for, it gives the answer of `explain_game`. Evaluations that you already
    have are used too, with their complements or without, and count against the budget.

    Parameters
    ----------
    n_players, feature_names, budget, until, method, engine, sampler, antithetic, noisy, seed, \
rounds, order
        As for `explain_game`.

    Examples
    --------
    >>> import bayeshap as bs
    >>> game = lambda s: (s @ range(12)) ** 1.5
    >>> study = bs.Study(12, budget=200, rounds=3)
    >>> while len(coalitions := study.ask()):
    ...     study.tell(coalitions, game(coalitions))
    >>> study.result().n_evaluations
    200
    """

    def __init__(
        self,
        n_players: int,
        *,
        feature_names: Sequence[str] | None = None,
        order: int = 1,
        budget: int | None = None,
        until: Rule | None = None,
        method: str = "bayes",
        engine: Engine | None = None,
        sampler: str = "active",
        antithetic: bool = True,
        noisy: bool = False,
        seed: int = 0,
        rounds: int | None = None,
    ) -> None:
        settings = Settings(
            budget,
            until,
            method,
            engine,
            sampler,
            seed,
            antithetic,
            noisy,
            rounds=rounds,
            order=order,
        )
        problem = game_problem(n_players, feature_names)
        check_plan(problem, settings)
        self._progress = Progress.start(problem, settings)

    def ask(self, n: int | None = None) -> Bools:
        """The coalitions that the present round still needs: bool (m, players), none once done.

        Asking again gives the same ones until they are told of, so split one answer among your
        jobs. A coalition that is listed twice needs two evaluations.

        Parameters
        ----------
        n : int, optional
            The most coalitions to give.
        """
        most = None if n is None else whole("n", n)
        with one_thread:
            self._progress = self._progress.advanced()
        return self._progress.missing[:most]

    def tell(self, coalitions: Any, values: Any) -> None:
        """Take answers, in any order and any parts, also for coalitions never asked about.

        Answers that are told a second time count once.

        Parameters
        ----------
        coalitions : array or DataFrame
            Bool or 0/1, (m, players), or (players,) for one. A frame's columns are matched by name.
        values : array
            (m,) or (m, outputs).

        Raises
        ------
        ValueError
            For a wrong shape, a value that is not finite or, unless the study is `noisy`, one that
            contradicts an earlier answer. The study is then as it was before the call.
        """
        members = _coalitions(coalitions, self._progress.problem.names)
        told = self._progress.told
        found = _values(values, members.shape[:-1], told.values.shape[1] if len(told) else None)
        self._progress = self._progress.tell_new(np.atleast_2d(members), found)

    def result(self) -> Explanation:
        """The estimate so far. Until the study is done, its stop reason is `"interrupted"`."""
        with one_thread:
            record = self._progress.record()
        if record is None:
            raise ValueError(
                f"The study has no estimate yet. That needs the values of no player and of all, "
                f"and of enough other coalitions: ask() gives "
                f"{len(self._progress.advanced().missing):,} to evaluate."
            )
        run, told = record.runs[0], len(self._progress.told.lines)
        if run.reason != "interrupted":
            warned(record)
            waiting = len(run.evidence.singles[0]) if isinstance(run.evidence, Pairs) else 0
            if told > (used := run.spent - max(waiting - MOST_ROWS, 0)):
                warn(
                    f"{told:,} coalitions were told of, and the estimate rests on {used:,} "
                    f"evaluations. The rest lack their complements, or the method can't use them."
                )
        return Explanation(record)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the options and every answer to a file, which is replaced only once complete."""
        now = self._progress
        saved = _Saved(
            now.problem, now.settings, now.told.coalitions, now.told.values, now.openings
        )
        with archive.writing(path) as writer:
            writer.document("data", Encoder(_parts())(saved))
            writer.manifest({"format": FORMAT, "format_version": VERSION, "saved_by": __version__})

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """The study that `save` wrote, waiting for the same answers. Its fits are made again."""
        with archive.reading(path, _FOREIGN) as reader:
            reader.manifest(FORMAT, VERSION)
            saved: _Saved = Decoder(_parts())(reader.document("data"))
            members = _coalitions(saved.coalitions, saved.problem.names)
            values = _values(saved.values, members.shape[:-1], None)
            if len(saved.openings) > 2 * len(values) + 64:
                raise archive.damaged("it claims more rounds than its answers allow")
        study = cls.__new__(cls)
        with one_thread:
            start = Progress.start(saved.problem, saved.settings)
            study._progress = start.replayed(members, values, saved.openings)
        return study

    def __repr__(self) -> str:
        now = self._progress
        return f"<Study of {len(now.problem.names):,} players, told of {len(now.told):,} values>"


@dataclass(frozen=True)
class _Saved:
    problem: PlainProblem
    settings: Settings
    coalitions: Bools
    values: Floats
    openings: tuple[int, ...]


def _parts() -> tuple[Part, ...]:
    return (*schema.parts(), Part("study", _Saved, "problem settings coalitions values openings"))


def _coalitions(given: Any, names: Sequence[str]) -> Bools:
    columns = [str(column) for column in getattr(given, "columns", names)]
    array = np.asarray(given)
    if array.shape == (0,):
        array = array.reshape(0, len(names))
    if array.ndim not in (1, 2) or array.shape[-1] != len(names):
        raise ValueError(
            f"coalitions has shape {array.shape}. It needs a line for each coalition, and a column "
            f"for each of the {len(names)} players. {_UNCHANGED}"
        )
    if sorted(columns) == sorted(names):
        array = array[..., [columns.index(name) for name in names]]
    elif columns != list(map(str, range(len(names)))):
        raise ValueError(
            f"coalitions has the columns {listing(columns)}, and the players are {listing(names)}. "
            f"Rename them, or pass an array. {_UNCHANGED}"
        )
    if not np.isin(array, (0, 1)).all():
        raise ValueError(f"coalitions must hold True and False, or 1 and 0. {_UNCHANGED}")
    return np.array(array, bool, order="C")


def _values(given: Any, lines: tuple[int, ...], width: int | None) -> Floats:
    """(m, k). `lines` is (m,), or () for a lone coalition."""
    try:
        array = np.array(given, float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"values must be an array of numbers: {error}. {_UNCHANGED}") from error
    m = lines[0] if lines else 1
    if array.shape[: len(lines)] != lines or array.ndim > len(lines) + 1 or (m and not array.size):
        raise ValueError(
            f"values has shape {array.shape}, for {m} coalitions. It must be ({m},) or "
            f"({m}, outputs). {_UNCHANGED}"
        )
    array = array.reshape(m, -1 if m else width or 1)
    if width not in (None, array.shape[1]):
        raise ValueError(f"values has {array.shape[1]} outputs, and {width} before. {_UNCHANGED}")
    if len(bad := np.flatnonzero(~np.isfinite(array).all(axis=1))):
        raise ValueError(
            f"values is NaN or infinite in these lines: {listing(bad.tolist(), 10)}. {_UNCHANGED} "
            f"Tell it the others, and ask() will give these coalitions again."
        )
    return array
