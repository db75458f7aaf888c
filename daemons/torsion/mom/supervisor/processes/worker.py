"""The worker, which starts the members of a series, or a stream of short jobs, without a fork.

A fork of Python costs more than a short job does, and posix_spawn copies nothing, but it cannot
change the user. So the supervisor keeps one child that has become that user. The worker opens each
job's files, enters the job's cgroups for the moment of the spawn, and waits for the job. If the
worker is killed, the supervisor adopts the job. `worker_process` has the worker's own side.
"""

import mmap
import os
import signal
import socket
import time
from contextlib import suppress
from math import inf

import msgspec
from msgspec.structs import replace

from torsion.model.reason_kinds import ReasonKind
from torsion.model.reasons import because
from torsion.mom.supervisor import packets
from torsion.mom.supervisor.containment.process_tracker import ProcessTracker, oom_score_for
from torsion.mom.supervisor.files.output import JobOutput
from torsion.mom.supervisor.files.streams import StreamTexts
from torsion.mom.supervisor.loop import EventLoop
from torsion.mom.supervisor.processes import execution, login_limits
from torsion.mom.supervisor.processes.children import ChildResult
from torsion.mom.supervisor.processes.worker_process import (
    IN_MEMFD,
    NOT_SPAWNED,
    PartSetting,
    SpawnReport,
    SpawnRequest,
    WorkerProcess,
)
from torsion.mom.supervisor.records.run_record import Account
from torsion.protocol.supervisor import LaunchSpec

STREAM_SECONDS = 10.0  # If starts are further apart, a worker is not worth its memory.
_LARGEST_REQUEST = 1 << 16  # A larger one might not fit the socket's buffer.

_encode = msgspec.msgpack.Encoder().encode
_REPORT = msgspec.msgpack.Decoder(SpawnReport)


class Worker:
    """The supervisor's handle on its worker, which lasts from one part to the next."""

    def __init__(self, return_files: dict[str, str]) -> None:
        self.wanted = False
        self._return_files = return_files
        self._can_leave_cgroups = all(os.access(path, os.W_OK) for path in return_files.values())
        self._account: Account | None = None
        self._last_part_at = -inf
        self._oom_score = 0
        self._pid = 0
        self._channel: socket.socket | None = None
        self._spawned = memoryview(b"")  # See `WorkerProcess`.
        self._tracker: ProcessTracker | None = None  # whose cgroups the worker has
        self._leader: SpawnedProcess | None = None

    def use_loop(self, loop: EventLoop) -> None:
        """Must be called first for each part, since each has its own event loop."""
        self._loop, self._leader = loop, None
        if self._pid:
            loop.keep_worker(self._pid, self._on_exit)

    def decide_for_part(self, spec: LaunchSpec, account: Account, has_epilogues: bool) -> None:
        now = time.monotonic()
        in_a_stream = account == self._account and now - self._last_part_at < STREAM_SECONDS
        self._account, self._last_part_at = account, now
        # A process cannot undo its limits, and an epilogue may look for the user's processes.
        needs_a_fork = spec.rlimits or spec.nice > 0 or spec.interactive or has_epilogues
        soft_limits = execution.soft_limits_to_set(spec.soft_limits, account.limits)
        needs_a_fork = needs_a_fork or bool(soft_limits) or login_limits.binds_a_worker(account)
        is_possible = spec.first and self._can_leave_cgroups and not needs_a_fork
        self.wanted = is_possible and (in_a_stream or spec.series is not None)
        # Jobs inherit the worker's OOM score, which it cannot change once it is the user.
        score = oom_score_for(spec.memory)
        if not (self.wanted and in_a_stream) or score != self._oom_score:
            self.stop()
        self._oom_score = score

    def start(
        self,
        spec: LaunchSpec,
        batch: execution.BatchCommand,
        output: JobOutput,
        texts: StreamTexts,
        tracker: ProcessTracker,
        quiet_seconds: float,
    ) -> "SpawnedProcess":
        if not self._leader:  # It may have died while this supervisor was idle.
            self._loop.reap()
        channel = self._channel or self._fork(tracker)
        part, procs_files = None, {}
        if tracker is not self._tracker:
            bare = replace(spec, variables={}, imposed={}, resources={}, parts=(), series=None)
            part = PartSetting(bare, tracker.cores, procs_files := tracker.procs_files)
        request = SpawnRequest(
            part,
            (spec.stem, spec.job_name, spec.directory, spec.stdin),
            batch,
            output.streams,
            texts,
            quiet_seconds,
        )
        data, opened = _encode(request), []
        try:
            if len(data) > _LARGEST_REQUEST:
                opened.append(packets.write_memfd(data))
                data = IN_MEMFD
            for path in procs_files.values():
                opened.append(os.open(path, os.O_WRONLY))
            self._spawned[0] = NOT_SPAWNED
            tail_pipe = output.tail_pipe
            packets.send_data(channel, data, [*opened, tail_pipe] if tail_pipe >= 0 else opened)
        finally:
            for descriptor in opened:
                os.close(descriptor)
        self._tracker, self._last_part_at = tracker, time.monotonic()
        self._leader = SpawnedProcess(self._loop, self._pid, channel, self._spawned)
        return self._leader

    def stop(self) -> None:
        if self._pid:
            os.kill(self._pid, signal.SIGKILL)
            if not self._loop.worker_is_busy:  # A busy one may be hanging on a file system.
                os.waitpid(self._pid, 0)
            self._loop.worker = 0
            self._forget()

    def _fork(self, tracker: ProcessTracker) -> socket.socket:
        assert self._account
        self._spawned = memoryview(mmap.mmap(-1, mmap.PAGESIZE)).cast("i")
        ours, theirs = packets.pair()
        with theirs:
            if not (pid := self._loop.fork(self._on_exit)):
                WorkerProcess(theirs, self._spawned, self._account, self._return_files).run(tracker)
        self._loop.keep_worker(pid, self._on_exit)
        self._pid, self._channel, self._tracker = pid, ours, None
        return ours

    def _on_exit(self, code: int) -> None:
        if self._leader:
            self._leader.on_worker_exit(code)
        self._forget()

    def _forget(self) -> None:
        if self._channel:
            self._channel.close()
        self._pid, self._channel = 0, None


class SpawnedProcess:
    """A job's first process, when the worker spawns it. It has the interface of ChildProcess.

    Until the job has started, `pid` is the worker's.
    """

    def __init__(
        self, loop: EventLoop, worker: int, channel: socket.socket, spawned: memoryview
    ) -> None:
        self.pid = worker
        self.result = ChildResult()
        self.has_reported = False
        self.code: int | None = None
        self.lost = False  # The worker died, and took with it whether or how the script ended.
        self._loop = loop
        self._channel: socket.socket | None = channel
        self._spawned = spawned
        loop.worker_is_busy, loop.childless = True, False
        loop.watch(channel.fileno(), self._on_readable)

    @property
    def ended(self) -> bool:
        return self.code is not None and self._channel is None

    @property
    def may_have_begun(self) -> bool:
        return self._spawned[0] != NOT_SPAWNED and not self.result.failure

    def signal(self, number: int = signal.SIGKILL) -> None:
        if self.code is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def on_worker_exit(self, code: int) -> None:
        while self._channel and self._on_readable():
            pass
        self._disconnect()
        self.has_reported = True
        if self.code is not None:
            return
        if (pid := self._spawned[0]) > 0 and self._loop.adopt(pid, self._on_exit):
            self.pid = pid
            return
        self.code, self.lost = code, self.may_have_begun
        if not (self.lost or self.result.failure):
            self.result = ChildResult(because(ReasonKind.STARTER_KILLED))

    def _on_exit(self, code: int) -> None:
        self.code = code

    def _on_readable(self) -> bool:
        assert self._channel
        try:
            data, handles = packets.receive(self._channel, socket.MSG_DONTWAIT)
        except BlockingIOError:
            return False
        except ConnectionResetError:  # The worker died with the request unread.
            data, handles = b"", []
        if not data:
            self._disconnect()
            return True
        result, pid, code, cput, peak = _REPORT.decode(data)
        if result and not self.has_reported:
            self.result = replace(result, handles=tuple(handles)) if handles else result
            self.pid, self.has_reported = pid or self.pid, True
        if code is not None:
            self.code = code
            self._disconnect()
            self._loop.reaped.add(cput, peak)
            self._loop.worker_is_busy = False
            self._loop.look_for_children()
        return True

    def _disconnect(self) -> None:
        if self._channel:
            self._loop.unwatch(self._channel.fileno())
            self._channel = None
