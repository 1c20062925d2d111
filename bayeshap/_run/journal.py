"""The checkpoint: a journal of the model's answers.

The loop is deterministic, so a call resumes by running again with its answers read from here.
"""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NoReturn

import numpy as np

from bayeshap._core.run import Receipt

Place = tuple[int, int]  # a game and one of its rounds
INITIAL: Place = (-1, 0)

APPLICATION = int.from_bytes(b"bshp")
VERSION = 1
_SCHEMA = (
    f"PRAGMA application_id = {APPLICATION}",
    f"PRAGMA user_version = {VERSION}",
    "CREATE TABLE IF NOT EXISTS facts (name TEXT PRIMARY KEY, value TEXT)",
    "CREATE TABLE IF NOT EXISTS answers (game INTEGER, round INTEGER, query INTEGER, "
    "start INTEGER, width INTEGER, seal TEXT, floats BLOB)",
    "CREATE INDEX IF NOT EXISTS places ON answers (game, round, query, start)",
)


class Journal:
    """An SQLite file. Each use has its own connection, so threads and workers can share it."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.name = os.fspath(path)
        self._path = Path(path).expanduser().resolve()
        self._require_ours()
        with self._connected("rwc") as database:
            database.execute("BEGIN IMMEDIATE")
            if database.execute("PRAGMA user_version").fetchone() == (0,):
                for statement in _SCHEMA:
                    database.execute(statement)
            # A call that never got an answer has no claim on the file.
            database.execute("DELETE FROM facts WHERE NOT EXISTS (SELECT 1 FROM answers)")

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

    def bind(self, name: str, values: Sequence[str], otherwise: str) -> None:
        """Record the last of `values`, or refuse a file that has recorded none of them."""
        with self._connected() as database:
            database.execute("INSERT OR IGNORE INTO facts VALUES (?, ?)", (name, values[-1]))
        if self.fact(name) not in values:
            self.refuse(f"belongs to a call with {otherwise}")

    def fact(self, name: str) -> str | None:
        with self._connected() as database:
            found = database.execute("SELECT value FROM facts WHERE name = ?", (name,)).fetchone()
        return None if found is None else str(found[0])

    def places(self) -> set[Place]:
        with self._connected() as database:
            return set(database.execute("SELECT DISTINCT game, round FROM answers"))

    def recall(self, place: Place) -> Iterator[Receipt]:
        with self._connected() as database:
            rows = database.execute(
                "SELECT query, start, width, seal, floats FROM answers WHERE game = ? AND "
                "round = ? ORDER BY query, start, rowid",
                place,
            ).fetchall()
        for query, start, width, seal, floats in rows:
            yield Receipt(query, start, np.frombuffer(floats, "<f8").reshape(-1, width), seal)

    def note(self, receipts: Sequence[tuple[Place, Receipt]], clipped: bool) -> None:
        """Store one batch, whole or not at all."""
        rows = [
            (*place, r.query, r.start, r.values.shape[1], r.seal, r.values.astype("<f8").tobytes())
            for place, r in receipts
        ]
        with self._connected() as database:
            database.execute("BEGIN IMMEDIATE")
            database.executemany("INSERT INTO answers VALUES (?, ?, ?, ?, ?, ?, ?)", rows)
            if clipped:
                database.execute("INSERT OR IGNORE INTO facts VALUES ('clipped', 'yes')")

    def _connect(self, mode: str) -> sqlite3.Connection:
        uri = f"{self._path.as_uri()}?mode={mode}"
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
