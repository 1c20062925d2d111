"""Keeps the evidence of many finished runs in a temporary file, so that results stay small."""

from __future__ import annotations

import mmap
import pickle
import tempfile
import weakref
from dataclasses import dataclass
from typing import IO, Any

from bayeshap._core.checks import warn
from bayeshap._core.nested import n_bytes

IN_MEMORY = 2**26  # bytes of evidence that one result holds before it uses the disk


class Spill:
    """A nameless file that only this process writes, and that goes with the last result."""

    def __init__(self) -> None:
        self._room: float = IN_MEMORY
        self._file: IO[bytes] | None = None

    def keep(self, evidence: Any) -> Any:
        """`evidence` itself while there is room in memory, and then its place on disk."""
        if evidence is None or isinstance(evidence, Spilled):
            return evidence
        if self._room > 0:
            self._room -= n_bytes(evidence)
            return evidence
        try:
            return self._write(pickle.dumps(evidence, protocol=5))
        except OSError as error:
            self._room = float("inf")
            warn(
                f"The evaluations stay in memory, as a temporary file can't hold them: {error}. "
                f"Set TMPDIR to a folder with more room."
            )
            return evidence

    def _write(self, data: bytes) -> Spilled:
        if self._file is None:
            self._file = tempfile.TemporaryFile(prefix="bayeshap-", buffering=0)  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        start, left = self._file.tell(), memoryview(data)
        while left:
            left = left[self._file.write(left) :]
        return Spilled(self, start, start + len(data))

    def read(self, start: int, stop: int) -> bytes:
        assert self._file is not None
        # A map has no position that threads or forked processes would share.
        with mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
            return mapped[start:stop]


@dataclass(frozen=True, slots=True)
class Spilled:
    spill: Spill
    start: int
    stop: int

    def fetch(self) -> Any:
        return pickle.loads(self.spill.read(self.start, self.stop))

    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (self.spill.read(self.start, self.stop),)


class MaybeSpilled:
    """A dataclass field, None by default, that is fetched from disk on each reading."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        held = None if instance is None else vars(instance)[self._name]
        return held.fetch() if isinstance(held, Spilled) else held

    def __set__(self, instance: object, value: Any) -> None:
        vars(instance)[self._name] = value
