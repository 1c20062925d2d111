"""Writing a result."""

from __future__ import annotations

import os
from dataclasses import replace

from bayeshap._io import schema
from bayeshap._io.archive import writing
from bayeshap._io.codec import Encoder
from bayeshap._io.part import ANSWER, CACHE, EVALUATIONS
from bayeshap._io.sections import SectionWriter
from bayeshap._io.stripped import for_sharing, reported
from bayeshap._run.record import Record
from bayeshap._version import __version__


def write(
    path: str | os.PathLike[str], record: Record, *, one_row: bool, evidence: bool = True
) -> None:
    record = for_sharing(record if evidence else reported(record))
    if record.refits is not None:  # whose problem or description is the record's own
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
