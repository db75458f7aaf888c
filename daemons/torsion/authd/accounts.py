"""Looks up accounts in threads, so that a slow directory service delays only those who need it."""

import asyncio
import ctypes
import grp
import os
import pwd
from concurrent.futures import ThreadPoolExecutor

from torsion.commands.framework.call import NoAnswer
from torsion.model.job.spec import Identity

_CACHE_SECONDS = 5.0
_LOOKUP_SECONDS = 30.0
_THREADS = ThreadPoolExecutor(16, "accounts")
_libc = ctypes.CDLL(None)


class Accounts:
    def __init__(self) -> None:
        self._lookups: dict[int | str, asyncio.Future[Identity | None]] = {}

    async def find(self, user: int | str) -> Identity | None:
        loop = asyncio.get_running_loop()
        if user not in self._lookups:
            self._lookups[user] = loop.run_in_executor(_THREADS, _look_up, user)
            self._lookups[user].add_done_callback(lambda lookup: self._expire(user, lookup))
        lookup = self._lookups[user]
        if not lookup.done():
            await asyncio.wait([lookup], timeout=_LOOKUP_SECONDS)
        if not lookup.done():
            raise NoAnswer(f"this host's account database does not answer for {user}")
        return lookup.result()

    def _expire(self, user: int | str, lookup: asyncio.Future[Identity | None]) -> None:
        if lookup.exception() or not lookup.result():
            del self._lookups[user]
        else:
            asyncio.get_running_loop().call_later(_CACHE_SECONDS, self._lookups.pop, user)


def _look_up(user: int | str) -> Identity | None:
    try:
        account = pwd.getpwuid(user) if isinstance(user, int) else pwd.getpwnam(user)
    except (KeyError, ValueError):
        return None
    groups = tuple(map(_group_name, _group_ids(account.pw_name, account.pw_gid)))
    return Identity(account.pw_name, account.pw_uid, _group_name(account.pw_gid), groups)


def _group_ids(user: str, gid: int) -> list[int]:
    """os.getgrouplist keeps every other thread from running while it waits for the directory."""
    room = ctypes.c_int(256)
    while True:
        ids = (ctypes.c_uint * room.value)()
        # If there are more groups, it fails and sets `room` to their number.
        if _libc.getgrouplist(os.fsencode(user), ctypes.c_uint(gid), ids, ctypes.byref(room)) >= 0:
            return ids[: room.value]


def _group_name(gid: int) -> str:
    try:
        return grp.getgrgid(gid).gr_name
    except KeyError:
        return str(gid)
