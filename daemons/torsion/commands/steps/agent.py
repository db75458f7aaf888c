"""A step's agent: the owner's process on one node that does there what the step's driver says."""

import os
import resource
import signal
import socket
from contextlib import suppress
from functools import partial

import msgspec

from torsion.commands.steps import job_socket
from torsion.commands.steps.agent_share import AgentShare
from torsion.commands.steps.poller import (
    CHUNK_BYTES,
    StepPoller,
    framed,
    ignore_forwarded_signals,
    take_frames,
    write_all,
)
from torsion.protocol import step_agent
from torsion.protocol.client.node_queries import RunLocation
from torsion.protocol.step_agent import GREETING, FromAgent, ToAgent
from torsion.protocol.steps import OpenStep, SignalStep, StepOpened, StepRefused, StepWaits

_FROM_DRIVER: msgspec.msgpack.Decoder[ToAgent] = msgspec.msgpack.Decoder(ToAgent)
_FROM_PART = msgspec.msgpack.Decoder(StepOpened | StepRefused | StepWaits | SignalStep)


def serve(where: RunLocation, source: int, sink: int) -> int:
    """Returns when the driver has gone. The supervisor then ends whatever is still running."""
    ignore_forwarded_signals()
    signal.signal(signal.SIGPIPE, signal.SIG_IGN)
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]  # Each process takes five descriptors.
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    _Agent(where, source, sink).run()
    return 0


class _Agent:
    def __init__(self, where: RunLocation, source: int, sink: int) -> None:
        self._where = where
        self._source = source
        self._sink = sink
        self._poller = StepPoller()
        self._buffer = bytearray()
        self._driver_gone = False
        self._opened: dict[int, socket.socket] = {}  # The connection of each holds its share.
        self._shares: dict[int, AgentShare] = {}

    def run(self) -> None:
        self._write(GREETING)
        self._poller.watch(self._source, self._on_readable)
        try:
            self._poller.run_until(lambda: self._driver_gone)
        finally:
            for share in self._shares.values():
                share.close()
            for connection in self._opened.values():
                connection.close()

    def _send(self, message: FromAgent) -> None:
        if isinstance(message, step_agent.ShareEnded):
            self._shares.pop(message.step).close()
        self._write(framed(message))

    def _write(self, data: bytes) -> None:
        try:
            write_all(self._sink, data)
        except OSError:
            self._driver_gone = True

    def _on_readable(self) -> None:
        data = os.read(self._source, CHUNK_BYTES)
        self._driver_gone |= not data
        self._buffer += data
        for frame in take_frames(self._buffer):
            self._obey(_FROM_DRIVER.decode(frame))

    def _obey(self, message: ToAgent) -> None:
        match message:
            case OpenStep():
                self._open(message)
            case step_agent.CloseStep(step):
                if connection := self._opened.pop(step, None):
                    self._disconnect(connection)
            case SignalStep():
                # A new connection keeps the signal behind the processes that were asked for.
                with suppress(OSError):
                    job_socket.send_to_part(self._where, message).close()
            case step_agent.StartProcesses(step):
                # A forked agent has the driver's own stdout and stderr.
                share = AgentShare(self._poller, self._where, message, self._send, self._sink > 1)
                self._shares[step] = share
                share.start()
            case _ if message.step in self._shares:
                self._shares[message.step].obey(message)

    def _open(self, asked: OpenStep) -> None:
        try:
            connection = job_socket.send_to_part(self._where, asked)
        except OSError as error:
            self._send(StepRefused(job_socket.why_not_joined(self._where, error)))
        else:
            on_answer = partial(self._on_answer, connection, step_agent.NoSteps())
            self._poller.watch(connection.fileno(), on_answer)

    def _on_answer(self, connection: socket.socket, if_closed: FromAgent | None) -> None:
        data = job_socket.receive(connection)
        answer = _FROM_PART.decode(data) if data else if_closed
        if isinstance(answer, StepOpened):
            self._opened[answer.number] = connection
            self._poller.watch(connection.fileno(), partial(self._on_answer, connection, None))
        elif isinstance(answer, StepWaits):
            on_answer = partial(self._on_answer, connection, StepRefused("the job has ended"))
            self._poller.watch(connection.fileno(), on_answer)
        elif not isinstance(answer, SignalStep):
            self._disconnect(connection)
        if answer:
            self._send(answer)

    def _disconnect(self, connection: socket.socket) -> None:
        self._poller.unwatch(connection.fileno())
        connection.close()
