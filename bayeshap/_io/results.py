"""Writing a result, and reading one of any format."""

from __future__ import annotations

import os
from dataclasses import replace

from bayeshap._io import format1, format2, schema
from bayeshap._io.archive import damaged, reading, writing
from bayeshap._io.codec import (
    ANSWER,
    CACHE,
    EVALUATIONS,
    Decoder,
    Encoder,
    SectionReader,
    SectionWriter,
)
from bayeshap._io.stripped import for_sharing, reported
from bayeshap._run.record import Record
from bayeshap._version import __version__


def write(
    path: str | os.PathLike[str], record: Record, *, one_row: bool, evidence: bool = True
) -> None:
    record = for_sharing(record if evidence else reported(record))
    if record.refits is not None:  # they share the record's problem, which is written once
        record = replace(record, refits=replace(record.refits, problem=None, described=None))  # type: ignore[arg-type]
    with writing(path) as writer:
        # Evaluations are most of a file, and deflating them would take most of the time.
        sections = {
            name: SectionWriter(writer, name, deflate=name == ANSWER)
            for name in (ANSWER, EVALUATIONS, CACHE)
        }
        encode = Encoder(schema.parts(), sections, evidence)
        writer.document("data", encode(record), deflate=not evidence)
        writer.manifest(
            {
                "format": schema.FORMAT,
                "format_version": schema.VERSION,
                "saved_by": __version__,
                "library_version": record.version,
                "settings": encode(record.settings),
                "earlier": encode(record.earlier),
                "outputs": encode(record.outputs),
                "one_row": one_row,
                **{name: section.flush() for name, section in sections.items()},
            }
        )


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
            record = replace(record, refits=replace(record.refits, **shared))
        _require_consistent(record)
        return record, bool(manifest["one_row"])


def _require_consistent(record: Record) -> None:
    """Arrays are later allocated by these counts."""
    (rows, features, _), description = record.answers.shape, record.description
    if rows != len(description):
        raise damaged("some rows are missing")
    if {features, *(run.n_features for run in record.runs)} != {len(description.feature_names)}:
        raise damaged("its answers claim other features than it names")
