"""One step's processes on this node, from the first one's start until all have gone."""

import signal
import time
from collections.abc import Callable
from math import inf

from msgspec.structs import replace

from torsion.model.job.step import Step, StepEnd
from torsion.mom.supervisor.containment.pids import ProcessId
from torsion.mom.supervisor.containment.step_tracker import StepTracker
from torsion.mom.supervisor.processes import signals
from torsion.mom.supervisor.processes.children import ChildProcess
from torsion.protocol.steps import StepMembership

# A step whose other processes have not come by then is over. Their starter must have died.
_ARRIVAL_SECONDS = 60.0
_SAMPLE_SECONDS = 1.0
_LIMITED_SAMPLE_SECONDS = 0.25
_ENDING_SECONDS = 0.05
_LEFTOVER_SECONDS = 0.2  # A `tee` that a process left behind may still be writing its last lines.


class RunningShare:
    def __init__(
        self, record: Step, membership: StepMembership, tracker: StepTracker, kill_delay: int
    ) -> None:
        self.record = record
        self.tracker = tracker
        self.has_terminal = False
        self._membership = membership
        self._kill_delay = kill_delay
        self._began = self._changed_at = time.monotonic()
        self._started = 0
        self._running: dict[ChildProcess, Callable[[], None]] = {}  # with what tells its caller
        self._handlers: list[ProcessId] = []  # They handle a signal that has been sent.
        self._early_signals: list[int] = []
        self._kill_at = inf
        tracker.limit_memory(membership.memory)

    def add(self, child: ChildProcess, tell_caller: Callable[[], None]) -> None:
        self._started += 1
        self._running[child] = tell_caller
        self._changed_at = time.monotonic()
        self.tracker.add_session(child.pid)

    def signal(self, number: int, is_warning: bool = False) -> None:
        if number == signal.SIGKILL:
            self._kill_at = 0.0
            self._note_end(StepEnd.CANCELLED)
            self._kill()
        elif self._is_starting():  # Until its exec, a child would handle it as a supervisor does.
            self._early_signals = [*self._early_signals[-8:], number]
        else:
            handlers = signals.deliver(self.tracker.pids(), number, is_warning)
            self._handlers = list({*handlers, *(each for each in self._handlers if each.alive)})

    def stop(self, cause: StepEnd, number: int, grace: float = inf) -> None:
        """Sends the signal, and SIGKILL after the grace time."""
        if not self.record.end:
            self._note_end(cause)
            self._kill_at = min(self._kill_at, time.monotonic() + grace)
            self.signal(number)
            for child in self._running if self.has_terminal else ():
                child.signal(signal.SIGHUP)  # An interactive shell ignores SIGTERM.

    def seconds_until_check(self) -> float:
        waits_for_end = self._handlers or self._kill_at < inf or self._early_signals
        if waits_for_end and (self._early_signals or not self._has_live_child()):
            return _ENDING_SECONDS
        limited = self._membership.memory or self._membership.seconds
        return _LIMITED_SAMPLE_SECONDS if limited or waits_for_end else _SAMPLE_SECONDS

    def check(self) -> None:
        """Measures the step, and enforces its limits."""
        self._measure()
        now = time.monotonic()
        if self.tracker.memory_excess():
            self.stop(StepEnd.MEMORY, signal.SIGKILL)
        elif 0 < self._membership.seconds < now - self._began:
            self.stop(StepEnd.TIME, signal.SIGTERM, self._kill_delay)
        while self._early_signals and not self._is_starting():
            self.signal(self._early_signals.pop(0))
        if now >= self._kill_at:
            self._kill()

    def settle(self) -> Callable[[], None]:
        """Takes note of the processes that have ended. Returns what tells their callers."""
        ended = [child for child in self._running if child.ended]
        if any((child.code or 0) < 0 for child in ended) and signals.any_alive(self._handlers):
            # A shell died of a signal that its program handles, and more output is to come.
            ended = [child for child in ended if (child.code or 0) >= 0]
        for child in ended:
            self.tracker.reaped.add(*child.used)
            self.record = replace(self.record, status=max(self.record.status, child.status))
            self._changed_at = time.monotonic()
        callers = [self._running.pop(child) for child in ended]
        if self._membership.ends_whole and self._has_run():
            self._kill_at = min(self._kill_at, time.monotonic() + _LEFTOVER_SECONDS)

        def tell_callers() -> None:
            for tell_caller in callers:
                tell_caller()

        return tell_callers

    def is_over(self) -> bool:
        return self._has_run() and self.tracker.empty()

    def finish(self) -> Step:
        """Removes the step's cgroup, and returns its final record."""
        self._measure()
        self.tracker.remove()
        return replace(self.record, ended_at=time.time(), processes=self._started)

    def _has_run(self) -> bool:
        all_came = self._started >= self._membership.processes or bool(self.record.end)
        gave_up = time.monotonic() - self._changed_at > _ARRIVAL_SECONDS
        return not self._running and (all_came or gave_up)

    def _has_live_child(self) -> bool:
        return any(not child.ended for child in self._running)

    def _is_starting(self) -> bool:
        return any(not child.has_reported for child in self._running)

    def _note_end(self, cause: StepEnd) -> None:
        if self._running and not self.record.end:  # Otherwise only what it left behind is ended.
            self.record = replace(self.record, end=cause.value)

    def _kill(self) -> None:
        for child in self._running:
            child.signal()
        self.tracker.kill()

    def _measure(self) -> None:
        usage = self.tracker.measure()
        self.record = replace(self.record, cput=round(usage.cput, 3), mem=usage.mem)
