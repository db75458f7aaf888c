"""A part's socket. The daemon commands through it, and the job's owner joins the job."""

import os
import socket
import struct
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import msgspec

from torsion.mom.supervisor.loop import Loop
from torsion.protocol.attach import LARGEST_PACKET, Attach, AttachResult
from torsion.protocol.supervisor import SupervisorCommand, SupervisorMessage, WatchPart

_DECODER = msgspec.msgpack.Decoder(SupervisorCommand | Attach)
_CREDENTIALS = struct.Struct("iII")
_MOST_CALLERS = 900  # under the usual limit of 1024 descriptors
_QUIETLY = int(socket.MSG_DONTWAIT | socket.MSG_NOSIGNAL)
_RECEIVING = int(socket.MSG_DONTWAIT | socket.MSG_CMSG_CLOEXEC)


class ControlConnection:
    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        self.uid: int = _CREDENTIALS.unpack(credentials)[1]
        self.on_hangup: Callable[[], None] | None = None

    def send(self, message: SupervisorMessage | AttachResult) -> None:
        """Never waits. A daemon that has fallen behind hears the next status instead."""
        with suppress(OSError):
            self.connection.send(msgspec.msgpack.encode(message), _QUIETLY)


class ControlSocket:
    def __init__(
        self,
        loop: Loop,
        listener: socket.socket,
        owner: int,
        on_command: Callable[[SupervisorCommand], None],
        on_join: Callable[[ControlConnection, Attach, list[int]], None],
    ) -> None:
        self._loop = loop
        self._listener = listener
        self._owner = owner
        self._on_command = on_command
        self._on_join = on_join
        self._callers: set[ControlConnection] = set()
        self._watchers: set[ControlConnection] = set()
        listener.setblocking(False)
        loop.watch(listener.fileno(), self._accept)

    def announce(self, news: SupervisorMessage) -> None:
        for watcher in self._watchers:
            watcher.send(news)

    def close(self) -> None:
        for connection in (self._listener, *(caller.connection for caller in self._callers)):
            self._loop.unwatch(connection.fileno())
            connection.close()

    def _accept(self) -> None:
        try:
            caller = ControlConnection(self._listener.accept()[0])
        except OSError:
            return
        guest = caller.uid == self._owner and len(self._callers) < _MOST_CALLERS
        if guest or caller.uid == os.geteuid():
            self._callers.add(caller)
            self._loop.watch(caller.connection.fileno(), partial(self._listen, caller))
            self._listen(caller)
        else:
            caller.connection.close()

    def _listen(self, caller: ControlConnection) -> None:
        descriptors: list[int] = []
        try:
            data, ancillary, _, _ = caller.connection.recvmsg(LARGEST_PACKET, 32, _RECEIVING)
            for _, _, packed in ancillary:
                descriptors += memoryview(packed).cast("i")
            message = _DECODER.decode(data) if data else None
        except BlockingIOError:
            return
        except (msgspec.DecodeError, ValueError, RecursionError):
            if caller in self._watchers:  # a newer daemon, which knows more commands
                return
            message = None
        except OSError:
            message = None
        if isinstance(message, Attach):
            if caller.uid == self._owner and len(descriptors) == 3 and not caller.on_hangup:
                self._on_join(caller, message, descriptors)
            else:
                caller.send(AttachResult(1, "only the job's owner may join it"))
        elif message and caller.uid == os.geteuid():
            if isinstance(message, WatchPart):
                self._watchers.add(caller)
            self._on_command(message)
        else:
            self._hang_up(caller)
        for descriptor in descriptors:
            os.close(descriptor)

    def _hang_up(self, caller: ControlConnection) -> None:
        self._loop.unwatch(caller.connection.fileno())
        caller.connection.close()
        self._callers.discard(caller)
        self._watchers.discard(caller)
        if caller.on_hangup:
            caller.on_hangup()
