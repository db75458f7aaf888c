"""The processes of one part: starting them, watching their limits, and ending them all."""

import signal
from collections.abc import Callable
from functools import partial
from itertools import count

from torsion.formats.torque.kill_notices import notice_of
from torsion.model.job.run import Usage
from torsion.model.reason_kinds import ReasonKind
from torsion.mom.supervisor import kernel
from torsion.mom.supervisor.containment.process_tracker import ProcessTracker
from torsion.mom.supervisor.containment.usage import LimitViolation, UsageMonitor
from torsion.mom.supervisor.control_socket import ControlConnection
from torsion.mom.supervisor.files import streams
from torsion.mom.supervisor.files.output import FILE_SECONDS, JobOutput
from torsion.mom.supervisor.files.workspace import variables_of
from torsion.mom.supervisor.loop import Loop
from torsion.mom.supervisor.processes import execution
from torsion.mom.supervisor.processes.children import Child, LaunchError, Tell, describe
from torsion.mom.supervisor.processes.starter import Spawned, Starter
from torsion.mom.supervisor.run_record import RunRecord, write_all
from torsion.protocol.attach import Attach, AttachResult
from torsion.protocol.supervisor import LaunchSpec

_UNKILLABLE_SECONDS = 20.0
_EXIT_NOT_FOUND = 127
_KILLED = (-signal.SIGKILL, 128 + signal.SIGKILL)  # the script itself, or its last command


class JobProcesses:
    def __init__(
        self, loop: Loop, plan: LaunchSpec, footprint: RunRecord, enclosure: ProcessTracker
    ) -> None:
        self.meter = UsageMonitor(plan, enclosure)
        self.usage = Usage()
        self.breach: LimitViolation | None = None
        self.leader: Child | Spawned | None = None  # the script's shell, or the interactive one
        self.abandoned = False  # the terminal of an interactive job has gone
        self.open_to_guests = False
        self._loop = loop
        self._plan = plan
        self._footprint = footprint
        self._enclosure = enclosure
        self._task_numbers = count(2)
        self._greeting: streams.Texts = (b"", b"")

    def start(
        self,
        starter: Starter,
        output: JobOutput,
        texts: streams.Texts,
        interrupted: Callable[[], bool],
    ) -> None:
        """`texts` are the prologues' output. Raises Trouble if the script did not start."""
        plan = self._plan
        kernel.adopt_orphans(True)
        self.open_to_guests = True
        if not plan.first or plan.interactive:
            self._greeting = texts
            return

        batch = execution.batch_of(plan, variables_of(plan, self._footprint, {}))

        def run(tell: Tell) -> None:
            execution.enter(plan, self._footprint.account, self._enclosure)
            stdin = execution.open_stdin(plan, batch)
            files, outcome = output.open_in_child(texts)
            tell(outcome)
            execution.run_batch(batch, (stdin, *files))

        while True:
            leader = self.leader = (
                starter.start(plan, batch, output, texts, self._enclosure)
                if starter.wanted
                else Child(self._loop, run, helper=False)
            )
            if not self._loop.until(lambda: self._has_settled() or interrupted(), FILE_SECONDS):
                path = output.streams[0].path
                raise LaunchError(ReasonKind.START_HUNG, path=path, waited_seconds=FILE_SECONDS)
            output.note_opened(leader.outcome)
            if not (reason := leader.outcome.trouble):
                break
            if not output.spool_instead(reason):
                raise LaunchError(ReasonKind(reason.kind), **reason.figures)
            self._loop.until(self._gone, FILE_SECONDS)
        self._enclosure.note_processes([leader.pid])
        self.meter.set_running(True)

    def admit(self, caller: ControlConnection, join: Attach, stdio: list[int]) -> None:
        plan = self._plan
        if not self.open_to_guests:
            return caller.send(AttachResult(1, "the job is not running on this node"))
        if join.leads and (self.leader or not (plan.first and plan.interactive)):
            return caller.send(AttachResult(1, "the job is not waiting for a terminal"))
        task = 1 if join.leads else next(self._task_numbers)
        run = partial(self._run_guest, join, stdio, task)
        try:
            child = Child(self._loop, run, helper=False, on_end=partial(self._see_off, caller))
        except OSError as error:
            return caller.send(AttachResult(1, f"cannot start a process: {describe(error)}"))
        self._enclosure.note_processes([child.pid])
        self.meter.set_running(True)
        if join.leads:
            self.leader = child

        def on_hangup() -> None:
            self.abandoned |= join.leads and child.code is None
            child.signal(signal.SIGHUP)

        caller.on_hangup = on_hangup
        return None

    def check_limits(self) -> None:
        self.usage = self.meter.usage()
        self.breach = self.breach or self.meter.breach(self.usage)

    def signal(self, number: int) -> None:
        self._enclosure.signal(number)

    def end(self, grace: Callable[[], float], since: Callable[[], float]) -> bool:
        """TERM, then KILL once `since` passes `grace`, which may shrink. Whether all are gone."""
        self.open_to_guests = False
        self.meter.set_running(False)
        killed = self.leader is not None and self.leader.code in _KILLED
        if self.leader and not self.leader.settled:
            self.leader.signal()
        if not self._gone():
            self.usage = self.meter.usage()
            self.breach = self.breach or self.meter.kernel_breach(self.usage, killed)
            self.signal(signal.SIGTERM)
            self.meter.set_suspended(False)
            self.signal(signal.SIGCONT)
            if self._plan.interactive and self.leader:
                self.leader.signal(signal.SIGHUP)  # an interactive shell ignores TERM
            while not self._gone() and since() < grace():
                self._loop.until(self._gone, 0.1)
            while not self._gone() and since() < grace() + _UNKILLABLE_SECONDS:
                self._enclosure.kill()
                self._loop.until(self._gone, 0.1)
        self.usage = self.meter.usage()
        self.breach = self.breach or self.meter.kernel_breach(self.usage, killed)
        return self._gone()

    def _has_settled(self) -> bool:
        return self.leader is not None and self.leader.settled

    def _gone(self) -> bool:
        if self.leader and not self.leader.ended:
            return False
        return self._enclosure.empty()

    def _see_off(self, caller: ControlConnection, child: Child) -> None:
        if reason := child.outcome.trouble:
            caller.send(AttachResult(_EXIT_NOT_FOUND, ": ".join(map(str, reason.figures.values()))))
        elif child.code is not None:
            if child.code and self.open_to_guests and not self._plan.first:
                self.check_limits()
            # The script may fail and end before the server can tell the first node why.
            notice = f"job killed: {notice_of(self.breach.reason)}" if self.breach else ""
            status = child.code if child.code >= 0 else 128 - child.code
            caller.send(AttachResult(status, "" if self._plan.first else notice))

    def _run_guest(self, join: Attach, stdio: list[int], task: int, _: Tell) -> None:
        execution.enter(self._plan, self._footprint.account, self._enclosure)
        variables = variables_of(self._plan, self._footprint, join.variables)
        variables[b"PBS_TASKNUM"], variables[b"PBS_VNODENUM"] = b"%d" % task, b"%d" % join.slot
        if join.leads:
            for descriptor, text in zip(stdio[1:], self._greeting, strict=True):
                write_all(descriptor, text)
        execution.run_joined(self._plan, join, variables, stdio)
