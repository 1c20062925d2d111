"""The reader of format 1, which is frozen.

It turns that format's trees into format 2's, by their stored names alone, and imports no class.
Format 1's `memo` held hyperparameters in a layout of that release, and is dropped as any cache is.
"""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

import numpy as np

from bayeshap._io.archive import Foreign, Reader, parse
from bayeshap._io.codec import listed_once

Node = dict[str, Any]

# Format 1's tag -> format 2's, and the fields whose names differ. Other records are as they were.
_RENAMED: dict[str, tuple[str, dict[str, str]]] = {
    "run": ("run", {"opening": "initial", "route": "estimator", "witnesses": "fingerprint"}),
    "witnesses": ("fingerprint", {"units": "rows"}),
    "evidence.chains": ("evidence.permutations", {"units": "rows"}),
    "evidence.guided": ("evidence.gradients", {"units": "rows"}),
    "evidence.draws": ("evidence.draws", {"chains": "permutations"}),
}
_OF_RUNS_ALONE = ("initial", "evidence", "fingerprint", "pending", "checks", "owed", "renewed")


def result(reader: Reader, manifest: Node, decode: Callable[[Any], Any]) -> Any:
    # Decoded a document at a time, so that evaluations go to the disk spill as they are read.
    rows, amortized = [], False
    for name in listed_once(reader, manifest["runs"]):
        for run in reader.document(name)["runs"]:
            amortized = run["route"] == "amortized"
            rows.append(decode(_answer(run) if amortized else _run(run)))
    held = (
        {"runs": [], "found": {"$": "answers.listed", "rows": rows}}
        if amortized
        else {"runs": rows}
    )
    return decode(
        {
            "$": "result",
            **reader.document("data"),
            **{name: manifest[name] for name in ("settings", "outputs", "earlier")},
            "version": manifest["library_version"],
            **held,
        }
    )


def fastshap(reader: Reader) -> Node:
    """An .npz file, whose records had no tags."""
    reader.slack = 2**27  # its background was deflated, however far that went
    header = json.loads(reader.array("header.npy").tobytes())
    if header != {"format": "bayeshap.FastSHAP", "version": 1, "encoding": 1}:
        raise Foreign
    pools = [reader.array(f"arr_{number}.npy") for number in range(len(reader.names) - 2)]
    tree: Node = parse(reader.array("tree.npy").tobytes(), pools)
    for name in ("reader", "support", "errors"):
        tree[name]["$"] = f"fastshap.{name}"
    tree["reader"]["features"]["$"] = tree["support"]["features"]["$"] = "fastshap.features"
    return tree | {"$": "fastshap"}


def _run(run: Node) -> Any:
    memo = run["fit"].pop("memo") if run["fit"] else {}
    if run["evidence"] is not None:
        run["outlook"] = {"$": "outlook", **_outlook(run["route"], run["evidence"], memo)}
    return _renamed(run)


def _answer(run: Node) -> Node:
    """FastSHAP's answers were stored as runs."""
    run = _run(run) | {"$": "answer", "history": []}
    return {name: item for name, item in run.items() if name not in _OF_RUNS_ALONE}


def _renamed(node: Any) -> Any:
    if not isinstance(node, dict) or node.get("$") not in _RENAMED:
        return node
    tag, names = _RENAMED[node["$"]]
    return {names.get(name, name): _renamed(item) for name, item in node.items()} | {"$": tag}


def _outlook(estimator: str, evidence: Node, memo: Node) -> Node:
    """The forecast's inputs, as the release of format 1 worked them out."""
    if evidence["$"] != "evidence.pairs":
        seen = float(memo["seen"][0]) if "seen" in memo else 0.0
        return {"seen": seen, "aims": estimator in ("chains", "gradient")}
    n, d = evidence["coalitions"].shape
    sizes = [max(n, 1)]
    while sizes[-1] < 2**24 * sizes[0]:
        sizes.append(sizes[-1] + (max(6, sizes[-1] // 4) if sizes[-1] < 512 else sizes[-1] // 2))
    plain = {"seen": None, "sizes": sizes, "gains_dof": False}
    if "tunings" not in memo:
        return plain
    room = max(min(2048 + d, 3072) * (d <= 1500) / n, 1)
    if not memo["tuned_at"].any():  # a vote
        return plain | {"power": 2.6, "log_sd": 0.4, "room": room}
    distinct = len(np.unique([evidence["inside"][:, 0], evidence["outside"][:, 0]]))
    return plain | {"power": 0.85 if 2 * distinct < n else 1.1, "log_sd": 0.25, "room": room}
