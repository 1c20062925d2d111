"""One entry of the schema: how a class is stored."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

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
