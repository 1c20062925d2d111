"""One checkpoint for all the members of an ensemble."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from bayeshap._estimators.settings import Settings
from bayeshap._run.journal.database import Entry, Journal, Place

GAMES = 2**32  # member m's game g is stored as game m * GAMES + g


@dataclass(frozen=True)
class MemberCheckpoint(os.PathLike[str]):
    path: str
    member: int
    calls: tuple[Settings, ...]  # the user's, since a member's own settings change each round

    def __fspath__(self) -> str:
        return self.path


class MemberJournal(Journal):
    """The first member's facts and places are a single model's, so either refuses the other's."""

    def __init__(self, checkpoint: MemberCheckpoint) -> None:
        super().__init__(checkpoint)
        self._member = checkpoint.member

    def bind(self, name: str, values: Sequence[str], otherwise: str) -> None:
        own = f"{name} of member {self._member}" if self._member else name
        super().bind(own, values, otherwise)

    def games(self) -> set[int]:
        return {game - self._member * GAMES for game in super().games()}

    def note(self, entries: Sequence[Entry], clipped: bool) -> None:
        super().note([one._replace(place=self._stored(one.place)) for one in entries], clipped)

    def _rows(self, place: Place, rounds: str, keyed: bool) -> list[Any]:
        return super()._rows(self._stored(place), rounds, keyed)

    def _stored(self, place: Place) -> Place:
        return self._member * GAMES + place[0], place[1]
