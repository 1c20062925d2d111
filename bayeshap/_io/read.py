"""Reading a result of any format."""

from __future__ import annotations

import os
from dataclasses import replace

from bayeshap._io import format1, format2, schema
from bayeshap._io.archive import damaged, reading
from bayeshap._io.codec import Decoder
from bayeshap._io.part import ANSWER, CACHE, EVALUATIONS
from bayeshap._io.sections import SectionReader
from bayeshap._run.record import Record

_FOREIGN = (
    "is not a result saved by bayeshap. Pass a file that Explanation.save wrote; FastSHAP and "
    "Study load their own"
)


def read(path: str | os.PathLike[str]) -> tuple[Record, bool]:
    """The record, and whether the result was one row of it."""
    with reading(path, _FOREIGN) as reader:
        manifest = reader.manifest(schema.FORMAT, schema.VERSION)
        if manifest["format_version"] == 1:
            record = format1.result(reader, manifest, Decoder(schema.parts()))
        else:
            names = (ANSWER, EVALUATIONS, CACHE)
            sections = {name: SectionReader(reader, manifest[name]) for name in names}
            if not manifest[CACHE] or any(f"{n}.json" not in reader.names for n in manifest[CACHE]):
                del sections[CACHE]
            record = Decoder(schema.parts(), sections)(reader.document("data"))
            if manifest["format_version"] == 2:
                record = format2.upgraded(record)
        if record.refits is not None:
            shared = {"problem": record.problem, "described": record.described}
            record = replace(record, refits=replace(record.refits, **shared))  # type: ignore[arg-type]
        _require_consistent(record)
        return record, bool(manifest["one_row"])


def _require_consistent(record: Record) -> None:
    """Arrays are later allocated by these counts."""
    (rows, features, _), description = record.answers.shape, record.description
    if rows != len(description):
        raise damaged("some rows are missing")
    if {features, *(run.n_features for run in record.runs)} != {len(description.feature_names)}:
        raise damaged("its answers claim other features than it names")
