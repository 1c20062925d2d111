"""Reading a result, and saying what is wrong with a file that holds none."""

from __future__ import annotations

import hashlib
import io
import json
import os
from itertools import count, takewhile
from pathlib import Path
from typing import IO, Any
from zipfile import ZipFile, is_zipfile

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from bayeshap._core.answers import Listed
from bayeshap._core.run import Run
from bayeshap._core.spill import Spill
from bayeshap._io.codec import Decoder, UnknownTag
from bayeshap._io.tags import FORMAT, VERSION
from bayeshap._run.record import Record
from bayeshap._version import __version__

_FOREIGN = "is not a result saved by bayeshap. Pass a file that Explanation.save wrote"
_DAMAGED = "is damaged or cut short ({}). Copy or save it again"
_NEWER = "needs a newer bayeshap: {}. Upgrade bayeshap to read it"


class _Refusal(Exception):
    """Completes "The file ..."."""


def read(path: str | os.PathLike[str]) -> tuple[Record, bool]:
    """The record, and whether the result was one row of it."""
    name = os.fspath(path)
    with Path(name).expanduser().open("rb") as file:
        try:
            return _read(file)
        except _Refusal as refusal:
            raise ValueError(f"The file {name!r} {refusal}.") from None
        except UnknownTag as tag:
            why = _NEWER.format(f"it holds a {tag.args[0]!r}")
            raise ValueError(f"The file {name!r} {why}.") from None
        except (ImportError, MemoryError):
            raise
        except Exception as error:  # damage takes many forms, in zipfile, json and numpy
            why = _DAMAGED.format(f"{type(error).__name__}: {error}")
            raise ValueError(f"The file {name!r} {why}.") from error


def _read(file: IO[bytes]) -> tuple[Record, bool]:
    start = file.read(16)
    if start.startswith(b"SQLite format 3"):
        raise _Refusal(f"{_FOREIGN}. To resume from a checkpoint, repeat the call that wrote it")
    if not is_zipfile(file):
        cut = b"PK\x03\x04".startswith(start[:4])
        raise _Refusal(_DAMAGED.format("its end is missing") if cut else _FOREIGN)
    with ZipFile(file) as archive:
        reader, spill = _Reader(archive), Spill()
        manifest, data = reader.part("manifest"), reader.part("data")
        runs = [
            run.spilled(spill) if isinstance(run, Run) else run
            for part in manifest["runs"]
            for run in reader.part(part)["runs"]
        ]
    if len(runs) != len(data["problem"]):
        raise _Refusal(_DAMAGED.format("some rows are missing"))
    amortized = runs[0].estimator == "amortized"
    record = Record(
        data["problem"],
        manifest["settings"],
        manifest["outputs"],
        data["shared"],
        () if amortized else tuple(runs),
        manifest["library_version"],
        manifest["earlier"],
        Listed(tuple(runs)) if amortized else None,
    )
    return record, manifest["one_row"]


class _Reader:
    def __init__(self, archive: ZipFile) -> None:
        self._archive = archive
        self._version = _version(archive)
        lines = archive.read("SHA256SUMS").decode().splitlines()
        self._sums = {name: digest for digest, name in map(str.split, lines)}

    def part(self, name: str) -> Any:
        members = takewhile(self._sums.__contains__, (f"{name}/{n}.npy" for n in count()))
        decoder = Decoder([self._pool(member) for member in members], self._version)
        return json.loads(self._checked(f"{name}.json"), object_hook=decoder)

    def _pool(self, member: str) -> NDArray[Any]:
        pool: NDArray[Any] = npy.read_array(io.BytesIO(self._checked(member)), allow_pickle=False)
        return pool if pool.dtype.isnative else np.asarray(pool, pool.dtype.newbyteorder("="))

    def _checked(self, member: str) -> bytes:
        data = self._archive.read(member)
        if hashlib.sha256(data).hexdigest() != self._sums[member]:
            raise _Refusal(_DAMAGED.format(f"{member} does not match its checksum"))
        return data


def _version(archive: ZipFile) -> int:
    """Read first and by itself, because a newer format may differ in all else."""
    if "manifest.json" not in archive.namelist():
        raise _Refusal(_FOREIGN)
    text = archive.read("manifest.json")
    try:
        manifest = json.loads(text)
    except ValueError:
        raise _Refusal(_FOREIGN) from None
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise _Refusal(_FOREIGN)
    version = int(manifest["format_version"])
    if version > VERSION:
        why = (
            f"it has format version {version}, from bayeshap {manifest.get('saved_by')}, and "
            f"bayeshap {__version__} reads up to version {VERSION}"
        )
        raise _Refusal(_NEWER.format(why))
    return version
