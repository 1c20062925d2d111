"""A section of a saved result: a numbered list of trees, in documents of bounded size."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from bayeshap._io.archive import Reader, Writer, damaged

# A document ends at whichever comes first, which bounds the memory of writer and reader.
MOST_BYTES, MOST_ITEMS = 2**24, 512


class SectionWriter:
    def __init__(self, writer: Writer, name: str, deflate: bool) -> None:
        self._writer, self._name, self._deflate = writer, name, deflate
        self._documents: list[str] = []
        self._trees: list[Any] = []
        self._bytes = self._count = 0

    def add(self, tree: Any, n_bytes: int) -> int:
        """The item's number."""
        self._trees.append(tree)
        self._bytes, self._count = self._bytes + n_bytes, self._count + 1
        if self._bytes >= MOST_BYTES or len(self._trees) == MOST_ITEMS:
            self.flush()
        return self._count - 1

    def flush(self) -> list[str]:
        """The names of all the documents so far."""
        if self._trees:
            self._documents.append(f"{self._name}/{len(self._documents)}")
            self._writer.document(self._documents[-1], self._trees, self._deflate)
            self._trees, self._bytes = [], 0
        return self._documents


class SectionReader:
    """Gives each item once, so that no file can multiply its contents by references."""

    def __init__(self, reader: Reader, documents: Sequence[str]) -> None:
        self._reader, self._documents = reader, iter(listed_once(reader, documents))
        self._trees: dict[int, Any] = {}
        self._count = 0

    def pop(self, number: int) -> Any:
        while number >= self._count:
            trees = self._reader.document(next(self._documents, "a further document"))
            self._trees.update(enumerate(trees, self._count))
            self._count += len(trees)
        return self._trees.pop(number)


def listed_once(reader: Reader, documents: Sequence[str]) -> Sequence[str]:
    if len(documents) > len(reader.names) or len(set(documents)) < len(documents):
        raise damaged("its manifest lists a part more than once")
    return documents
