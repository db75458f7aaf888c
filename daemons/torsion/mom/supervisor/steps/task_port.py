"""A part's PBS_MOMPORT, on which programs linked against libtorque reach the task manager.

The supervisor is root, so it reads nothing from this port. It passes each connection of the job's
owner to the task manager, a process of the job that starts when the first connection comes.
"""

import os
import socket
import struct
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from torsion.model.job.spec import Environment
from torsion.mom.supervisor import packets
from torsion.mom.supervisor.files.destinations import APPEND
from torsion.mom.supervisor.files.output import JobOutput
from torsion.mom.supervisor.loop import EventLoop
from torsion.mom.supervisor.processes.children import ChildProcess, execute
from torsion.protocol.attach import LAUNCHER
from torsion.runtime import loopback

_SEND_FLAGS = socket.MSG_DONTWAIT | socket.MSG_NOSIGNAL


class TaskPort:
    """It listens from its first use, and serves the members of a series one after another."""

    def __init__(self, loop: EventLoop, owner: int) -> None:
        self._loop = loop
        self._owner = owner
        self._run_manager: Callable[[int], None] | None = None
        self._channel: socket.socket | None = None
        self._listener: socket.socket | None = None
        self._number = 0

    def serve(self, run_manager: Callable[[int], None]) -> int:
        """Returns the port's number.

        `run_manager` runs in a new child, and is given the channel that connections come on.
        """
        if self._listener is None:
            listener = socket.socket(socket.AF_INET, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
            listener.bind((loopback.LOOPBACK, 0))
            listener.listen()
            self._listener, self._number = listener, listener.getsockname()[1]
            self._loop.watch(listener.fileno(), self._accept)
        self._run_manager = run_manager
        return self._number

    def stop_serving(self) -> None:
        """The task manager takes the end of its channel for the end of the job."""
        self._run_manager = None
        self._close_channel()

    def close(self) -> None:
        self.stop_serving()
        if self._listener:
            self._loop.unwatch(self._listener.fileno())
            self._listener.close()
            self._listener = None

    def _accept(self) -> None:
        assert self._listener
        with suppress(OSError), self._listener.accept()[0] as connection:
            peer = loopback.peer_of(connection)
            if self._run_manager and peer and peer.uid == self._owner:
                channel = self._channel or self._start_manager(self._run_manager)
                rights = socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("i", connection.fileno())
                channel.sendmsg([b"%d" % peer.inode], [rights], _SEND_FLAGS)

    def _start_manager(self, run_manager: Callable[[int], None]) -> socket.socket:
        ours, theirs = packets.pair()
        self._channel = ours
        # The manager never writes, so the channel becomes readable only when it has gone.
        self._loop.watch(ours.fileno(), self._close_channel)
        with theirs:
            ChildProcess(self._loop, lambda _: run_manager(theirs.fileno()), helper=False)
        return ours

    def _close_channel(self) -> None:
        if self._channel:
            self._loop.unwatch(self._channel.fileno())
            self._channel.close()
            self._channel = None


def become_manager(home: str, variables: Environment, output: JobOutput, channel: int) -> NoReturn:
    """Runs as the owner. The manager's stdin is the channel, and its output is the job's.

    A sister and an interactive job have no output of their own, and the job may have deleted it.
    """
    try:
        paths = [each.path for each in output.streams]
        files = [os.open(path, APPEND) if path else output.tail_pipe for path in paths]
    except OSError:
        files = []
    files = files or [os.open(os.devnull, os.O_WRONLY)]
    for number, descriptor in enumerate((channel, files[0], files[-1])):
        os.dup2(descriptor, number)
    launcher = f"{home}/{LAUNCHER}"
    execute(launcher, [launcher, "--task-manager"], variables)
