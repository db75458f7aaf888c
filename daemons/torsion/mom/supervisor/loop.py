"""A supervisor's event loop. It blocks nowhere else, so it obeys commands whatever hangs."""

import os
import select
import signal
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from heapq import heappop, heappush
from itertools import count
from math import inf

from torsion.mom.supervisor import kernel
from torsion.mom.supervisor.containment.pids import PidFile


class ReapedUsage:
    """What processes that have ended used: their CPU seconds, and the largest one's peak bytes."""

    def __init__(self) -> None:
        self.cput = 0.0
        self.peak = 0

    def add(self, cput: float, peak: int) -> None:
        self.cput += cput
        self.peak = max(self.peak, peak)


class EventLoop:
    def __init__(self, pid_file: PidFile | None = None) -> None:
        self._pid_file = pid_file
        self.terminated = False
        self.childless = True  # An idle worker does not count as a child.
        self.reaped = ReapedUsage()  # This counts only the job's own processes.
        self.last_reaped = (0.0, 0)  # An exit callback finds its own child's usage here.
        self.helpers: set[int] = set()  # These children work for the supervisor, not the job.
        self.worker = 0  # The worker's usage is not the job's, although that of its children is.
        self.worker_is_busy = False
        self._adopts_orphans = False
        self._proc_files = kernel.OpenFiles()
        self._poll = select.poll()
        self._readers: dict[int, Callable[[], object]] = {}
        self._exit_callbacks: dict[int, Callable[[int], None]] = {}
        self._timers: list[tuple[float, int, Callable[[], None]]] = []  # a heap
        self._timer_numbers = count()
        self._wakeup, self._wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(self._wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGTERM, self._on_terminate)
        self.watch(self._wakeup, self._on_signal)

    def close(self) -> bool:
        """Returns whether the process is reusable: it has no child, reader or pending SIGTERM."""
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.set_wakeup_fd(-1)
        self.unwatch(self._wakeup)
        os.close(self._wakeup)
        os.close(self._wake)
        self._timers.clear()
        self._proc_files.close()
        return self.childless and not self._readers and not self.terminated

    def watch(self, descriptor: int, on_readable: Callable[[], object]) -> None:
        self._readers[descriptor] = on_readable
        self._poll.register(descriptor, select.POLLIN)

    def unwatch(self, descriptor: int) -> None:
        del self._readers[descriptor]
        self._poll.unregister(descriptor)

    def after(self, seconds: float, action: Callable[[], None]) -> None:
        heappush(self._timers, (time.monotonic() + seconds, next(self._timer_numbers), action))

    def fork(self, on_exit: Callable[[int], None]) -> int:
        """Works as os.fork does. `on_exit` gets the exit code, or the negated signal."""
        if pid := os.fork():
            self._exit_callbacks[pid] = on_exit
            self.childless = False
        else:
            signal.set_wakeup_fd(-1)
            # If a child that hangs kept the supervisor's sockets open, pbs_mom would miss its exit.
            for descriptor in self._readers:
                os.close(descriptor)
        return pid

    def adopt_orphans(self, adopt: bool) -> None:
        if adopt != self._adopts_orphans:
            kernel.adopt_orphans(adopt)
            self._adopts_orphans = adopt

    def note_processes(self, pids: Iterable[int]) -> None:
        if self._pid_file:
            self._pid_file.add(pids)

    def keep_worker(self, pid: int, on_exit: Callable[[int], None]) -> None:
        self.worker, self._exit_callbacks[pid] = pid, on_exit

    def adopt(self, pid: int, on_exit: Callable[[int], None]) -> bool:
        """Watches a process for its exit. Returns False unless it has become our child."""
        try:
            os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        except ChildProcessError:
            return False
        self._exit_callbacks[pid] = on_exit
        return True

    def run_until(self, done: Callable[[], object], seconds: float = inf) -> bool:
        """Serves events until `done` is true. Returns False if the time ran out first."""
        deadline = time.monotonic() + seconds
        while not done():
            now = time.monotonic()
            if now >= deadline:
                return False
            wake = min(deadline, self._timers[0][0] if self._timers else now + 3600)
            self.run_once(max(0.0, wake - now))
        return True

    def run_once(self, seconds: float = 0.0) -> None:
        for descriptor, _ in self._poll.poll(seconds * 1000):
            if reader := self._readers.get(descriptor):
                reader()
        now = time.monotonic()
        while self._timers and self._timers[0][0] <= now:
            heappop(self._timers)[2]()

    def reap(self) -> None:
        while True:
            try:
                pid, status, used = os.wait4(-1, os.WNOHANG)
            except ChildProcessError:
                self.childless = True
                return
            if not pid:
                break
            self.last_reaped = used.ru_utime + used.ru_stime, used.ru_maxrss * 1024
            if pid == self.worker:
                self.worker = 0
            elif pid in self.helpers:
                self.helpers.remove(pid)
            else:
                self.reaped.add(*self.last_reaped)
            if on_exit := self._exit_callbacks.pop(pid, None):
                on_exit(os.waitstatus_to_exitcode(status))
        if self.worker:
            os.kill(self.worker, signal.SIGCONT)  # Its user may have stopped it.
            self.look_for_children()

    def look_for_children(self) -> None:
        """While there is a worker, only /proc can tell whether there are other children too."""
        if self.worker and not (self.childless or self.worker_is_busy):
            children = self._proc_files.read("/proc/thread-self/children")
            self.childless = children.split() == [b"%d" % self.worker]

    def _on_terminate(self, *_: object) -> None:
        self.terminated = True

    def _on_signal(self) -> None:
        with suppress(BlockingIOError):
            os.read(self._wakeup, 512)
        self.reap()
