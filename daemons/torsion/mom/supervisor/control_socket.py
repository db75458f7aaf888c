"""A supervisor's socket, on which pbs_mom sends commands and the owner starts steps."""

import os
import socket
import struct
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import msgspec

from torsion.mom.supervisor.loop import EventLoop
from torsion.protocol.attach import LARGEST_PACKET, Attach, AttachResult
from torsion.protocol.steps import OpenStep, SignalStep, StepOpened, StepRefused, StepWaits
from torsion.protocol.supervisor import SupervisorCommand, SupervisorMessage, WatchPart

OwnerRequest = Attach | OpenStep | SignalStep
OwnerReply = AttachResult | StepOpened | StepRefused | StepWaits | SignalStep

_DECODER = msgspec.msgpack.Decoder(SupervisorCommand | OwnerRequest)
_CREDENTIALS = struct.Struct("iII")
_MAX_CLIENTS = 900  # This stays under the usual limit of 1024 descriptors.
_SEND_FLAGS = int(socket.MSG_DONTWAIT | socket.MSG_NOSIGNAL)
_RECEIVE_FLAGS = int(socket.MSG_DONTWAIT | socket.MSG_CMSG_CLOEXEC)


class ControlConnection:
    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        self.uid: int = _CREDENTIALS.unpack(credentials)[1]
        self.on_hangup: Callable[[], None] | None = None

    def send(self, message: SupervisorMessage | OwnerReply) -> None:
        """Never blocks. If pbs_mom has fallen behind, it gets the next status instead."""
        with suppress(OSError):
            self.connection.send(msgspec.msgpack.encode(message), _SEND_FLAGS)


def refuse(client: ControlConnection, request: OwnerRequest, cause: str) -> None:
    if isinstance(request, Attach):
        client.send(AttachResult(1, cause))
    elif isinstance(request, OpenStep):
        client.send(StepRefused(cause))


def _is_well_formed(client: ControlConnection, request: OwnerRequest, files: list[int]) -> bool:
    """A connection stands for one process or one step, and may carry any number of signals."""
    expected = 3 + bool(request.descriptor_variable) if isinstance(request, Attach) else 0
    return len(files) == expected and (isinstance(request, SignalStep) or not client.on_hangup)


class ControlSocket:
    def __init__(
        self,
        loop: EventLoop,
        listener: socket.socket,
        owner: int,
        on_command: Callable[[SupervisorCommand], None],
        on_request: Callable[[ControlConnection, OwnerRequest, list[int]], None],
    ) -> None:
        self._loop = loop
        self._listener = listener
        self._owner = owner
        self._on_command = on_command
        self._on_request = on_request
        self._clients: set[ControlConnection] = set()
        self._watchers: set[ControlConnection] = set()
        listener.setblocking(False)
        loop.watch(listener.fileno(), self._accept)

    @property
    def is_watched(self) -> bool:
        return bool(self._watchers)

    def send_to_watchers(self, message: SupervisorMessage) -> None:
        for watcher in self._watchers:
            watcher.send(message)

    def close(self) -> None:
        for connection in (self._listener, *(client.connection for client in self._clients)):
            self._loop.unwatch(connection.fileno())
            connection.close()

    def _accept(self) -> None:
        try:
            client = ControlConnection(self._listener.accept()[0])
        except OSError:
            return
        may_attach = client.uid == self._owner and len(self._clients) < _MAX_CLIENTS
        if may_attach or client.uid == os.geteuid():
            self._clients.add(client)
            self._loop.watch(client.connection.fileno(), partial(self._on_readable, client))
            self._on_readable(client)
        else:
            client.connection.close()

    def _on_readable(self, client: ControlConnection) -> None:
        descriptors: list[int] = []
        try:
            data, ancillary, _, _ = client.connection.recvmsg(LARGEST_PACKET, 32, _RECEIVE_FLAGS)
            for _, _, packed in ancillary:
                descriptors += memoryview(packed).cast("i")
            message = _DECODER.decode(data) if data else None
        except BlockingIOError:
            return
        except (msgspec.DecodeError, ValueError, RecursionError):
            if client in self._watchers:  # A newer pbs_mom may send commands that are unknown here.
                return
            message = None
        except OSError:
            message = None
        if isinstance(message, OwnerRequest):
            if client.uid == self._owner and _is_well_formed(client, message, descriptors):
                self._on_request(client, message, descriptors)
            else:
                refuse(client, message, "only the job's owner may join it")
        elif message and client.uid == os.geteuid():
            if isinstance(message, WatchPart):
                self._watchers.add(client)
            self._on_command(message)
        else:
            self._disconnect(client)
        for descriptor in descriptors:
            os.close(descriptor)

    def _disconnect(self, client: ControlConnection) -> None:
        self._loop.unwatch(client.connection.fileno())
        client.connection.close()
        self._clients.discard(client)
        self._watchers.discard(client)
        if client.on_hangup:
            client.on_hangup()
