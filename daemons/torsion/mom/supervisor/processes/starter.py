"""Starting a stream of short jobs without a fork for each.

A fork of Python costs more than a short job does, and posix_spawn copies nothing, but it cannot
change the user. So a supervisor that gets one account's jobs in quick succession keeps a child
that has become that user: the starter. It opens each job's files, steps into its cgroups for the
moment of the spawn, and waits for it. If the starter is killed, the supervisor adopts the job.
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
from torsion.mom.supervisor.containment.process_tracker import ProcessTracker, oom_score_for
from torsion.mom.supervisor.files.output import JobOutput
from torsion.mom.supervisor.files.streams import Stream, Texts, open_all
from torsion.mom.supervisor.loop import Loop
from torsion.mom.supervisor.processes import execution
from torsion.mom.supervisor.processes.children import ChildResult, become, work_and_exit
from torsion.mom.supervisor.run_record import Account
from torsion.protocol.supervisor import LaunchSpec

STREAM_SECONDS = 10.0  # between starts, beyond which a starter is not worth its memory


class _Order(Record, frozen=True):
    """With it come a descriptor for each of `doors`, and the tail's if there is one."""

    plan: LaunchSpec
    batch: execution.Batch
    streams: list[Stream]
    texts: Texts
    doors: dict[str, str]
    cores: list[int]


class _Began(Message, frozen=True, tag="_Began"):
    outcome: ChildResult
    pid: int = 0  # none if there was trouble


class _Exited(Message, frozen=True, tag="_Exited"):
    """Told before the process is reaped, so that its status is never in the starter alone."""

    code: int


class _Reaped(Message, frozen=True, tag="_Reaped"):
    cput: float
    peak: int


_ORDER = msgspec.msgpack.Decoder(_Order)
_NEWS = msgspec.msgpack.Decoder(_Began | _Exited | _Reaped)


class Starter:
    """The supervisor's end, which lasts from one part to the next."""

    def __init__(self, exits: dict[str, str]) -> None:
        self.wanted = False
        self._exits = exits
        self._may_leave = all(os.access(path, os.W_OK) for path in exits.values())
        self._account: Account | None = None
        self._asked_at = -inf
        self._oom_score = 0
        self._pid = 0
        self._channel: socket.socket | None = None
        self._leader: Spawned | None = None

    def attach(self, loop: Loop) -> None:
        """Called first for each part."""
        self._loop, self._leader = loop, None
        if self._pid:
            loop.keep_starter(self._pid, self._on_exit)

    def consider(self, plan: LaunchSpec, account: Account, has_epilogues: bool) -> None:
        now = time.monotonic()
        in_a_stream = account == self._account and now - self._asked_at < STREAM_SECONDS
        self._account, self._asked_at = account, now
        # A process cannot undo its limits, and an epilogue may look for what the user left behind.
        needs_a_fork = plan.rlimits or plan.nice > 0 or plan.interactive or has_epilogues
        self.wanted = in_a_stream and plan.first and self._may_leave and not needs_a_fork
        # Its jobs inherit its OOM score, which it cannot change once it has become the user.
        score = oom_score_for(plan.memory)
        if not self.wanted or score != self._oom_score:
            self.dismiss()
        self._oom_score = score

    def start(
        self,
        plan: LaunchSpec,
        batch: execution.Batch,
        output: JobOutput,
        texts: Texts,
        enclosure: ProcessTracker,
    ) -> "Spawned":
        self._loop.reap()
        channel, doors = self._channel or self._fork(enclosure), enclosure.doors
        plan = replace(plan, variables={}, imposed={})  # the batch has them
        order = _Order(plan, batch, output.streams, texts, doors, enclosure.cores)
        opened = []
        try:
            opened.append(packets.enclose(msgspec.msgpack.encode(order)))
            for path in doors.values():
                opened.append(os.open(path, os.O_WRONLY))
            inlet = [output.inlet] if output.inlet >= 0 else []
            socket.send_fds(channel, [b"order"], [*opened, *inlet])
        finally:
            for descriptor in opened:
                os.close(descriptor)
        self._leader = Spawned(self._loop, self._pid, channel)
        return self._leader

    def dismiss(self) -> None:
        if self._pid:
            os.kill(self._pid, signal.SIGKILL)
            if not self._loop.starter_is_busy:  # else it may hang on a file system
                os.waitpid(self._pid, 0)
            self._loop.starter = 0
            self._forget()

    def _fork(self, enclosure: ProcessTracker) -> socket.socket:
        assert self._account
        ours, theirs = packets.pair()
        with theirs:
            if not (pid := self._loop.fork(self._on_exit)):
                _Spawner(theirs, self._account, self._exits).live(enclosure)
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


class Spawned:
    """A job's first process, as a Child would show it. Until it is there, the starter stands in."""

    def __init__(self, loop: Loop, starter: int, channel: socket.socket) -> None:
        self.pid = starter
        self.outcome = ChildResult()
        self.settled = False
        self.code: int | None = None
        self.lost = False  # the starter died before it said whether the script had begun
        self._loop = loop
        self._channel: socket.socket | None = channel
        loop.starter_is_busy, loop.childless = True, False
        loop.watch(channel.fileno(), self._listen)

    @property
    def ended(self) -> bool:
        return self.code is not None and self._channel is None

    def signal(self, number: int = signal.SIGKILL) -> None:
        if self.code is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def on_starter_exit(self, code: int) -> None:
        while self._channel and self._listen():
            pass
        self._hang_up()
        self.lost, self.settled = not self.settled, True
        if self.code is None and not self._loop.adopt(self.pid, self._on_exit):
            self.code = code

    def _on_exit(self, code: int) -> None:
        self.code = code

    def _listen(self) -> bool:
        assert self._channel
        try:
            data, handles = packets.receive(self._channel, socket.MSG_DONTWAIT)
        except BlockingIOError:
            return False
        except ConnectionResetError:  # it died with the order unread
            data, handles = b"", []
        match data and _NEWS.decode(data):
            case _Began(outcome, pid):
                if not self.settled:
                    self.outcome = replace(outcome, handles=tuple(handles))
                    self.pid, self.settled = pid or self.pid, True
            case _Exited(code):
                self.code = code
            case _Reaped(cput, peak):
                self._hang_up()
                self._loop.count(cput, peak)
                self._loop.starter_is_busy = False
                self._loop.reap()
            case _:
                self._hang_up()
        return True

    def _hang_up(self) -> None:
        if self._channel:
            self._loop.unwatch(self._channel.fileno())
            self._channel = None


class _Spawner:
    """The starter itself. Any trouble ends it."""

    def __init__(self, channel: socket.socket, account: Account, exits: dict[str, str]) -> None:
        self._channel = channel
        self._account = account
        self._exit_paths = exits
        self._exits: dict[str, int] = {}
        self._all_cores = os.sched_getaffinity(0)

    def live(self, enclosure: ProcessTracker) -> NoReturn:
        work_and_exit(lambda _: self._serve(enclosure), lambda outcome: self._tell(_Began(outcome)))

    def _serve(self, enclosure: ProcessTracker) -> None:
        gc.freeze()  # what is collected must not close a number that has been used again
        for descriptor in {*map(int, os.listdir("/proc/self/fd"))} - {0, 1, 2}:
            if descriptor != self._channel.fileno():
                with suppress(OSError):
                    os.close(descriptor)
        # A user's `pkill` must not end it. It ends when the supervisor hangs up.
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        kernel.name_process(b"pbs_starter")
        self._exits = {name: os.open(path, os.O_WRONLY) for name, path in self._exit_paths.items()}
        enclosure.restrain()
        become(self._account)
        kernel.forbid_tracing()  # it holds the way out of the job's cgroups
        while descriptors := packets.receive(self._channel)[1]:
            file, *others = descriptors
            self._await(self._start(_ORDER.decode(packets.take(file)), others))

    def _await(self, pid: int) -> None:
        end = os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
        assert end
        self._tell(_Exited(end.si_status if end.si_code == os.CLD_EXITED else -end.si_status))
        used = os.wait4(pid, 0)[2]
        self._tell(_Reaped(used.ru_utime + used.ru_stime, used.ru_maxrss * 1024))

    def _start(self, order: _Order, descriptors: list[int]) -> int:
        plan, doors = order.plan, descriptors[: len(order.doors)]
        inlet = descriptors[-1] if len(descriptors) > len(doors) else -1
        execution.take_place(plan, self._account)
        stdin = execution.open_stdin(plan, order.batch)
        files, outcome = open_all(plan, order.streams, order.texts, inlet)
        for door, path in zip(doors, order.doors.values(), strict=True):
            kernel.write_open(door, path, 0)
        if order.cores:
            os.sched_setaffinity(0, order.cores)
        pid = execution.spawn_batch(order.batch, (stdin, *files))
        try:
            for controller in order.doors:
                kernel.write_open(self._exits[controller], self._exit_paths[controller], 0)
            if order.cores:
                os.sched_setaffinity(0, self._all_cores)
            os.chdir("/")
            for descriptor in {stdin, *files, *descriptors}:
                os.close(descriptor)
        finally:
            self._tell(_Began(outcome, pid), outcome.handles)
        for handle in outcome.handles:
            os.close(handle)
        return pid

    def _tell(self, news: _Began | _Exited | _Reaped, handles: tuple[int, ...] = ()) -> None:
        packets.send(self._channel, news, handles)
