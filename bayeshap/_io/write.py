"""Writing a result, so that the path holds either the old file or the whole new one."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile, ZipInfo

import numpy as np
from numpy.lib import format as npy

from bayeshap._io.codec import Encoder
from bayeshap._io.tags import FORMAT, VERSION
from bayeshap._run.record import Record
from bayeshap._version import __version__

# A part of the runs ends at whichever comes first, which bounds the memory of writer and reader.
PART_BYTES, PART_RUNS = 2**24, 512


def write(path: str | os.PathLike[str], record: Record, *, one_row: bool) -> None:
    with _replacing(path) as file, ZipFile(file, "w") as archive:
        writer = _Writer(archive)
        encode = Encoder()
        data = {"problem": record.problem, "shared": record.shared}
        writer.part("data", encode(data), encode)
        parts: list[str] = []
        encode, trees = Encoder(), []
        for left, run in enumerate(record.answers, 1 - len(record.answers)):
            trees.append(encode(run))
            if not left or encode.n_bytes >= PART_BYTES or len(trees) == PART_RUNS:
                parts.append(f"runs/{len(parts)}")
                writer.part(parts[-1], {"runs": trees}, encode)
                encode, trees = Encoder(), []
        manifest = {
            "format": FORMAT,
            "format_version": VERSION,
            "saved_by": __version__,
            "library_version": record.version,
            "settings": record.settings,
            "earlier": record.earlier,
            "outputs": record.outputs,
            "one_row": one_row,
            "runs": tuple(parts),
        }
        writer.part("manifest", encode(manifest), encode, indent=2)
        writer.checksums()


class _Writer:
    def __init__(self, archive: ZipFile) -> None:
        self._archive = archive
        self._sums: dict[str, str] = {}

    def part(self, name: str, tree: Any, encoder: Encoder, indent: int | None = None) -> None:
        separators = None if indent else (",", ":")
        text = json.dumps(tree, indent=indent, separators=separators, allow_nan=False).encode()
        self._text(f"{name}.json", text)
        self._sums[f"{name}.json"] = hashlib.sha256(text).hexdigest()
        for number, arrays in enumerate(encoder.pools):
            flat = np.concatenate(arrays, axis=None) if len(arrays) > 1 else arrays[0].ravel()
            member = f"{name}/{number}.npy"
            with self._archive.open(_entry(member, ZIP_STORED), "w", force_zip64=True) as file:
                summed = _Summed(file)
                npy.write_array_header_1_0(summed, npy.header_data_from_array_1_0(flat))
                summed.write(flat.view(np.uint8).data)
            self._sums[member] = summed.hasher.hexdigest()

    def checksums(self) -> None:
        lines = "".join(f"{digest}  {name}\n" for name, digest in self._sums.items())
        self._text("SHA256SUMS", lines.encode())

    def _text(self, member: str, text: bytes) -> None:
        self._archive.writestr(_entry(member, ZIP_DEFLATED), text, compresslevel=1)


def _entry(member: str, compression: int) -> ZipInfo:
    """Without a date, so that one result always gives the same bytes."""
    entry = ZipInfo(member)
    entry.compress_type, entry.external_attr = compression, 0o644 << 16
    return entry


class _Summed:
    def __init__(self, file: IO[bytes]) -> None:
        self._file, self.hasher = file, hashlib.sha256()

    def write(self, data: Any) -> None:
        self.hasher.update(data)
        self._file.write(data)


@contextmanager
def _replacing(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Can't save to {os.fspath(path)!r}: its folder does not exist.")
    if target.is_dir():
        raise IsADirectoryError(f"Can't save to {os.fspath(path)!r}: it is a folder. Name a file.")
    draft = target.with_name(f".{target.name[:100]}.{uuid.uuid4().hex[:8]}.part")
    try:
        with draft.open("xb") as file:
            with suppress(OSError):  # a private file stays private
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)
