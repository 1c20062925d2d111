"""Replacing a file, so that its path holds either the old file or the whole new one."""

from __future__ import annotations

import hashlib
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Can't save to {os.fspath(path)!r}: its folder does not exist.")
    if target.is_dir():
        raise IsADirectoryError(f"Can't save to {os.fspath(path)!r}: it is a folder. Name a file.")
    # By a digest, because the target's own name may be as long as the file system allows.
    prefix = f".bayeshap-{hashlib.sha256(os.fsencode(target.name)).hexdigest()[:16]}"
    draft = target.with_name(f"{prefix}.{uuid.uuid4().hex[:8]}.part")
    before = _identity(target)
    try:
        with draft.open("xb") as file:
            with suppress(OSError):  # a private file stays private
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        _publish(draft, target, before)
    finally:
        draft.unlink(missing_ok=True)


def _publish(draft: Path, target: Path, before: tuple[int, int] | None) -> None:
    """Rename the draft, and remove those that killed saves have left.

    One of those may belong to a save that is still running. That save then counts as the earlier
    of the two, whose file was replaced by this one.
    """
    others = set(target.parent.glob(f"{draft.name.rsplit('.', 2)[0]}.*.part")) - {draft}
    try:
        os.replace(draft, target)
    except FileNotFoundError:
        if _identity(target) in (before, None):
            raise
        return
    for other in others:
        with suppress(OSError):
            other.unlink()


def _identity(path: Path) -> tuple[int, int] | None:
    with suppress(FileNotFoundError):
        status = path.stat()
        return status.st_ino, status.st_mtime_ns
    return None
