"""Group commit: writes pending changes to Redis at once, and then sends replies and orders."""

import asyncio
import traceback
from collections.abc import Callable
from typing import NoReturn

from msgspec.structs import replace

from torsion.bus.channels.server import ServerChannels
from torsion.bus.store.history import HistoryStore, decode_definition, decode_environment
from torsion.bus.store.store import Store
from torsion.protocol.envelopes import Outgoing, ToMom
from torsion.protocol.mom import FileQuery, Instruction, StartRun
from torsion.protocol.store.commits import Accounted, BlobRef, Mail
from torsion.runtime.logs import EventBit, Log
from torsion.server.core.state import FAULT, LogLine, PendingEffects, ServerState

_EVENT_BITS = {"Job": EventBit.JOB, "Req": EventBit.SECURITY, FAULT: EventBit.ERROR}
_OTHER_EVENTS = EventBit.ADMIN
# The main loop waits once this much is pending, since a larger commit would block the event loop.
_MOST_PENDING = 1500


class GroupCommitter:
    """Changes made during one commit form the next, so a slower disk gets larger commits."""

    def __init__(
        self,
        state: ServerState,
        store: Store,
        history: HistoryStore,
        channels: ServerChannels,
        log: Log,
        on_outbox: Callable[[], None],
    ) -> None:
        self._state = state
        self._store = store
        self._history = history
        self._channels = channels
        self._log = log
        self._on_outbox = on_outbox
        self._submitted = asyncio.Event()
        self._taken = asyncio.Event()
        # Each of these is set once its commit is stored, and its replies and orders are sent.
        self._under_way, self._next = asyncio.Event(), asyncio.Event()
        self._under_way.set()

    async def run(self) -> NoReturn:
        while True:
            await self._submitted.wait()
            self._submitted.clear()
            self._taken.set()
            self._under_way, self._next = self._next, asyncio.Event()
            await self._commit_and_send(self._state.take())
            self._under_way.set()

    async def submit(self) -> None:
        """Has the pending changes committed soon. It waits only if there are very many."""
        if pending := self._state.pending:
            self._taken.clear()
            self._submitted.set()
            if pending >= _MOST_PENDING:
                await self._taken.wait()

    async def flush(self) -> None:
        """Returns once the store holds all that was in memory at the call."""
        done = self._next if self._state.pending else self._under_way
        await self.submit()
        await done.wait()

    async def _commit_and_send(self, effects: PendingEffects) -> None:
        commit, outgoing = effects.commit, effects.outgoing
        starts = {
            position: (envelope, start)
            for position, envelope in enumerate(outgoing)
            if isinstance(envelope, ToMom) and (start := _start_in(envelope.instruction))
        }
        launches = [start.launch for _, start in starts.values()]
        digests = {
            digest
            for each in launches
            for digest in (each.task.script or each.task.definition, each.environment)
        }
        if commit:
            blobs = await self._store.commit(commit, digests=digests)
        else:
            blobs = await self._history.blobs(digests)
        if len(blobs) < len(digests):  # They came with this commit.
            blobs |= {each.digest: each.data for each in commit.writes if isinstance(each, BlobRef)}
        for position, (order, start) in reversed(starts.items()):
            try:
                outgoing[position] = _with_blobs(order, start, blobs)
            except Exception:  # a restart repeats the order, so a crash here would repeat too
                del outgoing[position]
                problem = f"its script or variables cannot be read: {traceback.format_exc()}"
                effects.log.append(LogLine(FAULT, f"job {start.launch.job_id}", problem))
        if effects.log:
            self._log.write_all(
                (_EVENT_BITS.get(it.category, _OTHER_EVENTS), it.category, it.subject, it.text)
                for it in effects.log
            )
        await self._channels.send(outgoing)
        if any(isinstance(write, (Accounted, Mail)) for write in commit.writes):
            self._on_outbox()


def _start_in(instruction: Instruction) -> StartRun | None:
    if isinstance(instruction, FileQuery):
        return instruction.start
    return instruction if isinstance(instruction, StartRun) else None


def _with_blobs(order: ToMom, start: StartRun, blobs: dict[str, bytes]) -> Outgoing:
    node, launch = order.node, start.launch
    script = blobs.get(launch.task.script, b"") if node == launch.run.parts[0].node else b""
    environment = decode_environment(blobs[launch.environment])
    definition = (
        decode_definition(blobs[launch.task.definition]) if launch.task.definition else None
    )
    start = replace(start, environment=environment, definition=definition)
    if isinstance(order.instruction, FileQuery):
        return ToMom(node, replace(order.instruction, start=start))
    return ToMom(node, replace(start, script=script))
