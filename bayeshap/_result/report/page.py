"""From a template to a file. Users' text reaches the page only through Jinja's autoescaping."""

from __future__ import annotations

import base64
import hashlib
import os
from datetime import UTC, datetime
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from bayeshap._io.atomic import replacing
from bayeshap._plots.words import counted
from bayeshap._version import __version__


def write_page(path: str | os.PathLike[str], template: str, **context: Any) -> None:
    style, script = (
        (files(__package__) / "templates" / name).read_text("utf-8")
        for name in ("report.css", "report.js")
    )
    page = (
        _environment()
        .get_template(template)
        .render(
            style=style,
            script=script,
            script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            written=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
            version=__version__,
            **context,
        )
    )
    with replacing(path) as file:
        file.write(page.encode("utf-8", "replace"))


def data_uri(content: str, media_type: str) -> str:
    encoded = base64.b64encode(content.encode("utf-8", "replace")).decode()
    return f"data:{media_type};base64,{encoded}"


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["counted"] = counted
    environment.filters["chance"] = _chance
    return environment


def _chance(share: float) -> str:
    """As a percentage that is never rounded to a certainty."""
    return ">99%" if 0.99 < share < 1 else "<1%" if 0 < share < 0.01 else f"{share:.0%}"
