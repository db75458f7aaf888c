"""Tells the accounts of daemons from those of people, as this host's `useradd` does."""

import re
from contextlib import suppress
from pathlib import Path

_USUAL_FIRST_UID = 1000
_NOBODY = 65534


def is_system_account(uid: int) -> bool:
    return uid < _first_uid() or uid == _NOBODY


def _first_uid() -> int:
    with suppress(OSError):
        defaults = Path("/etc/login.defs").read_bytes()
        if found := re.search(rb"(?m)^\s*UID_MIN\s+([1-9][0-9]*)", defaults):
            return int(found[1])
    return _USUAL_FIRST_UID
