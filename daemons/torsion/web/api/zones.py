"""The time zone in which a request's reasons are worded, so that they agree with a page's times."""

import re
from contextvars import ContextVar
from datetime import timedelta, timezone, tzinfo
from typing import Annotated
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from fastapi import Header, HTTPException

READER_ZONE: ContextVar[tzinfo | None] = ContextVar("zone", default=None)
_PATTERN = r"^([A-Za-z0-9_+/-]{1,64}) ([+-](?:[01][0-9]|2[0-3])):([0-5][0-9])$"
_ABOUT = "The zone for times within words, with its present offset: `Europe/Berlin +01:00`."


async def note_zone(
    x_torsion_zone: Annotated[str, Header(description=_ABOUT, include_in_schema=False)] = "",
) -> None:
    """It is async, so that the handler's thread inherits the variable."""
    READER_ZONE.set(_zone(x_torsion_zone) if x_torsion_zone else None)


def _zone(text: str) -> tzinfo:
    if not (given := re.fullmatch(_PATTERN, text)):
        raise HTTPException(422, "write X-Torsion-Zone as `Europe/Berlin +01:00`")
    name, hours, minutes = given.groups()
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):  # Browsers use names that heads may lack.
        return timezone(timedelta(hours=int(hours), minutes=int(hours[0] + minutes)))
