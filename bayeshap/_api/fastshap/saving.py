"""A trained explainer as an .npz file: a JSON tree in the results' encoding, and its arrays."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from bayeshap._api.fastshap.conformal import Errors
from bayeshap._api.fastshap.features import Features, Support
from bayeshap._api.fastshap.trained import Reader, Trained
from bayeshap._core.nested import field_values
from bayeshap._io import tags
from bayeshap._io.codec import Decoder, Encoder
from bayeshap._io.write import _replacing

FORMAT = "bayeshap.FastSHAP"
VERSION = 1  # rises with any change to these records' fields, or to what the network computes
PARTS: dict[str, type] = {
    "reader": Reader,
    "features": Features,
    "support": Support,
    "errors": Errors,
}


def write(path: str | os.PathLike[str], trained: Trained) -> None:
    encode = Encoder()
    tree = encode(_opened(trained))
    header = {"format": FORMAT, "version": VERSION, "encoding": tags.VERSION}
    with _replacing(path) as file:
        pools = [np.concatenate(arrays, axis=None) for arrays in encode.pools]
        np.savez_compressed(file, *pools, header=_as_array(header), tree=_as_array(tree))


def read(path: str | os.PathLike[str]) -> Trained:
    name = os.fspath(path)
    with Path(name).expanduser().open("rb") as file:
        try:
            with np.load(file, allow_pickle=False) as stored:
                header = json.loads(stored["header"].tobytes())
                if header["format"] != FORMAT:
                    raise KeyError(FORMAT)
                if header["version"] <= VERSION and header["encoding"] <= tags.VERSION:
                    pools = [stored[f"arr_{number}"] for number in range(len(stored) - 2)]
                    decode = Decoder(pools, header["encoding"])
                    return Trained(
                        **_closed(json.loads(stored["tree"].tobytes(), object_hook=decode))
                    )
        except (ImportError, MemoryError):
            raise
        except Exception as error:  # damage takes many forms, in zipfile, json and numpy
            raise ValueError(
                f"The file {name!r} is damaged, or FastSHAP.save did not write it. A saved "
                f"result is read by bayeshap.load."
            ) from error
    raise ValueError(f"The file {name!r} is from a newer bayeshap. Upgrade bayeshap to read it.")


def _as_array(tree: Any) -> Any:
    return np.frombuffer(json.dumps(tree, allow_nan=False).encode(), np.uint8)


def _opened(record: Any) -> dict[str, Any]:
    items = field_values(record).items()
    return {name: _opened(item) if name in PARTS else item for name, item in items}


def _closed(tree: dict[str, Any]) -> dict[str, Any]:
    items = tree.items()
    return {name: PARTS[name](**_closed(item)) if name in PARTS else item for name, item in items}
