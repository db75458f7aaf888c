"""Fetches listings from the server in pages, and prints them without blocking trqauthd."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Iterator
from datetime import tzinfo
from functools import lru_cache
from math import inf
from time import monotonic
from typing import Protocol

from msgspec.structs import replace

from torsion.commands.framework.call import Expected
from torsion.protocol.client.replies import JobListing, NodePage
from torsion.protocol.client.requests import Body, ListJobs, ListNodes

_SLICE_SECONDS = 0.001
_PASSES_BETWEEN_SLICES = 6  # of the event loop; as many as one step of a qsub takes
_RECENT_SECONDS = 0.1


class Asker(Protocol):
    async def ask(self, body: Body, expected: type[Expected]) -> Expected: ...


class ServerCall(Asker, Protocol):
    """The part of a Call that an ordinary program can offer too."""

    @property
    def zone(self) -> tzinfo: ...
    async def out(self, text: str) -> None: ...
    async def err(self, text: str) -> None: ...


async def job_pages(call: Asker, query: ListJobs) -> AsyncIterator[JobListing]:
    """Yields the pages. The server makes the next while the caller lays this one out."""
    page = await call.ask(query, JobListing)
    while page.cursor is not None:
        coming = asyncio.ensure_future(call.ask(replace(query, cursor=page.cursor), JobListing))
        try:
            yield page
            page = await coming
        finally:
            coming.cancel()
    yield page


async def node_pages(call: Asker, names: Iterable[str] = ()) -> AsyncIterator[NodePage]:
    query = ListNodes(tuple(names))
    while True:
        page = await call.ask(query, NodePage)
        yield page
        if page.cursor is None:
            return
        query = replace(query, cursor=page.cursor)


async def stream(call: ServerCall, pieces: Iterable[str]) -> None:
    """Lays out and prints text in short time slices, since other users share this event loop.

    Short text is printed at once. Long listings queue for their further slices, so that however
    many there are, another command waits for one slice at most before each of its steps.
    """
    pieces, turns = iter(pieces), _turns(asyncio.get_running_loop())
    text, more = _one_slice(pieces)
    while more:
        await call.out(text)
        text, more = await turns.next_slice(pieces)
    if text:
        await call.out(text)


def _one_slice(pieces: Iterator[str]) -> tuple[str, bool]:
    """Returns the text that one time slice makes, and whether there may be more."""
    ready, slice_ends = [], monotonic() + _SLICE_SECONDS
    for piece in pieces:
        ready.append(piece)
        if monotonic() > slice_ends:
            return "".join(ready), True
    return "".join(ready), False


class _Turns:
    """The long listings of one event loop, which make their slices one at a time."""

    def __init__(self) -> None:
        self.changed_at = -inf
        self._lock = asyncio.Lock()
        self._listings = 0

    async def next_slice(self, pieces: Iterator[str]) -> tuple[str, bool]:
        self._listings += 1
        try:
            async with self._lock:
                if self._listings > 1 and monotonic() - self.changed_at < _RECENT_SECONDS:
                    await asyncio.sleep(_SLICE_SECONDS)
                for _ in range(_PASSES_BETWEEN_SLICES):
                    await asyncio.sleep(0)
                return _one_slice(pieces)
        finally:
            self._listings -= 1


@lru_cache(maxsize=1)
def _turns(loop: asyncio.AbstractEventLoop) -> _Turns:
    return _Turns()


def give_way_to_changes() -> None:
    """For a moment, concurrent listings share half a core, and so ask the server for less."""
    _turns(asyncio.get_running_loop()).changed_at = monotonic()
