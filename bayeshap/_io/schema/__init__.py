"""Format 3: the only classes that a file can make the reader build, and their stored fields.

Every module here lists some in `PARTS`. Tags and stored names are for ever, while classes and
attributes may move or be renamed. docs/reference/file-format.md says how to add a part.
"""

from __future__ import annotations

from functools import cache
from importlib import import_module
from pkgutil import iter_modules

from bayeshap._io.codec import Part

FORMAT = "bayeshap"
VERSION = 3


@cache
def parts() -> tuple[Part, ...]:
    modules = (import_module(module.name) for module in iter_modules(__path__, f"{__name__}."))
    return tuple(part for module in modules for part in module.PARTS)
