"""What the codecs of cells and columns share."""

from __future__ import annotations

import datetime as dt
from typing import Any
from zoneinfo import ZoneInfo

Tree = dict[str, Any]


class Unstorable(Exception):
    """Its message says what could not be stored."""


def store_zone(zone: dt.tzinfo) -> str | float:
    """An IANA name, or seconds east of UTC."""
    name = getattr(zone, "key", None) or getattr(zone, "zone", None)  # zoneinfo; pytz
    path = str(getattr(zone, "_filename", ""))  # dateutil
    if name or "zoneinfo/" in path:
        return str(name or path.rpartition("zoneinfo/")[2])
    offset = zone.utcoffset(None)
    if offset is None:
        raise Unstorable(f"times in the unnamed zone {zone!r}")
    return offset.total_seconds()


def restore_zone(zone: str | float) -> dt.tzinfo:
    return ZoneInfo(zone) if isinstance(zone, str) else dt.timezone(dt.timedelta(seconds=zone))
