"""An agent's side of one step on its node: it has the processes started, and sees them end."""

import os
import socket
import termios
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial

import msgspec

from torsion.commands.steps import job_socket
from torsion.commands.steps.mpi.world import LocalWorld
from torsion.commands.steps.poller import StepPoller, write_all
from torsion.commands.steps.streams import OutputPipe, SharedInput
from torsion.protocol import step_agent
from torsion.protocol.attach import AttachResult
from torsion.protocol.client.node_queries import RunLocation
from torsion.protocol.step_agent import FromAgent, StartProcesses, StepProcess

# Without cgroups, a process that has left a step may keep the step's pipes open.
_LAST_OUTPUT_SECONDS = 2.0
_RESULT = msgspec.msgpack.Decoder(AttachResult)


class AgentShare:
    def __init__(
        self,
        poller: StepPoller,
        where: RunLocation,
        asked: StartProcesses,
        send: Callable[[FromAgent], None],
        has_drivers_streams: bool,
    ) -> None:
        self._poller = poller
        self._where = where
        self._asked = asked
        self._send = send
        self._has_drivers_streams = has_drivers_streams
        self._step = asked.step
        self._unended = {process.rank for process in asked.processes}
        self._pipes: dict[int, list[OutputPipe]] = {rank: [] for rank in self._unended}
        self._open_pipes = 0
        self._files: dict[bytes, int] = {}  # Processes that name the same output file share it.
        self._terminal = -1
        self._input = SharedInput(poller, lambda n: send(step_agent.InputTaken(self._step, n)))
        self._world = LocalWorld(poller, asked, where.node, send) if asked.world else None
        self._is_over = False

    def start(self) -> None:
        for process in self._asked.processes:
            with ExitStack() as far_ends:
                try:
                    files = self._open_streams(process, far_ends)
                except OSError as error:
                    path = os.fsdecode(error.filename or "its streams")
                    self._on_ended(process.rank, AttachResult(1, f"{path}: {error.strerror}"))
                else:
                    self._attach(process, files, far_ends)

    def obey(self, message: step_agent.Input | step_agent.Resize | step_agent.Fence) -> None:
        if isinstance(message, step_agent.Input):
            self._input.put(message.data)
        elif isinstance(message, step_agent.Resize):
            with suppress(termios.error, ValueError):
                termios.tcsetwinsize(self._terminal, message.size)
        elif self._world:
            self._world.on_fence_passed(message)

    def close(self) -> None:
        self._input.close()
        for descriptor in self._files.values():
            os.close(descriptor)
        if self._world:
            self._world.close()

    def _attach(self, process: StepProcess, files: list[int], far_ends: ExitStack) -> None:
        attach = self._asked.attach_of(process)
        try:
            if self._world:
                attach, channel = self._world.admit(process.rank, attach)
                files.append(far_ends.enter_context(channel).fileno())
            connection = job_socket.send_to_part(self._where, attach, files)
        except OSError as error:
            cause = job_socket.why_not_joined(self._where, error)
            self._on_ended(process.rank, AttachResult(job_socket.UNREACHED, cause))
        else:
            on_result = partial(self._on_result, process.rank, connection)
            self._poller.watch(connection.fileno(), on_result)

    def _open_streams(self, process: StepProcess, far_ends: ExitStack) -> list[int]:
        """Returns the descriptors for the process. `far_ends` closes our copies of them."""

        def far(descriptor: int) -> int:
            far_ends.callback(os.close, descriptor)
            return descriptor

        if process.terminal:
            self._terminal, far_end = os.openpty()
            termios.tcsetwinsize(far(far_end), process.terminal)
            self._input.add(os.dup(self._terminal))
            self._carry(process.rank, self._terminal, partial(self._send_output, 1), b"", False)
            return [far_end] * 3
        if process.reads_input:
            stdin, feed = os.pipe()
            self._input.add(feed)
        else:
            stdin = os.open(process.files[0] or os.devnull, os.O_RDONLY | os.O_NOCTTY)
        files = [far(stdin)]
        for stream in (1, 2):
            own = self._output_file(path) if (path := process.files[stream]) else stream
            if (path or self._has_drivers_streams) and not (process.label or self._asked.by_line):
                files.append(own)
                continue
            write = partial(_write_to_file, own) if path else partial(self._send_output, stream)
            near_end, far_end = os.pipe()
            self._carry(process.rank, near_end, write, process.label, self._asked.by_line)
            files.append(far(far_end))
        return files

    def _output_file(self, path: bytes) -> int:
        if path not in self._files:
            flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NOCTTY
            umask = self._asked.attach.umask
            os.umask(0o022 if umask is None else umask)
            self._files[path] = os.open(
                path, flags | (0 if self._asked.append else os.O_TRUNC), 0o666
            )
        return self._files[path]

    def _carry(
        self, rank: int, descriptor: int, write: Callable[[bytes], None], label: bytes, lines: bool
    ) -> None:
        self._open_pipes += 1
        pipe = OutputPipe(self._poller, descriptor, write, label, lines, self._on_pipe_ended)
        self._pipes[rank].append(pipe)

    def _send_output(self, stream: int, data: bytes) -> None:
        self._send(step_agent.Output(stream, data))

    def _on_result(self, rank: int, connection: socket.socket) -> None:
        data = job_socket.receive(connection)
        self._poller.unwatch(connection.fileno())
        connection.close()
        for pipe in self._pipes[rank]:  # Its last words come before the news of its end.
            pipe.read()
            pipe.read()
        lost = AttachResult(job_socket.UNREACHED, "the job has ended")
        self._on_ended(rank, _RESULT.decode(data) if data else lost)

    def _on_ended(self, rank: int, result: AttachResult) -> None:
        has_left = self._world is not None and self._world.has_left(rank)
        self._send(step_agent.ProcessEnded(self._step, rank, result, has_left))
        self._unended.remove(rank)
        step = self._asked.attach.step
        if self._open_pipes and not self._unended and step and step.ends_whole:
            self._poller.after(_LAST_OUTPUT_SECONDS, self._close_pipes)
        self._end_if_over()

    def _on_pipe_ended(self) -> None:
        self._open_pipes -= 1
        self._end_if_over()

    def _close_pipes(self) -> None:
        for pipes in self._pipes.values():
            for pipe in pipes:
                pipe.read()
                pipe.close()

    def _end_if_over(self) -> None:
        if not (self._unended or self._open_pipes or self._is_over):
            self._is_over = True
            self._send(step_agent.ShareEnded(self._step))


def _write_to_file(descriptor: int, data: bytes) -> None:
    try:
        write_all(descriptor, data)
    except OSError as error:
        path = os.readlink(f"/proc/self/fd/{descriptor}")
        write_all(2, os.fsencode(f"torsion: cannot write to {path}: {error.strerror}\n"))
