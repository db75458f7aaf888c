"""The starter, which starts a stream of short jobs without a fork for each.

A fork of Python costs more than a short job does, and posix_spawn copies nothing, but it cannot
change the user. So a supervisor that gets one account's jobs in quick succession keeps a child that
has become that user: the starter. It opens each job's files, enters the job's cgroups for the
moment of the spawn, and waits for the job. If the starter is killed, the supervisor adopts the job.
"""

import gc
import os
import signal
import socket
import time
from contextlib import suppress
from math import inf
from typing import NoReturn

import msgspec
from msgspec.structs import replace

from torsion.model.record import Message, Record
from torsion.mom.supervisor import kernel, packets
from torsion.mom.supervisor.containment.pinning import pin
from torsion.mom.supervisor.containment.process_tracker import ProcessTracker, oom_score_for
from torsion.mom.supervisor.files.output import JobOutput
from torsion.mom.supervisor.files.streams import Stream, StreamTexts, open_all
from torsion.mom.supervisor.loop import EventLoop
from torsion.mom.supervisor.processes import execution, login_limits
from torsion.mom.supervisor.processes.children import ChildResult, switch_user, work_and_exit
from torsion.mom.supervisor.run_record import Account
from torsion.protocol.supervisor import LaunchSpec

STREAM_SECONDS = 10.0  # If starts are further apart, a starter is not worth its memory.


class _StartRequest(Record, frozen=True):
    """It comes with a descriptor for each of `procs_files`, and the output tail's pipe if any."""

    spec: LaunchSpec
    batch: execution.BatchCommand
    streams: list[Stream]
    texts: StreamTexts
    procs_files: dict[str, str]
    cores: list[int]


class _Started(Message, frozen=True, tag="_Started"):
    result: ChildResult
    pid: int = 0  # This is 0 if the start failed.


class _Exited(Message, frozen=True, tag="_Exited"):
    """It is sent before the job is reaped, so that the status survives the starter's death."""

    code: int


class _Reaped(Message, frozen=True, tag="_Reaped"):
    cput: float
    peak: int


_REQUEST = msgspec.msgpack.Decoder(_StartRequest)
_MESSAGE = msgspec.msgpack.Decoder(_Started | _Exited | _Reaped)


class Starter:
    """The supervisor's handle on its starter process, which lasts from one part to the next."""

    def __init__(self, return_files: dict[str, str]) -> None:
        self.wanted = False
        self._return_files = return_files
        self._can_leave_cgroups = all(os.access(path, os.W_OK) for path in return_files.values())
        self._account: Account | None = None
        self._last_part_at = -inf
        self._oom_score = 0
        self._pid = 0
        self._channel: socket.socket | None = None
        self._leader: SpawnedProcess | None = None

    def use_loop(self, loop: EventLoop) -> None:
        """Must be called first for each part, since each has its own event loop."""
        self._loop, self._leader = loop, None
        if self._pid:
            loop.keep_starter(self._pid, self._on_exit)

    def decide_for_part(self, spec: LaunchSpec, account: Account, has_epilogues: bool) -> None:
        now = time.monotonic()
        in_a_stream = account == self._account and now - self._last_part_at < STREAM_SECONDS
        self._account, self._last_part_at = account, now
        # A process cannot undo its limits, and an epilogue may look for the user's processes.
        needs_a_fork = spec.rlimits or spec.nice > 0 or spec.interactive or has_epilogues
        soft_limits = execution.soft_limits_to_set(spec.soft_limits, account.limits)
        needs_a_fork = needs_a_fork or bool(soft_limits) or login_limits.binds_a_starter(account)
        self.wanted = in_a_stream and spec.first and self._can_leave_cgroups and not needs_a_fork
        # Jobs inherit the starter's OOM score, which it cannot change once it is the user.
        score = oom_score_for(spec.memory)
        if not self.wanted or score != self._oom_score:
            self.stop()
        self._oom_score = score

    def start(
        self,
        spec: LaunchSpec,
        batch: execution.BatchCommand,
        output: JobOutput,
        texts: StreamTexts,
        tracker: ProcessTracker,
    ) -> "SpawnedProcess":
        self._loop.reap()
        channel, procs_files = self._channel or self._fork(tracker), tracker.procs_files
        spec = replace(spec, variables={}, imposed={})  # `batch` has the environment.
        request = _StartRequest(spec, batch, output.streams, texts, procs_files, tracker.cores)
        opened = []
        try:
            opened.append(packets.write_memfd(msgspec.msgpack.encode(request)))
            for path in procs_files.values():
                opened.append(os.open(path, os.O_WRONLY))
            tail_pipe = [output.tail_pipe] if output.tail_pipe >= 0 else []
            socket.send_fds(channel, [b"request"], [*opened, *tail_pipe])
        finally:
            for descriptor in opened:
                os.close(descriptor)
        self._leader = SpawnedProcess(self._loop, self._pid, channel)
        return self._leader

    def stop(self) -> None:
        if self._pid:
            os.kill(self._pid, signal.SIGKILL)
            if not self._loop.starter_is_busy:  # A busy one may be hanging on a file system.
                os.waitpid(self._pid, 0)
            self._loop.starter = 0
            self._forget()

    def _fork(self, tracker: ProcessTracker) -> socket.socket:
        assert self._account
        ours, theirs = packets.pair()
        with theirs:
            if not (pid := self._loop.fork(self._on_exit)):
                _StarterProcess(theirs, self._account, self._return_files).run(tracker)
        self._loop.keep_starter(pid, self._on_exit)
        self._pid, self._channel = pid, ours
        return ours

    def _on_exit(self, code: int) -> None:
        if self._leader:
            self._leader.on_starter_exit(code)
        self._forget()

    def _forget(self) -> None:
        if self._channel:
            self._channel.close()
        self._pid, self._channel = 0, None


class SpawnedProcess:
    """A job's first process, when the starter spawns it. It has the interface of ChildProcess.

    Until the job has started, `pid` is the starter's.
    """

    def __init__(self, loop: EventLoop, starter: int, channel: socket.socket) -> None:
        self.pid = starter
        self.result = ChildResult()
        self.has_reported = False
        self.code: int | None = None
        self.lost = False  # The starter died before it said whether the script had begun.
        self._loop = loop
        self._channel: socket.socket | None = channel
        loop.starter_is_busy, loop.childless = True, False
        loop.watch(channel.fileno(), self._on_readable)

    @property
    def ended(self) -> bool:
        return self.code is not None and self._channel is None

    def signal(self, number: int = signal.SIGKILL) -> None:
        if self.code is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def on_starter_exit(self, code: int) -> None:
        while self._channel and self._on_readable():
            pass
        self._disconnect()
        self.lost, self.has_reported = not self.has_reported, True
        if self.code is None and not self._loop.adopt(self.pid, self._on_exit):
            self.code = code

    def _on_exit(self, code: int) -> None:
        self.code = code

    def _on_readable(self) -> bool:
        assert self._channel
        try:
            data, handles = packets.receive(self._channel, socket.MSG_DONTWAIT)
        except BlockingIOError:
            return False
        except ConnectionResetError:  # The starter died with the request unread.
            data, handles = b"", []
        match data and _MESSAGE.decode(data):
            case _Started(result, pid):
                if not self.has_reported:
                    self.result = replace(result, handles=tuple(handles))
                    self.pid, self.has_reported = pid or self.pid, True
            case _Exited(code):
                self.code = code
            case _Reaped(cput, peak):
                self._disconnect()
                self._loop.reaped.add(cput, peak)
                self._loop.starter_is_busy = False
                self._loop.reap()
            case _:
                self._disconnect()
        return True

    def _disconnect(self) -> None:
        if self._channel:
            self._loop.unwatch(self._channel.fileno())
            self._channel = None


class _StarterProcess:
    """The starter process itself. Any error ends it."""

    def __init__(
        self, channel: socket.socket, account: Account, return_files: dict[str, str]
    ) -> None:
        self._channel = channel
        self._account = account
        self._return_paths = return_files
        self._return_files: dict[str, int] = {}
        self._all_cores = os.sched_getaffinity(0)

    def run(self, tracker: ProcessTracker) -> NoReturn:
        work_and_exit(lambda _: self._serve(tracker), lambda result: self._send(_Started(result)))

    def _serve(self, tracker: ProcessTracker) -> None:
        # Otherwise a collected object could close a descriptor number that has been reused.
        gc.freeze()
        for descriptor in {*map(int, os.listdir("/proc/self/fd"))} - {0, 1, 2}:
            if descriptor != self._channel.fileno():
                with suppress(OSError):
                    os.close(descriptor)
        # A user's `pkill` must not end the starter. It ends when the supervisor disconnects.
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        kernel.name_process(b"pbs_starter")
        self._return_files = {
            name: os.open(path, os.O_WRONLY) for name, path in self._return_paths.items()
        }
        tracker.set_inherited_limits()
        login_limits.apply(self._account)
        switch_user(self._account)
        kernel.forbid_tracing()  # Its descriptors would let a job leave its cgroups.
        while descriptors := packets.receive(self._channel)[1]:
            file, *others = descriptors
            self._wait_for(self._start(_REQUEST.decode(packets.read_memfd(file)), others))

    def _wait_for(self, pid: int) -> None:
        end = os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
        assert end
        self._send(_Exited(end.si_status if end.si_code == os.CLD_EXITED else -end.si_status))
        used = os.wait4(pid, 0)[2]
        self._send(_Reaped(used.ru_utime + used.ru_stime, used.ru_maxrss * 1024))

    def _start(self, request: _StartRequest, descriptors: list[int]) -> int:
        spec, procs_files = request.spec, descriptors[: len(request.procs_files)]
        tail_pipe = descriptors[-1] if len(descriptors) > len(procs_files) else -1
        execution.set_umask_and_directory(spec, self._account)
        # The cgroups come first, since the owner may name a fenced device as a stream.
        for procs_file, path in zip(procs_files, request.procs_files.values(), strict=True):
            kernel.write_open(procs_file, path, 0)
        stdin = execution.open_stdin(spec, request.batch)
        files, result = open_all(spec, request.streams, request.texts, tail_pipe)
        if request.cores:
            pin(request.cores)
        pid = execution.spawn_batch(request.batch, (stdin, *files))
        try:
            for controller in request.procs_files:
                kernel.write_open(self._return_files[controller], self._return_paths[controller], 0)
            if request.cores:
                pin(self._all_cores)
            os.chdir("/")
            for descriptor in {stdin, *files, *descriptors}:
                os.close(descriptor)
        finally:
            self._send(_Started(result, pid), result.handles)
        for handle in result.handles:
            os.close(handle)
        return pid

    def _send(self, message: _Started | _Exited | _Reaped, handles: tuple[int, ...] = ()) -> None:
        packets.send(self._channel, message, handles)
