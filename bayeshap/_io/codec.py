"""Between records and JSON trees. Arrays are gathered apart, into a few flat pools."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import fields
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayeshap._core.query import UserFunction
from bayeshap._io.tags import HOMES, STORED_AS, UPGRADES, VERSION, class_of, tag_of
from bayeshap._tables.base import Table
from bayeshap._tables.plain import from_plain, to_plain
from bayeshap._tables.plain_cells import Unstorable, restore_cell, store_cell

OWN_POOL = 2**20  # bytes from which an array has a pool to itself, and so is never copied


class Encoder:
    def __init__(self) -> None:
        self.pools: list[list[NDArray[Any]]] = []
        self.n_bytes = 0
        self._shared: dict[np.dtype[Any], list[int]] = {}  # a pool's number and its length

    def __call__(self, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return self._objects(value) if value.dtype.hasobject else self._array(value)
        if isinstance(value, np.bool_ | np.number | np.str_):
            value = value.item()
        if value is None or isinstance(value, str | int):
            return value
        if isinstance(value, float):
            return value if math.isfinite(value) else {"$": "float", "text": repr(value)}
        if isinstance(value, tuple):
            return [self(item) for item in value]
        kind: type = type(value)
        if (layout := _layout(kind)) is not None:
            tag, names = layout
            stored = STORED_AS.get(tag, {})
            return {"$": tag, **{stored.get(n, n): self(getattr(value, n)) for n in names}}
        if isinstance(value, list):
            return {"$": "list", "items": [self(item) for item in value]}
        if isinstance(value, Mapping):
            if all(isinstance(key, str) and key != "$" for key in value):
                return {key: self(item) for key, item in value.items()}
            return {"$": "map", "items": self(tuple(value.items()))}
        if isinstance(value, Table):
            return {"$": "table", "tree": self(to_plain(value))}
        if isinstance(value, UserFunction):
            return {"$": "function", "option": value.option}
        raise TypeError(
            f"This result holds a {kind.__qualname__}, which the file format has no place "
            f"for. Use bayeshap's own rules and engines, or pickle the result."
        )

    def _array(self, array: NDArray[Any]) -> dict[str, Any]:
        self.n_bytes += array.nbytes
        place = self._shared.get(array.dtype) if array.nbytes < OWN_POOL else None
        if place is None:
            place = [len(self.pools), 0]
            self.pools.append([])
            if array.nbytes < OWN_POOL:
                self._shared[array.dtype] = place
        pool, start = place
        self.pools[pool].append(array)
        place[1] += array.size
        return {"$": "array", "pool": pool, "start": start, "shape": array.shape}

    def _objects(self, array: NDArray[Any]) -> dict[str, Any]:
        try:
            cells = tuple(store_cell(cell) for cell in array.flat)
        except Unstorable as error:
            raise TypeError(
                f"This result holds {error}, which can't be stored without pickle. Use strings "
                f"or numbers as labels."
            ) from None
        return {"$": "objects", "cells": self(cells), "shape": array.shape}


@cache
def _layout(kind: type) -> tuple[str, tuple[str, ...]] | None:
    tag = tag_of(kind)
    return None if tag is None else (tag, tuple(field.name for field in fields(kind)))


class UnknownTag(Exception):
    pass


class Decoder:
    """An `object_hook` for `json.loads`, which hands it each object after those inside."""

    def __init__(self, pools: Sequence[NDArray[Any]], version: int) -> None:
        self._pools = pools
        self._upgrades = [UPGRADES.get(old, {}) for old in range(version, VERSION)]

    def __call__(self, node: dict[str, Any]) -> Any:
        tag = node.pop("$", None)
        if tag == "array":
            pool, start, shape = self._pools[node["pool"]], node["start"], node["shape"]
            array = pool[start : start + math.prod(shape)].reshape(shape)
            # A view would keep its whole pool in memory.
            return array if array.size == pool.size else array.copy()
        node = {name: _settled(item) for name, item in node.items()}
        if tag in HOMES:
            for upgrades in self._upgrades:
                node = upgrades[tag](node) if tag in upgrades else node
            own = {stored: name for name, stored in STORED_AS.get(tag, {}).items()}
            return class_of(tag)(**{own.get(name, name): item for name, item in node.items()})
        match tag:
            case None:
                return node
            case "float":
                return float(node["text"])
            case "list":
                return _List(node["items"])
            case "map":
                return dict(node["items"])
            case "objects":
                cells = np.fromiter(map(restore_cell, node["cells"]), object)
                return cells.reshape(node["shape"])
            case "table":
                return from_plain(node["tree"])
            case "function":
                return UserFunction(node["option"], None)
        raise UnknownTag(tag)


class _List(list[Any]):
    """A list that was stored as one, whereas a bare JSON array stands for a tuple."""


def _settled(item: Any) -> Any:
    if type(item) is list:
        return tuple(map(_settled, item))
    return list(item) if type(item) is _List else item
