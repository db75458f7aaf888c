"""Turns a caller's TZ into a time zone, without changing the process's own zone."""

import io
import struct
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfo

_HOST_ZONE = "/etc/localtime"
# zoneinfo reads a POSIX rule only at the end of a zone file, so this is an empty file to append to.
_BLANK_ZONE = 2 * (b"TZif2" + bytes(15) + struct.pack(">6l", 0, 0, 0, 0, 1, 1) + bytes(7))
_LONGEST = 256


def zone_of(tz: bytes | None) -> tzinfo:
    """Returns the zone, or UTC for a value that it cannot read, as the C library does."""
    name = _HOST_ZONE if tz is None else tz[:_LONGEST].decode("ascii", "replace").removeprefix(":")
    if name == _HOST_ZONE:
        with suppress(OSError, ValueError), open(name, "rb") as file:
            return ZoneInfo.from_file(file)
    with suppress(OSError, ValueError, KeyError):
        return ZoneInfo(name.rpartition("/zoneinfo/")[2])
    with suppress(ValueError):
        zone = ZoneInfo.from_file(io.BytesIO(_BLANK_ZONE + f"\n{name}\n".encode()))
        # An offset of a day or more raises only once it is used.
        if name and all(datetime(2000, month, 1, tzinfo=zone).isoformat() for month in (1, 7)):
            return zone
    return UTC
