"""A trained explainer as a file, in the container and the encoding of saved results."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import Any

from bayeshap._api.fastshap.conformal import Errors
from bayeshap._api.fastshap.features import Features, Support
from bayeshap._api.fastshap.trained import Reader, Trained
from bayeshap._io import archive, format1, schema
from bayeshap._io.codec import Decoder, Encoder, Part
from bayeshap._tables.compact import background_alone
from bayeshap._version import __version__

FORMAT = "bayeshap.FastSHAP"
VERSION = 2  # rises with any change to what the network computes
PARTS = (
    Part(
        "fastshap",
        Trained,
        "problem outputs shared reader weights support errors seed spent error random",
    ),
    Part("fastshap.reader", Reader, "features base unit"),
    Part(
        "fastshap.features", Features, "numeric centre unit gappy coded codes ramped starts lengths"
    ),
    Part("fastshap.support", Support, "features mean directions gains low high usual far"),
    Part("fastshap.errors", Errors, "floors intercepts slopes dof"),
)
_FOREIGN = "is not one that FastSHAP.save wrote. A saved result is read by bayeshap.load"


def write(path: str | os.PathLike[str], trained: Trained) -> None:
    with archive.writing(path) as writer:
        writer.document("data", Encoder((*schema.parts(), *PARTS))(trained))
        writer.manifest({"format": FORMAT, "format_version": VERSION, "saved_by": __version__})


def read(path: str | os.PathLike[str]) -> Trained:
    with archive.reading(path, _FOREIGN) as reader:
        tree: Any
        if "header.npy" in reader.names:
            tree = format1.fastshap(reader)
        else:
            reader.manifest(FORMAT, VERSION)
            tree = reader.document("data")
        trained: Trained = Decoder((*schema.parts(), *PARTS))(tree)
        # A file of version 1 holds training rows, which must not pass into the next one.
        problem = replace(trained.problem, table=background_alone(trained.problem.table))
        return replace(trained, problem=problem)
