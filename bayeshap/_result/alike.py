"""The check that several results explain the same things, so that they can be set side by side."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import combinations

from bayeshap._core.checks import listing
from bayeshap._run.record import Record

KINDS = {"image": "an image", "global": "the mean loss"}  # the others are "a game", "a text", ...


def require_alike(records: Mapping[str, Record], action: str, *, ordered: bool) -> None:
    """The keys name the results in errors. `ordered`: whether the features' order must agree."""
    (first, usual), *others = records.items()
    for name, record in others:
        ours, theirs = usual.description.feature_names, record.description.feature_names
        if set(ours) != set(theirs):
            only = listing([one for one in (*ours, *theirs) if (one in ours) != (one in theirs)], 8)
            raise ValueError(
                f"{first} and {name} have different features: {only} in only one of them. "
                f"Explain both on the same columns and groups."
            )
        if ordered and ours != theirs:
            raise ValueError(
                f"{first} and {name} have their features in different orders. Explain both with "
                f"the columns in one order."
            )
        if _quantity(usual) != _quantity(record):
            raise ValueError(
                f"{first} has {_quantity(usual)}, and {name} has {_quantity(record)}. To "
                f"{action} them, explain both with the same call, link= and removal=."
            )
    for (first, a), (second, b) in combinations(_by_outputs(records).items(), 2):
        scales = a.outputs.scale, b.outputs.scale
        if not a.description.link and "unknown" not in scales and scales.count("margin") == 1:
            raise ValueError(
                f"{first} explains a {scales[0]}, and {second} a {scales[1]}, which is on another "
                f"scale. To {action} them, explain the same method of both models."
            )
        if not _same_outputs(a, b, joining=ordered):
            raise ValueError(
                f"{first} explains {_outputs(a)}, and {second} explains {_outputs(b)}. To "
                f"{action} them, explain both with the same output= or target=."
            )


def _quantity(record: Record) -> str:
    description = record.description
    game = f" under {description.game}" * bool(description.game)
    link = f" with link={description.link!r}" if description.link else " with no link"
    kind = KINDS.get(description.kind, f"a {description.kind}")
    if description.generation is not None:
        kind = f"the answer {description.generation.part.strip()!r}"
    return f"the {description.title}s of {kind}{game}{link}"


def _by_outputs(records: Mapping[str, Record]) -> dict[str, Record]:
    """One of the records for each choice of outputs, so that thousands need no pairs."""
    kept = {}
    for name, record in records.items():
        outputs, about = record.outputs, record.description
        key = outputs.names, outputs.scale, about.output_names, not about.targets, about.generation
        kept[key] = name
    return {name: records[name] for name in kept.values()}


def _same_outputs(a: Record, b: Record, joining: bool) -> bool:
    """Rows that have targets keep them when they are joined, so those may differ."""
    ours, theirs = a.description, b.description
    if a.answers.shape[2] != b.answers.shape[2]:
        return False
    if ours.generation and theirs.generation:
        return ours.generation.part == theirs.generation.part
    if (
        ours.targets
        and theirs.targets
        and (joining or ours.targets_differ or theirs.targets_differ)
    ):
        return joining or ours.targets_differ == theirs.targets_differ
    if ours.targets_differ or theirs.targets_differ:
        return False
    if ours.output_names is None or theirs.output_names is None:
        # A lone output has no name to go by, but a lone margin is that of the second class.
        firsts = (_columns(record) == [0] and len(record.outputs.names) == 2 for record in (a, b))
        return not ("margin" in (ours.link, a.outputs.scale, b.outputs.scale) and any(firsts))
    if _are_positions(a.outputs.names) != _are_positions(b.outputs.names):
        return _columns(a) == _columns(b)  # a function numbers the classes that an estimator names
    return ours.output_names == theirs.output_names


def _are_positions(names: tuple[str, ...]) -> bool:
    return names == tuple(map(str, range(len(names))))


def _columns(record: Record) -> list[int]:
    return [record.outputs.names.index(name) for name in record.description.output_names or ()]


def _outputs(record: Record) -> str:
    names = record.description.output_names
    if record.description.targets_differ:
        return "each row's own target"
    if record.description.generation is not None:
        return f"the output {record.description.generation.part[:40]!r}"
    if names is None:
        return "the model's one output"
    return f"the output{'s' * (len(names) > 1)} {listing(names, 8)}"
