"""What these commands share: paging, the dialect, and making sure of the server that is meant."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Iterator
from datetime import tzinfo
from functools import lru_cache
from time import monotonic
from typing import Protocol

from msgspec.structs import replace

from torsion.commands.framework.call import Call, Expected, Failure
from torsion.model.cluster.hostnames import HostNames, short_name
from torsion.model.cluster.settings import Queue
from torsion.model.errors import Code, Refused, did_you_mean
from torsion.model.text import one_line
from torsion.protocol.client.replies import Description, JobListing, NodePage
from torsion.protocol.client.requests import Body, Describe, ListJobs, ListNodes

DIALECT_VARIABLE = b"TORSION_DIALECT"
_TURN_SECONDS = 0.001
_PASSES_BETWEEN_TURNS = 6  # of the event loop; as many as one step of a qsub takes


class Conversation(Protocol):
    """The part of a Call that an ordinary program can offer too."""

    @property
    def zone(self) -> tzinfo: ...
    async def out(self, text: str) -> None: ...
    async def err(self, text: str) -> None: ...
    async def ask(self, body: Body, expected: type[Expected]) -> Expected: ...


async def job_pages(call: Conversation, query: ListJobs) -> AsyncIterator[JobListing]:
    """The server makes the next page while the caller lays this one out."""
    page = await call.ask(query, JobListing)
    while page.cursor is not None:
        coming = asyncio.ensure_future(call.ask(replace(query, cursor=page.cursor), JobListing))
        try:
            yield page
            page = await coming
        finally:
            coming.cancel()
    yield page


async def node_pages(call: Conversation, names: Iterable[str] = ()) -> AsyncIterator[NodePage]:
    query = ListNodes(tuple(names))
    while True:
        page = await call.ask(query, NodePage)
        yield page
        if page.cursor is None:
            return
        query = replace(query, cursor=page.cursor)


async def stream(call: Conversation, pieces: Iterable[str]) -> None:
    """Lays out and prints a little at a time, as other users share this loop.

    What is short goes at once. Long listings queue for their further turns, so that however many
    there are, another command waits for one turn at most before each of its steps.
    """
    pieces, loop = iter(pieces), asyncio.get_running_loop()
    text, more = _one_turn(pieces)
    while more:
        await call.out(text)
        async with _queue_for_turns(loop):
            for _ in range(_PASSES_BETWEEN_TURNS):
                await asyncio.sleep(0)
            text, more = _one_turn(pieces)
    if text:
        await call.out(text)


def _one_turn(pieces: Iterator[str]) -> tuple[str, bool]:
    """The text, and whether there may be more."""
    ready, turn_ends = [], monotonic() + _TURN_SECONDS
    for piece in pieces:
        ready.append(piece)
        if monotonic() > turn_ends:
            return "".join(ready), True
    return "".join(ready), False


@lru_cache(maxsize=1)
def _queue_for_turns(loop: asyncio.AbstractEventLoop) -> asyncio.Lock:
    return asyncio.Lock()


def chosen_dialect(call: Call) -> str | None:
    """The caller's own choice, which goes before the server's."""
    dialect = call.environment.get(DIALECT_VARIABLE, b"").decode(errors="replace").strip().lower()
    if dialect not in ("", "torque", "pbspro"):
        raise Failure(f"TORSION_DIALECT is '{one_line(dialect)}'; set it to torque or pbspro", 2)
    return dialect or None


async def speaks_pro(call: Call) -> bool:
    dialect = chosen_dialect(call) or (await describe(call)).settings.text("dialect")
    return dialect == "pbspro"


async def describe(call: Conversation) -> Description:
    return await call.ask(Describe(), Description)


async def check_server(call: Conversation, typed: str) -> None:
    """Refuses another server's name, so that a command meant for it does nothing here."""
    if _host_in(typed):
        refuse_other_server(await describe(call), typed)


def _host_in(typed: str) -> str:
    """Empty for what means this server in any cluster."""
    name = typed.partition(":")[0].lower()
    return "" if name in ("default", "localhost") else name


def refuse_other_server(server: Description, typed: str, advice: str = "") -> None:
    if not (name := _host_in(typed)):
        return
    names = HostNames(server.settings.items("host_aliases"))
    if short_name(name) != short_name(server.server.lower()) and not names.means(name, server.host):
        detail = f"this cluster's only server is {server.server}, not {one_line(typed)}"
        raise Refused(Code.BAD_HOST, detail + advice)


def queue_named(server: Description, name: str) -> Queue:
    for queue in server.queues:
        if queue.name == name:
            return queue
    meant = did_you_mean(name, (queue.name for queue in server.queues))
    raise Refused(Code.UNKNOWN_QUEUE, f"cannot locate queue {one_line(name)}{meant}")
