"""Between records and trees: JSON with arrays among its leaves. The schema says what is stored.

A section of a saved result is a numbered list of such trees, in documents of bounded size.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import MISSING, dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from bayeshap._core.query import UserFunction
from bayeshap._core.run import Run
from bayeshap._core.spill import Spill
from bayeshap._io.archive import Reader, Writer, damaged, newer
from bayeshap._io.tables.base import Unstorable
from bayeshap._io.tables.cells import restore_cell, store_cell
from bayeshap._io.tables.trees import from_plain, to_plain
from bayeshap._tables.base import Table
from bayeshap._tables.compact import compacted

# A document ends at whichever comes first, which bounds the memory of writer and reader.
MOST_BYTES, MOST_ITEMS = 2**24, 512
ANSWER, EVALUATIONS, CACHE = "runs", "evaluations", "cache"  # the sections of a saved result


@dataclass(frozen=True)
class Part:
    """A dataclass, and where in a file each of its fields goes.

    Fields are listed by their names in files, as `stored=attribute` where the class's differ.
    A field that a file lacks gets its default, so a new field's default is the old behaviour.
    """

    tag: str
    kind: Any  # the class; or, for a tag that is no longer written, what builds today's record
    fields: str = ""  # these stay with the record
    evaluations: str = ""  # `evidence=False` leaves these out; without a default they are None
    cache: str = ""  # likewise, and they get their defaults whenever they can't be read
    version: int = 0  # of a record in the cache, which is dropped if it has any other
    row: bool = False  # whether it is one row's answer, and so is written and read singly

    @cached_property
    def sections(self) -> dict[str | None, dict[str, str]]:
        """Section (None for the record's own) -> name in files -> attribute."""
        listed = {None: self.fields, EVALUATIONS: self.evaluations, CACHE: self.cache}
        return {
            section: {name.split("=")[0]: name.split("=")[-1] for name in names.split()}
            for section, names in listed.items()
        }

    @cached_property
    def attributes(self) -> dict[str, str]:
        return {stored: own for names in self.sections.values() for stored, own in names.items()}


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


class Encoder:
    """Without `sections`, every field stays in the one tree."""

    def __init__(
        self,
        parts: Iterable[Part],
        sections: Mapping[str, SectionWriter] | None = None,
        evidence: bool = True,
    ) -> None:
        self._parts = {part.kind: part for part in parts}
        self._sections, self._evidence = sections, evidence
        self._bytes = 0  # in arrays that are in no section yet

    def __call__(self, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            self._bytes += value.nbytes
            return self._objects(value) if value.dtype.hasobject else value
        if isinstance(value, np.bool_ | np.number | np.str_):
            value = value.item()
        if value is None or isinstance(value, str | int):
            return value
        if isinstance(value, float):
            return value if math.isfinite(value) else {"$": "float", "text": repr(value)}
        if isinstance(value, tuple):
            return [self(item) for item in value]
        if value.__class__ in self._parts:
            return self._record(value)
        if isinstance(value, list):
            return {"$": "list", "items": [self(item) for item in value]}
        if isinstance(value, Mapping):
            if all(isinstance(key, str) and key != "$" for key in value):
                return {key: self(item) for key, item in value.items()}
            return {"$": "map", "items": self(tuple(value.items()))}
        if isinstance(value, Table):
            return {"$": "table", "tree": self(to_plain(compacted(value)))}
        if isinstance(value, UserFunction):
            return {"$": "function", "option": value.option}
        raise TypeError(
            f"This result holds a {type(value).__qualname__}, which the file format has no place "
            f"for. Use bayeshap's own rules and engines, or pickle the result."
        )

    def _record(self, record: Any) -> dict[str, Any]:
        part, start = self._parts[record.__class__], self._bytes
        node: dict[str, Any] = {
            "$": part.tag,
            **({"@version": part.version} if part.version else {}),
        }
        for section, names in part.sections.items():
            if not names or (section and not self._evidence):
                continue
            before = self._bytes
            tree = {stored: self(getattr(record, own)) for stored, own in names.items()}
            if section is None or self._sections is None:
                node |= tree
            elif any(item is not None for item in tree.values()):
                node[f"@{section}"] = self._moved(tree, section, before)
        if part.row and self._sections is not None:
            return {"$": "row", "item": self._moved(node, ANSWER, start)}
        return node

    def _moved(self, tree: Any, section: str, bytes_before: int) -> int:
        assert self._sections is not None
        size, self._bytes = self._bytes - bytes_before, bytes_before
        return self._sections[section].add(tree, size)

    def _objects(self, array: Any) -> dict[str, Any]:
        try:
            cells = tuple(store_cell(cell) for cell in array.flat)
        except Unstorable as error:
            raise TypeError(
                f"This result holds {error}, which can't be stored without pickle. Use strings "
                f"or numbers as labels."
            ) from None
        return {"$": "objects", "cells": self(cells), "shape": array.shape}


class Decoder:
    """Builds only the classes of `parts`, and imports or runs nothing that a file names."""

    def __init__(
        self, parts: Iterable[Part], sections: Mapping[str, SectionReader] | None = None
    ) -> None:
        self._parts = {part.tag: part for part in parts}
        self._sections, self._spill = sections or {}, Spill()

    def __call__(self, node: Any) -> Any:
        if type(node) is list:
            return tuple(map(self, node))
        if type(node) is not dict:
            return node
        match tag := node.pop("$", None):
            case None:
                return {name: self(item) for name, item in node.items()}
            case "row":
                return self(self._sections[ANSWER].pop(node["item"]))
            case "float":
                return float(node["text"])
            case "list":
                return list(self(node["items"]))
            case "map":
                return dict(self(node["items"]))
            case "objects":
                cells = np.fromiter(map(restore_cell, self(node["cells"])), object)
                return cells.reshape(node["shape"])
            case "table":
                return from_plain(self(node["tree"]))
            case "function":
                return UserFunction(node["option"], None)
        if tag not in self._parts or node.pop("@version", 0) != self._parts[tag].version:
            raise newer(f"it holds a {tag!r:.50}")
        record = self._record(self._parts[tag], node)
        return record.spilled(self._spill) if isinstance(record, Run) else record

    def _record(self, part: Part, node: dict[str, Any]) -> Any:
        values: dict[str, Any] = {}
        if (number := node.pop(f"@{CACHE}", None)) is not None and CACHE in self._sections:
            tree = self._sections[CACHE].pop(number)
            with suppress(Exception):  # another release's cache, of any shape
                values = self._values(part, tree)
        if (number := node.pop(f"@{EVALUATIONS}", None)) is not None:
            node |= self._sections[EVALUATIONS].pop(number)
        elif part.evaluations:
            required = {
                f.name for f in fields(part.kind) if f.default is f.default_factory is MISSING
            }
            values |= dict.fromkeys(required.intersection(part.sections[EVALUATIONS].values()))
        return part.kind(**values | self._values(part, node))

    def _values(self, part: Part, tree: dict[str, Any]) -> dict[str, Any]:
        if unknown := tree.keys() - part.attributes.keys():
            raise newer(f"its {part.tag!r} has a field {min(unknown)!r:.50}")
        return {part.attributes[name]: self(item) for name, item in tree.items()}
