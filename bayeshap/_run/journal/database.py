"""The checkpoint: a journal of the model's answers.

A call resumes by running again, with each answer found here by a digest of its input. So the
answers also serve a later release, whose sampler asks for them in other rounds.
"""

from __future__ import annotations

import hashlib
import os
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any, NamedTuple, NoReturn
from urllib.parse import quote

import numpy as np

from bayeshap._core.run import Receipt
from bayeshap._core.types import Floats, Ints
from bayeshap._run.journal.input_digests import KEY, Keys

Place = tuple[int, int]  # a game and one of its rounds
INITIAL: Place = (-1, 0)

APPLICATION = int.from_bytes(b"bshp")
VERSION = 2
MOST_STOCKS = 256  # games whose answers are held in memory
GAMES = 2**32  # member m's game g is stored as game m * GAMES + g
_FREE = np.iinfo(np.int64).max  # in place of a round, for an answer that has not been served
_FORMAT_1 = (
    f"PRAGMA application_id = {APPLICATION}",
    "CREATE TABLE IF NOT EXISTS facts (name TEXT PRIMARY KEY, value TEXT)",
    "CREATE TABLE IF NOT EXISTS answers (game INTEGER, round INTEGER, query INTEGER, "
    "start INTEGER, width INTEGER, seal TEXT, floats BLOB)",
    "CREATE INDEX IF NOT EXISTS places ON answers (game, round, query, start)",
)
_FORMAT_2 = (
    "ALTER TABLE answers ADD COLUMN gradient INTEGER",
    "ALTER TABLE answers ADD COLUMN inputs BLOB",
    f"PRAGMA user_version = {VERSION}",
)


@dataclass(frozen=True)
class Answered:
    """Some inputs of one query, and the answers to them."""

    keys: Keys  # (m,)
    values: Floats  # (m, width)


class Stock:
    """One game's stored answers from one function, each of which is served once.

    So the k-th asking of an input gets its k-th answer, and a noisy model's stay independent.
    """

    def __init__(self, stored: Sequence[Answered]) -> None:
        keys = np.concatenate([one.keys for one in stored])
        order = np.argsort(keys, kind="stable")
        self._keys = keys[order]
        self._values = np.concatenate([one.values for one in stored])[order]
        self._served_in = np.full(len(keys), _FREE)

    def begin(self, round_: int) -> None:
        """What earlier rounds took is gone. What this one took before is served again."""
        left = self._served_in >= round_
        self._keys, self._values = self._keys[left], self._values[left]
        self._served_in = np.full(len(self._keys), _FREE)

    def __len__(self) -> int:
        return len(self._keys)

    def serve(self, keys: Keys, round_: int) -> tuple[Ints, Floats]:
        """The positions among `keys` that have an answer, and those answers."""
        free = np.flatnonzero(self._served_in == _FREE)
        held, order = self._keys[free], np.argsort(keys, kind="stable")
        asked = keys[order]
        places = held.searchsorted(asked) + np.arange(len(asked)) - asked.searchsorted(asked)
        found = places < held.searchsorted(asked, "right")
        taken = free[places[found]]
        self._served_in[taken] = round_
        return order[found], self._values[taken]


class Entry(NamedTuple):
    """Answers to store. Their place orders the answers to one input."""

    place: Place
    query: int
    start: int
    gradient: bool  # whether they come from the query's own function, and not from the model
    answered: Answered


class Journal:
    """An SQLite file. Each use has its own connection, so threads and workers can share it.

    An ensemble's members share one file. The first one's facts and places are a single model's.
    """

    def __init__(self, path: str | os.PathLike[str], member: int = 0) -> None:
        self.name, self._member = os.fspath(path), member
        self._path = Path(path).expanduser().resolve()
        self._require_ours()
        with self._connected("rwc") as database:
            database.execute("BEGIN IMMEDIATE")
            if database.execute("PRAGMA user_version").fetchone() == (0,):
                for statement in (*_FORMAT_1, *_FORMAT_2):
                    database.execute(statement)
            (self.version,) = database.execute("PRAGMA user_version").fetchone()
        self._stocks: dict[int, dict[bool, Stock]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_stocks": {}}

    def _require_ours(self) -> None:
        """Judged by the header, because SQLite may write to any database that it opens."""
        if not self._path.parent.is_dir():
            raise FileNotFoundError(f"The folder of the checkpoint {self.name!r} does not exist.")
        if self._path.is_dir():
            raise IsADirectoryError(f"The checkpoint {self.name!r} is a folder. Name a file.")
        # Closing a file drops this process's locks on it, so SQLite itself reads the header.
        if not self._path.exists() or self._path.stat().st_size == 0:
            return
        try:
            with closing(self._connect("ro&immutable=1")) as database:
                database.execute("PRAGMA writable_schema = ON")  # a kill may have cut a write
                (application,) = database.execute("PRAGMA application_id").fetchone()
                (version,) = database.execute("PRAGMA user_version").fetchone()
        except sqlite3.OperationalError as error:
            raise OSError(f"The checkpoint {self.name!r} can't be read: {error}.") from error
        except sqlite3.DatabaseError:
            application = version = 0
        if application != APPLICATION:
            self.refuse("is not a bayeshap checkpoint")
        if version > VERSION:
            self.refuse(f"has format {version}, and needs a newer bayeshap")

    def refuse(self, why: str) -> NoReturn:
        raise ValueError(
            f"The checkpoint {self.name!r} {why}. It was left as it is. Give another path, or "
            f"delete the file to start afresh."
        )

    def free_if_empty(self) -> None:
        """A call that never got an answer has no claim on the file."""
        with self._connected() as database:
            database.execute("DELETE FROM facts WHERE NOT EXISTS (SELECT 1 FROM answers)")

    def upgrade(self, facts: Mapping[str, str]) -> None:
        """Convert a file of format 1, all or not at all. `facts` replace its own."""
        with self._connected() as database:
            database.execute("BEGIN IMMEDIATE")
            for statement in _FORMAT_2:
                database.execute(statement)
            database.executemany("REPLACE INTO facts VALUES (?, ?)", facts.items())

    def bind(self, name: str, values: Sequence[str], otherwise: str) -> None:
        """Record the last of `values`, or refuse a file that has recorded none of them."""
        name = f"{name} of member {self._member}" if self._member else name
        with self._connected() as database:
            database.execute("INSERT OR IGNORE INTO facts VALUES (?, ?)", (name, values[-1]))
        if self.fact(name) not in values:
            self.refuse(f"belongs to a call with {otherwise}")

    def fact(self, name: str) -> str | None:
        with self._connected() as database:
            found = database.execute("SELECT value FROM facts WHERE name = ?", (name,)).fetchone()
        return None if found is None else str(found[0])

    def games(self) -> set[int]:
        with self._connected() as database:
            stored = database.execute("SELECT DISTINCT game FROM answers")
            return {game - self._member * GAMES for (game,) in stored}

    def stocks(self, place: Place) -> dict[bool, Stock]:
        """By `Entry.gradient`, the answers that the game's round may take.

        They are read at the game's first round in this call. So answers that earlier rounds have
        used, or that this call stores, are never served again.
        """
        game, round_ = place
        if (stocks := self._stocks.pop(game, None)) is None:
            stored: dict[bool, list[Answered]] = {}
            for *_, width, seal, floats, gradient, inputs in self._rows(place, ">=", keyed=True):
                if _seal(inputs, floats, width) == seal:
                    found = Answered(np.frombuffer(inputs, KEY), _floats(floats, width))
                    stored.setdefault(bool(gradient), []).append(found)
            stocks = {gradient: Stock(answers) for gradient, answers in stored.items()}
        self._stocks[game] = stocks
        if len(self._stocks) > MOST_STOCKS:
            del self._stocks[next(iter(self._stocks))]
        for stock in stocks.values():
            stock.begin(round_)
        return stocks

    def receipts(self, place: Place) -> Iterator[Receipt]:
        """The round's answers from format 1, which sealed whole stretches of inputs."""
        for query, start, width, seal, floats, *_ in self._rows(place, "=", keyed=False):
            yield Receipt(query, start, _floats(floats, width), seal)

    def _rows(self, place: Place, rounds: str, keyed: bool) -> list[Any]:
        with self._connected() as database:
            rows = database.execute(
                f"SELECT * FROM answers WHERE game = ? AND round {rounds} ? "
                f"ORDER BY round, query, start, rowid",
                self._stored(place),
            )
            return [row[2:] for row in rows if (row[-1] is not None) == keyed]

    def _stored(self, place: Place) -> Place:
        return self._member * GAMES + place[0], place[1]

    def note(self, entries: Sequence[Entry], clipped: bool) -> None:
        """Store these answers, all or none."""
        rows = []
        for place, query, start, gradient, answered in entries:
            inputs, floats = answered.keys.tobytes(), answered.values.astype("<f8").tobytes()
            width = answered.values.shape[1]
            seal = _seal(inputs, floats, width)
            rows.append((*self._stored(place), query, start, width, seal, floats, gradient, inputs))
        with self._connected() as database:
            database.execute("BEGIN IMMEDIATE")
            database.executemany("INSERT INTO answers VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)
            if clipped:
                database.execute("INSERT OR IGNORE INTO facts VALUES ('clipped', 'yes')")

    def _connect(self, mode: str) -> sqlite3.Connection:
        uri = f"{sqlite_uri(self._path)}?mode={mode}"
        return sqlite3.connect(uri, uri=True, timeout=600, isolation_level=None)

    @contextmanager
    def _connected(self, mode: str = "rw") -> Iterator[sqlite3.Connection]:
        try:
            with closing(self._connect(mode)) as database, database:
                database.execute("PRAGMA synchronous = NORMAL")
                yield database
        except sqlite3.OperationalError as error:
            raise OSError(
                f"The checkpoint {self.name!r} can't be used: {error}. It must be on a disk with "
                f"room, which every worker can write to."
            ) from error
        except sqlite3.DatabaseError as error:
            self.refuse(f"is damaged ({error})")


def sqlite_uri(path: PurePath) -> str:
    """SQLite refuses `file://server/share`, so a Windows share gets an empty authority."""
    text = quote(os.fsencode(path.as_posix()), safe="/:")
    return f"file://{text}" if text.startswith("/") else f"file:///{text}"


def _seal(inputs: bytes, floats: bytes, width: int) -> str:
    return hashlib.sha256(b"%d," % width + inputs + floats).hexdigest()[:32]


def _floats(data: bytes, width: int) -> Floats:
    return np.frombuffer(data, "<f8").reshape(-1, width)
