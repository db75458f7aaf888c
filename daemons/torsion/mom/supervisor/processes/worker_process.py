"""The worker's own process, and what it and its supervisor say to each other. See `worker`."""

import gc
import os
import signal
import socket
from contextlib import suppress
from typing import NamedTuple, NoReturn

import msgspec
from msgspec.structs import replace

from torsion.model.record import Record
from torsion.mom.supervisor import kernel, packets
from torsion.mom.supervisor.containment.pinning import pin
from torsion.mom.supervisor.containment.process_tracker import ProcessTracker
from torsion.mom.supervisor.files.streams import Stream, StreamTexts, open_all
from torsion.mom.supervisor.processes import execution, login_limits, simple_command
from torsion.mom.supervisor.processes.children import ChildResult, switch_user, work_and_exit
from torsion.mom.supervisor.records.run_record import Account
from torsion.protocol.supervisor import LaunchSpec

IN_MEMFD = b"memfd"  # This packet stands for a request that is in its first descriptor.
NOT_SPAWNED, _SPAWNING = 0, -1
_CHILD = (signal.SIGCHLD,)


class PartSetting(Record, frozen=True):
    """What stays the same while the members of a series use one set of cgroups."""

    spec: LaunchSpec
    cores: list[int]
    procs_files: dict[str, str]


class SpawnRequest(Record, frozen=True, array_like=True):
    """It comes with a descriptor for each of `procs_files`, and the output tail's pipe if any."""

    part: PartSetting | None  # This is None if it is that of the last request.
    names: tuple[str, str, str, str]  # the spec's stem, job_name, directory and stdin
    batch: execution.BatchCommand
    streams: list[Stream]
    texts: StreamTexts
    quiet_seconds: float  # A job that ends sooner has its start and its end reported together.


class SpawnReport(NamedTuple):
    result: ChildResult | None  # This is None if the start has been reported before.
    pid: int = 0
    code: int | None = None  # This and the usage are set once the job has ended.
    cput: float = 0.0
    peak: int = 0


_encode = msgspec.msgpack.Encoder().encode
_REQUEST = msgspec.msgpack.Decoder(SpawnRequest)


def _inherited(limits_file: int) -> tuple[object, ...]:
    """What a job inherits from the worker, and the user can change from outside, as with `renice`.

    The user cannot change its OOM score, since its files in /proc belong to root.
    """
    priorities = os.getpriority(os.PRIO_PROCESS, 0), os.sched_getscheduler(0), kernel.io_priority()
    return priorities, os.sched_getaffinity(0), os.pread(limits_file, 4096, 0)


class WorkerProcess:
    """Any error ends it.

    `spawned` is memory that it shares with the supervisor. It says there that it is about to spawn
    a job, and then the job's pid. So whenever it is killed, the supervisor knows how far it got.
    """

    def __init__(
        self,
        channel: socket.socket,
        spawned: memoryview,
        account: Account,
        return_files: dict[str, str],
    ) -> None:
        self._channel = channel
        self._spawned = spawned
        self._account = account
        self._return_paths = return_files
        self._return_files: dict[str, int] = {}
        # These have the descriptor and the path by which it enters, or leaves, each cgroup.
        self._entries: list[tuple[int, str]] = []
        self._exits: list[tuple[int, str]] = []
        self._all_cores = os.sched_getaffinity(0)

    def run(self, tracker: ProcessTracker) -> NoReturn:
        work_and_exit(lambda _: self._serve(tracker), lambda x: self._send(SpawnReport(x)))

    def _serve(self, tracker: ProcessTracker) -> None:
        # Otherwise a collected object could close a descriptor number that has been reused.
        gc.freeze()
        for descriptor in {*map(int, os.listdir("/proc/self/fd"))} - {0, 1, 2}:
            if descriptor != self._channel.fileno():
                with suppress(OSError):
                    os.close(descriptor)
        # A user's `pkill` must not end the worker. It ends when the supervisor disconnects.
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        kernel.name_process(b"pbs_worker")
        self._return_files = {
            name: os.open(path, os.O_WRONLY) for name, path in self._return_paths.items()
        }
        limits = os.open("/proc/self/limits", os.O_RDONLY)
        tracker.set_inherited_limits()
        login_limits.apply(self._account)
        switch_user(self._account)
        kernel.forbid_tracing()  # Its descriptors would let a job leave its cgroups.
        inherited = _inherited(limits)
        while True:
            data, descriptors = packets.receive(self._channel)
            if not data or _inherited(limits) != inherited:
                return  # The supervisor repeats its request to a new worker.
            data = packets.read_memfd(descriptors.pop(0)) if data == IN_MEMFD else data
            request = _REQUEST.decode(data)
            if request.part:
                part = request.part
                descriptors = self._take_cgroups(part.procs_files, descriptors)
            self._follow(*self._spawn(part, request, descriptors), request.quiet_seconds)

    def _take_cgroups(self, procs_files: dict[str, str], descriptors: list[int]) -> list[int]:
        """Returns the descriptors that are for something else."""
        for descriptor, _ in self._entries:
            os.close(descriptor)
        self._entries = list(zip(descriptors, procs_files.values(), strict=False))
        self._exits = [(self._return_files[name], self._return_paths[name]) for name in procs_files]
        return descriptors[len(procs_files) :]

    def _spawn(
        self, part: PartSetting, request: SpawnRequest, tail_pipe: list[int]
    ) -> tuple[int, ChildResult]:
        stem, job_name, directory, input_path = request.names
        spec = replace(
            part.spec, stem=stem, job_name=job_name, directory=directory, stdin=input_path
        )
        execution.set_umask_and_directory(spec, self._account)
        # The cgroups come first, since the owner may name a fenced device as a stream.
        kernel.move_to_cgroups(self._entries)
        stdin = execution.open_stdin(spec, request.batch)
        files, result = open_all(spec, request.streams, request.texts, [*tail_pipe, -1][0])
        if part.cores:
            pin(part.cores)
        self._spawned[0] = _SPAWNING
        pid = self._spawned[0] = simple_command.spawn(request.batch, (stdin, *files))
        try:
            kernel.move_to_cgroups(self._exits)
            if part.cores:
                pin(self._all_cores)
            os.chdir("/")
            for descriptor in {stdin, *files, *tail_pipe}:
                os.close(descriptor)
        except OSError:  # The job has started all the same, and the supervisor will adopt it.
            self._send(SpawnReport(result, pid))
            raise
        return pid, result

    def _follow(self, pid: int, result: ChildResult | None, quiet_seconds: float) -> None:
        ended = 0
        if quiet_seconds:
            signal.sigtimedwait(_CHILD, quiet_seconds)
            ended, status, used = os.wait4(pid, os.WNOHANG)
        if not ended:
            self._send(SpawnReport(result, pid))
            _, status, used = os.wait4(pid, 0)
            signal.sigtimedwait(_CHILD, 0)
            result = None
        code, cput = os.waitstatus_to_exitcode(status), used.ru_utime + used.ru_stime
        self._send(SpawnReport(result, pid, code, cput, used.ru_maxrss * 1024))

    def _send(self, report: SpawnReport) -> None:
        handles = report.result.handles if report.result else ()
        packets.send_data(self._channel, _encode(report), handles)
        for handle in handles:
            os.close(handle)
