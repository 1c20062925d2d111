"""One checkpoint for all the members of an ensemble."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bayeshap._core.run import Receipt
from bayeshap._estimators.settings import Settings
from bayeshap._run.journal import Journal, Place

ROUNDS = 2**32  # member m's round r is stored as round m * ROUNDS + r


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
        own = f"{name} of member {self._member}" if self._member and name == "model" else name
        super().bind(own, values, otherwise)

    def places(self) -> set[Place]:
        places = ((game, *divmod(stored, ROUNDS)) for game, stored in super().places())
        return {(game, number) for game, member, number in places if member == self._member}

    def recall(self, place: Place) -> Iterator[Receipt]:
        return super().recall(self._stored(place))

    def note(self, receipts: Sequence[tuple[Place, Receipt]], clipped: bool) -> None:
        super().note([(self._stored(place), receipt) for place, receipt in receipts], clipped)

    def _stored(self, place: Place) -> Place:
        return place[0], self._member * ROUNDS + place[1]
