"""The fork server, a small process that forks supervisors. It ends with pbs_mom; they do not.

Its stdin is a socket, on which it takes three kinds of request. One is START, with a part's
listening socket and a file that holds its launch spec. One is READ, with a socket for the answer
and a file that holds a question about a user's files. The third is the path of a run record to
recover, with a socket that is closed when that is done.

Copying Python's pages is most of what a new supervisor costs. So a supervisor whose part has ended
cleanly offers to take another, and exits if none comes within a few seconds. The last one stays, so
that a job that comes to an idle node does not wait for those copies.
"""

import gc
import os
import select
import signal
import socket
import sys
import time
from collections import deque
from contextlib import suppress
from typing import NoReturn

import msgspec

from torsion.mom.supervisor import kernel, packets
from torsion.mom.supervisor.containment.cgroup_root import CgroupRoot, create_cgroup_root
from torsion.mom.supervisor.containment.device_fence import can_fence
from torsion.mom.supervisor.containment.pids import SUPERVISOR_NAME
from torsion.mom.supervisor.containment.topology import read_cores
from torsion.mom.supervisor.main import supervise
from torsion.mom.supervisor.processes.children import describe
from torsion.mom.supervisor.processes.worker import STREAM_SECONDS, Worker
from torsion.mom.supervisor.records.recovery import recover
from torsion.protocol.supervisor import READ, START, ForkServerReady, LaunchSpec, LogMessage

_LAUNCH_SPEC = msgspec.msgpack.Decoder(LaunchSpec)
_IDLE_SECONDS = 5.0
_MAX_IDLE = 64


def main() -> None:
    control = socket.socket(fileno=os.dup(0))
    devnull = os.open(os.devnull, os.O_RDWR)
    for stream in (0, 1, 2):
        os.dup2(devnull, stream)
    os.close(devnull)
    # Jobs must not inherit ignored signals. nohup and `&` ignore these for pbs_mom.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python itself ignores these.
        signal.signal(number, lambda *_: None)
    signal.signal(signal.SIGCHLD, _reap)
    os.umask(0o022)
    kernel.name_process(SUPERVISOR_NAME)
    try:
        cgroup_root = create_cgroup_root(*sys.argv[1:])
    except OSError as error:
        control.send(msgspec.msgpack.encode(ForkServerReady(error=describe(error))))
        return
    kernel.adopt_orphans(not cgroup_root.directories)  # Recovery finds orphans this way.
    fences = can_fence(cgroup_root.directories)
    ready = ForkServerReady(cgroup_root.containment, cgroup_root.memory, can_fence=fences)
    control.send(msgspec.msgpack.encode(ready))
    read_cores("/", frozenset(os.sched_getaffinity(0)))  # Every supervisor inherits the result.
    gc.collect()
    gc.freeze()  # Otherwise garbage collection would copy the pages that supervisors share.
    with suppress(ConnectionError):
        _ForkServer(control, cgroup_root).serve()
    cgroup_root.remove()


class _ForkServer:
    def __init__(self, control: socket.socket, cgroup_root: CgroupRoot) -> None:
        self._control = control
        self._cgroup_root = cgroup_root
        # Each supervisor gets its own copy of this.
        self._worker = Worker(cgroup_root.own_procs_files())
        self._pid = os.getpid()
        self._offers, self._offering = packets.pair()
        # This has each idle supervisor's socket, with the time at which it is told to exit.
        self._idle: deque[tuple[float, socket.socket]] = deque()

    def serve(self) -> None:
        idle = self._idle
        while True:
            pause = max(0.0, idle[0][0] - time.monotonic()) if len(idle) > 1 else None
            ready = select.select([self._offers, self._control], [], [], pause)[0]
            if self._offers in ready:
                for descriptor in packets.receive(self._offers)[1]:
                    idle.append(
                        (time.monotonic() + _IDLE_SECONDS, socket.socket(fileno=descriptor))
                    )
            if self._control in ready:
                request, descriptors = packets.receive(self._control)
                if not request:
                    return
                self._hand_over(request, descriptors)
                for descriptor in descriptors:
                    os.close(descriptor)
            while len(idle) > 1 and (len(idle) > _MAX_IDLE or idle[0][0] <= time.monotonic()):
                idle.popleft()[1].close()

    def _hand_over(self, request: bytes, descriptors: list[int]) -> None:
        while self._idle and request != READ:
            with self._idle.pop()[1] as supervisor, suppress(OSError):
                socket.send_fds(supervisor, [request], descriptors)
                return
        try:
            if not os.fork():
                self._become_supervisor(request, descriptors)
        except OSError as error:  # pbs_mom will see the part's socket close.
            if request == START:
                _log_to_mom(descriptors[0], f"it got no supervisor: {describe(error)}")

    def _become_supervisor(self, request: bytes, descriptors: list[int]) -> NoReturn:
        try:
            self._control.close()
            self._offers.close()
            os.setsid()
            if request == READ:
                from torsion.mom.user_files import reader  # Supervisors need not carry it.

                reader.serve(*descriptors)
                os._exit(0)
            while request == START and _run_part(descriptors, self._cgroup_root, self._worker):
                request, descriptors = self._offer()
            self._worker.stop()
            if request not in (START, b""):
                recover(os.fsdecode(request), self._cgroup_root, self._pid)
            if os.getppid() != self._pid:
                self._cgroup_root.remove()
        finally:
            os._exit(0)

    def _offer(self) -> tuple[bytes, list[int]]:
        """Offers this supervisor for reuse. Returns the next request, or an empty one to exit."""
        ours, theirs = packets.pair()
        with ours, suppress(OSError):
            with theirs:
                socket.send_fds(self._offering, [b"idle"], [theirs.fileno()])
            if not select.select([ours], [], [], STREAM_SECONDS)[0]:
                self._worker.stop()  # An idle node must have no process that belongs to a user.
            return packets.receive(ours)
        return b"", []


def _run_part(descriptors: list[int], cgroup_root: CgroupRoot, worker: Worker) -> bool:
    """Returns whether this process can be reused for another part."""
    listener, file = descriptors
    spec = _LAUNCH_SPEC.decode(packets.read_memfd(file))
    listening = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET, 0, listener)
    return supervise(spec, listening, cgroup_root, worker)


def _log_to_mom(listener: int, text: str) -> None:
    """Uses pbs_mom's connection, which is the first one that waits on a part's socket."""
    with (
        suppress(OSError),
        socket.socket(fileno=os.dup(listener)) as listening,
        listening.accept()[0] as connection,
    ):
        connection.send(msgspec.msgpack.encode(LogMessage(text)))


def _reap(*_: object) -> None:
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
