"""A driver's connection to its agent on one node: a fork on this machine, and otherwise ssh."""

import os
import signal
import traceback
from collections.abc import Callable
from contextlib import suppress

import msgspec

from torsion.commands.steps import agent
from torsion.commands.steps.poller import (
    CHUNK_BYTES,
    StepPoller,
    framed,
    ignore_forwarded_signals,
    take_frames,
)
from torsion.commands.torque.node.remote_exec import RemoteExec, print_error, ssh_command
from torsion.protocol.attach import Attach
from torsion.protocol.client.node_queries import RunLocation
from torsion.protocol.step_agent import GREETING, FromAgent, ToAgent

_FROM_AGENT: msgspec.msgpack.Decoder[FromAgent] = msgspec.msgpack.Decoder(FromAgent)


class AgentLink:
    def __init__(
        self,
        poller: StepPoller,
        where: RunLocation,
        on_message: Callable[["AgentLink", FromAgent], None],
        on_lost: Callable[["AgentLink"], None],
    ) -> None:
        self.where = where
        self.is_up = True
        self.is_earlier_release = False  # The node's launcher has no agent.
        self._poller = poller
        self._on_message = on_message
        self._on_lost = on_lost
        self._greeted = False
        self._received = bytearray()
        self._unsent = bytearray()
        their_source, self._sink = os.pipe()
        self._source, their_sink = os.pipe()
        if not (pid := os.fork()):
            _become_agent(where, their_source, their_sink)
        self._pid = pid
        os.close(their_source)
        os.close(their_sink)
        os.set_blocking(self._sink, False)
        poller.watch(self._source, self._on_readable)

    def send(self, message: ToAgent) -> None:
        """Never blocks, since the agent may itself be waiting for us to read."""
        if self.is_up and self._sink >= 0:
            self._unsent += framed(message)
            self._flush()

    def hang_up(self) -> None:
        if self._sink >= 0:
            self._poller.unwatch(self._sink)
            os.close(self._sink)
            self._sink = -1

    def _flush(self) -> None:
        try:
            with suppress(BlockingIOError):
                del self._unsent[: os.write(self._sink, self._unsent)]
        except BrokenPipeError:  # The other pipe is about to end too.
            self._unsent.clear()
        if self._unsent:
            self._poller.watch(self._sink, self._flush, writing=True)
        else:
            self._poller.unwatch(self._sink)

    def _on_readable(self) -> None:
        if not (data := os.read(self._source, CHUNK_BYTES)):
            self.is_up = False
            self.hang_up()
            self._poller.unwatch(self._source)
            os.close(self._source)
            self.is_earlier_release = os.waitpid(self._pid, 0)[1] == 0 and not self._greeted
            self._on_lost(self)
            return
        self._received += data
        if not self._greeted and (start := self._received.find(GREETING)) >= 0:
            del self._received[: start + len(GREETING)]
            self._greeted = True
        for frame in take_frames(self._received) if self._greeted else ():
            self._on_message(self, _FROM_AGENT.decode(frame))


def _become_agent(where: RunLocation, source: int, sink: int) -> None:
    status = 1
    try:
        signal.set_wakeup_fd(-1)
        ignore_forwarded_signals()  # ssh leaves alone the signals that it finds ignored.
        if where.direct:
            # Other agents must see the end of their pipes when the driver closes them.
            low, high = sorted((source, sink))
            for first, end in ((3, low), (low + 1, high), (high + 1, os.sysconf("SC_OPEN_MAX"))):
                os.closerange(first, end)
            status = agent.serve(where, source, sink)
        else:
            os.dup2(source, 0)
            os.dup2(sink, 1)
            # An earlier release, which has no agent, starts a process for each of no slots.
            command, variables = ssh_command(RemoteExec(where, Attach(), (), as_agent=True))
            os.execvpe(command[0], command, variables)
    except OSError as error:
        print_error(f"cannot reach {where.node}: {error}")
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(status)
