"""Looks up the ids of groups, which Slurm shows and the server does not store."""

import asyncio
import grp
from contextlib import suppress

_IDS: dict[str, int] = {}


async def group_id(name: str) -> int | None:
    """A directory may be slow to answer, so this asks it in a thread, and once."""
    if name not in _IDS:
        with suppress(KeyError):
            _IDS[name] = (await asyncio.to_thread(grp.getgrnam, name)).gr_gid
    return _IDS.get(name)
