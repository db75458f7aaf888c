"""Reads and writes the frames on one caller's socket, within the limits for each user."""

import asyncio
import socket
import struct
from collections import Counter
from collections.abc import Callable, Coroutine
from typing import cast

from torsion.commands import relay
from torsion.model.job.spec import MAX_ENVIRONMENT_BYTES, MAX_SCRIPT_BYTES

MAX_FRAME_BYTES = MAX_SCRIPT_BYTES + 2 * MAX_ENVIRONMENT_BYTES
MAX_CONNECTIONS_PER_USER = 256
MAX_BYTES_PER_USER = 8 * MAX_FRAME_BYTES
_UCRED = struct.Struct("iII")


def uid_of(peer: socket.socket) -> int:
    return int(
        _UCRED.unpack(peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _UCRED.size))[1]
    )


class UsageByUser:
    """The connections and the buffered bytes that each uid holds now."""

    def __init__(self) -> None:
        self.connections: Counter[int] = Counter()
        self.bytes: Counter[int] = Counter()


class Connection(asyncio.Protocol):
    """Runs `serve` while the caller stays, and cancels it when the caller goes."""

    def __init__(
        self, usage: UsageByUser, serve: Callable[["Connection"], Coroutine[None, None, None]]
    ) -> None:
        self._usage = usage
        self._serve = serve
        self._buffer = bytearray()
        self._held = 0
        self._arrived = asyncio.Event()
        self._writable = asyncio.Event()
        self._listening = False
        self._task: asyncio.Task[None] | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self.uid = uid_of(transport.get_extra_info("socket"))
        self._usage.connections[self.uid] += 1
        self._writable.set()
        self._keepalive = asyncio.get_running_loop().call_later(
            relay.PULSE_SECONDS, self._send_keepalive
        )
        if self._usage.connections[self.uid] > MAX_CONNECTIONS_PER_USER:
            self._busy(f"you have {MAX_CONNECTIONS_PER_USER} commands under way on this host")
        else:
            self._task = asyncio.create_task(self._serve(self))

    def connection_lost(self, exc: Exception | None) -> None:
        self._keepalive.cancel()
        if self._task and self._task.cancel():
            self._task.add_done_callback(lambda _: self._release_usage())
        else:
            self._release_usage()

    def data_received(self, data: bytes) -> None:
        self._buffer += data
        self._hold(len(data))
        if max(self._frame_end(), len(self._buffer)) > relay.HEADER_BYTES + MAX_FRAME_BYTES:
            over = f"the request is over the limit of {MAX_FRAME_BYTES >> 20} MB"
            self.close(relay.FAILURE, f"{over}; keep a job's data in files of its own")
        elif self._usage.bytes[self.uid] > MAX_BYTES_PER_USER:
            self._busy(f"your commands on this host hold {MAX_BYTES_PER_USER >> 20} MB")
        else:
            self._arrived.set()

    def pause_writing(self) -> None:
        self._writable.clear()

    def resume_writing(self) -> None:
        self._writable.set()

    async def receive(self) -> tuple[int, bytes]:
        self._listening = True
        while len(self._buffer) < (end := self._frame_end()):
            self._arrived.clear()
            await self._arrived.wait()
        self._listening = False
        verb, data = self._buffer[0], bytes(self._buffer[relay.HEADER_BYTES : end])
        del self._buffer[:end]
        return verb, data

    def release(self) -> None:
        """Stops counting the frames that have been received against the user's limit."""
        self._hold(len(self._buffer) - self._held)

    def post(self, frames: bytes) -> None:
        if not self._transport.is_closing():
            self._transport.write(frames)

    async def send(self, frames: bytes) -> None:
        """Waits while the caller is slow to read, and never returns if the caller has gone."""
        self.post(frames)
        await self._writable.wait()
        if self._transport.is_closing():
            raise asyncio.CancelledError

    async def flush(self, frames: bytes) -> None:
        """Sends, and waits until the frames will reach the caller even if this process dies."""
        self.post(frames)
        if self._transport.get_write_buffer_size():
            self._transport.set_write_buffer_limits(0)
        await self.send(b"")

    def close(self, verb: int | None = None, text: str = "") -> None:
        if verb is not None:
            self.post(relay.frame(verb, text.encode(errors="backslashreplace")))
        self._transport.close()

    def _busy(self, fact: str) -> None:
        self.close(relay.BUSY, f"{fact}, which is the limit; run fewer at once")

    def _release_usage(self) -> None:
        self._usage.connections[self.uid] -= 1
        self._hold(-self._held)
        self._buffer.clear()  # Otherwise it would stay, uncounted, until a garbage collection.

    def _frame_end(self) -> int:
        known = len(self._buffer) >= relay.HEADER_BYTES
        return relay.HEADER_BYTES + known * int.from_bytes(self._buffer[1 : relay.HEADER_BYTES])

    def _hold(self, size: int) -> None:
        self._held += size
        self._usage.bytes[self.uid] += size

    def _send_keepalive(self) -> None:
        """Lets a waiting caller tell a long request from a frozen daemon."""
        if not self._listening and not self._transport.get_write_buffer_size():
            self.post(relay.frame(relay.PULSE))
        self._keepalive = asyncio.get_running_loop().call_later(
            relay.PULSE_SECONDS, self._send_keepalive
        )
