"""A zip of JSON documents, each with its arrays in flat .npy pools, under checksums.

The reader believes no size that a file claims: what it allocates is bounded by the file's length.
"""

from __future__ import annotations

import hashlib
import io
import json
import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count, takewhile
from pathlib import Path
from typing import IO, Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile, ZipInfo, is_zipfile

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from bayeshap._io.atomic import replacing

OWN_POOL = 2**20  # bytes from which an array has a pool to itself, and so is never copied
# All members together inflate to at most SLACK + INFLATION times the file's length.
SLACK, INFLATION = 2**22, 32
MOST_DIRECTORY = 2**22  # bytes in the zip's directory: some 50,000 members
MOST_MANIFEST = 2**24
MANIFEST, SUMS = "manifest.json", "SHA256SUMS"


class Refusal(Exception):
    """Completes "The file ..."."""


class Foreign(Refusal):
    """It is another kind of file. The message, if any, is a further sentence."""


def damaged(why: str) -> Refusal:
    return Refusal(f"is damaged or cut short ({why}). Copy or save it again")


def newer(why: str) -> Refusal:
    return Refusal(f"needs a newer bayeshap: {why}. Upgrade bayeshap to read it")


class Writer:
    def __init__(self, archive: ZipFile, file: IO[bytes]) -> None:
        self._archive, self._file = archive, file
        self._sums: dict[str, str] = {}
        self._inflated = 0

    def document(self, name: str, tree: Any, deflate: bool = True) -> None:
        """`tree` is JSON with arrays among its leaves. `deflate` is about those arrays."""
        pools = _Pools()
        text = json.dumps(tree, default=pools.add, separators=(",", ":"), allow_nan=False)
        self.member(f"{name}.json", [text.encode()])
        for number, arrays in enumerate(pools.arrays):
            flat = np.concatenate(arrays, axis=None) if len(arrays) > 1 else arrays[0].ravel()
            header = io.BytesIO()
            npy.write_array_header_1_0(header, npy.header_data_from_array_1_0(flat))
            pieces = [header.getvalue(), flat.view(np.uint8).data]
            self.member(f"{name}/{number}.npy", pieces, deflate and arrays[0].nbytes < OWN_POOL)

    def manifest(self, tree: Any) -> None:
        text = json.dumps(tree, indent=2, default=_outline, allow_nan=False).encode()
        if len(text) > MOST_MANIFEST:
            raise ValueError("This result's settings are too large to save. Use a smaller prior.")
        self.member(MANIFEST, [text])

    def member(self, name: str, pieces: Sequence[Any], deflate: bool = True) -> None:
        self._inflated += sum(map(len, pieces))
        deflate &= self._inflated <= SLACK + INFLATION * self._file.tell()
        entry = ZipInfo(name)  # without a date, so that one result always gives the same bytes
        entry.compress_type = ZIP_DEFLATED if deflate else ZIP_STORED
        entry.external_attr, entry.file_size = 0o644 << 16, sum(map(len, pieces))
        hasher = hashlib.sha256()
        with self._archive.open(entry, "w") as file:
            for piece in pieces:
                hasher.update(piece)
                file.write(piece)
        self._sums[name] = hasher.hexdigest()

    def checksums(self) -> None:
        lines = "".join(f"{digest}  {name}\n" for name, digest in self._sums.items())
        self.member(SUMS, [lines.encode()])


def _outline(array: NDArray[Any]) -> str:
    """A manifest has no pools."""
    return f"an array of shape {array.shape}"


class _Pools:
    """Gathers small arrays by dtype."""

    def __init__(self) -> None:
        self.arrays: list[list[NDArray[Any]]] = []
        self._ends: dict[np.dtype[Any], tuple[int, int]] = {}  # a pool's number and its length

    def add(self, array: NDArray[Any]) -> dict[str, Any]:
        pool, start = len(self.arrays), 0
        if array.nbytes < OWN_POOL:
            pool, start = self._ends.get(array.dtype, (pool, start))
            self._ends[array.dtype] = pool, start + array.size
        if pool == len(self.arrays):
            self.arrays.append([])
        self.arrays[pool].append(array)
        return {"$": "array", "pool": pool, "start": start, "shape": array.shape}


@contextmanager
def writing(path: str | os.PathLike[str]) -> Iterator[Writer]:
    with replacing(path) as file, ZipFile(file, "w") as archive:
        writer = Writer(archive, file)
        yield writer
        writer.checksums()


class Reader:
    def __init__(self, archive: ZipFile, length: int) -> None:
        self._archive, entries = archive, archive.infolist()
        self.names = {entry.filename for entry in entries}
        self._sums: dict[str, str] = {}
        self._limits = {MANIFEST: MOST_MANIFEST, SUMS: 2 * MOST_DIRECTORY}
        self._excess = sum(entry.file_size for entry in entries) - INFLATION * length
        self.slack = SLACK
        if len(self.names) < len(entries):
            raise damaged("it lists a member more than once")

    def manifest(self, name: str, most: int) -> Any:
        """The manifest of a file of the format `name`, up to version `most`.

        The version is checked before the checksums, whose form a newer version may have changed.
        """
        if MANIFEST not in self.names:
            raise Foreign
        text = self.member(MANIFEST)
        try:
            manifest = json.loads(text)
        except ValueError:
            raise Foreign from None
        if not isinstance(manifest, dict) or manifest.get("format") != name:
            raise Foreign
        version = manifest["format_version"]
        if type(version) is not int or version < 1:
            raise damaged(f"it claims the format version {version!r:.20}")
        if version > most:
            by = manifest.get("saved_by")
            raise newer(f"it has format version {version}, from bayeshap {by!s:.20}")
        lines = self.member(SUMS).decode().splitlines()
        self._sums = {member: digest for digest, member in map(str.split, lines)}
        if len(self._sums) < len(lines):
            raise damaged("its checksums list a member more than once")
        self._check(MANIFEST, text)
        return manifest

    def document(self, name: str) -> Any:
        members = takewhile(self._sums.__contains__, (f"{name}/{n}.npy" for n in count()))
        return parse(self.member(f"{name}.json"), [self.array(member) for member in members])

    def array(self, member: str) -> NDArray[Any]:
        data = self.member(member)
        file = io.BytesIO(data)
        npy.read_magic(file)
        shape, _, dtype = npy.read_array_header_1_0(file)
        size = len(data) - file.tell()
        if not dtype.itemsize or math.prod(shape) * dtype.itemsize != size:
            raise damaged(f"{member} claims the shape {shape}, and holds {size:,} bytes")
        return np.frombuffer(data, dtype, offset=file.tell())  # which refuses objects

    def member(self, name: str) -> bytes:
        entry = self._archive.getinfo(name)
        if self._excess > self.slack or entry.file_size > self._limits.get(name, math.inf):
            raise damaged("its members claim absurd sizes")
        if entry.compress_type not in (ZIP_STORED, ZIP_DEFLATED):  # the others inflate unbounded
            raise damaged(f"{name} is compressed by an unknown method")
        with self._archive.open(entry) as file:
            data = file.read(entry.file_size)
        if self._sums:
            self._check(name, data)
        return data

    def _check(self, name: str, data: bytes) -> None:
        if hashlib.sha256(data).hexdigest() != self._sums.get(name):
            raise damaged(f"{name} does not match its checksum")


def parse(text: bytes, pools: Sequence[NDArray[Any]]) -> Any:
    """The JSON, with a new array in place of each reference to a pool."""
    left = [pool.size for pool in pools]

    def resolve(node: dict[str, Any]) -> Any:
        if node.get("$") != "array":
            return node
        number, start, shape = node["pool"], node["start"], node["shape"]
        pool, size = pools[number], math.prod(shape)
        left[number] -= size
        if min(start, left[number], *shape) < 0 or max(shape, default=0) >= 2**31 > size:
            raise damaged("its arrays claim more entries than it holds")
        return pool[start : start + size].reshape(shape).astype(pool.dtype.newbyteorder("="))

    return json.loads(text, object_hook=resolve)


class _File(io.BufferedReader):
    """`ZipFile` reads a zip's whole directory at once, and builds an object for each entry."""

    most: float = MOST_DIRECTORY

    def read(self, size: int | None = -1, /) -> bytes:
        if size is not None and size > self.most:
            raise damaged("it claims an absurd number of members")
        return super().read(size)


@contextmanager
def reading(path: str | os.PathLike[str], foreign: str) -> Iterator[Reader]:
    """Whatever goes wrong within becomes a ValueError that names the file.

    `foreign` completes "The file ..." for another kind of file.
    """
    name = os.fspath(path)
    with _File(io.FileIO(Path(name).expanduser())) as file:
        try:
            start = file.read(16)
            if start.startswith(b"SQLite format 3"):
                raise Foreign(". To resume from a checkpoint, repeat the call that wrote it")
            if not is_zipfile(file):
                cut = b"PK\x03\x04".startswith(start[:4])
                raise damaged("its end is missing") if cut else Foreign
            with ZipFile(file) as archive:
                file.most = math.inf
                yield Reader(archive, os.fstat(file.fileno()).st_size)
        except Refusal as refusal:
            why = foreign * isinstance(refusal, Foreign) + str(refusal)
            raise ValueError(f"The file {name!r} {why}.") from None
        except (ImportError, MemoryError):
            raise
        except Exception as error:  # damage takes many forms, in zipfile, json and numpy
            cause = damaged(f"{type(error).__name__}: {error!s:.200}")
            raise ValueError(f"The file {name!r} {cause}.") from error
