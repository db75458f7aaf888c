"""Starts the processes of one part, checks their limits, and ends them all."""

import signal
import time
from collections.abc import Callable
from functools import partial
from itertools import count

from torsion.formats.torque.kill_notices import notice_of
from torsion.model.job.run import Usage
from torsion.model.job.spec import Environment
from torsion.model.job.step import SignalTarget
from torsion.model.reason_kinds import ReasonKind
from torsion.mom.supervisor.containment.pids import ProcessId
from torsion.mom.supervisor.containment.process_tracker import ProcessTracker
from torsion.mom.supervisor.containment.usage import LimitViolation, UsageMonitor
from torsion.mom.supervisor.control_socket import ControlConnection
from torsion.mom.supervisor.files import streams
from torsion.mom.supervisor.files.output import FILE_SECONDS, JobOutput
from torsion.mom.supervisor.loop import EventLoop
from torsion.mom.supervisor.processes import execution, signals
from torsion.mom.supervisor.processes.children import (
    EXIT_NOT_FOUND,
    ChildProcess,
    LaunchError,
    SendResult,
    describe,
)
from torsion.mom.supervisor.processes.environment import attached_environment, environment_of
from torsion.mom.supervisor.processes.worker import SpawnedProcess, Worker
from torsion.mom.supervisor.records.run_record import RunRecord, write_all
from torsion.mom.supervisor.steps.part_steps import PartSteps
from torsion.mom.supervisor.steps.task_port import TaskPort, become_manager
from torsion.protocol.attach import Attach, AttachResult
from torsion.protocol.supervisor import LaunchSpec

_UNKILLABLE_SECONDS = 20.0
_QUIET_SECONDS = 0.2
_THAW_SECONDS = 1.0
# These exit codes mean that SIGKILL ended the script itself, or its last command.
_KILLED = (-signal.SIGKILL, 128 + signal.SIGKILL)


class JobProcesses:
    def __init__(
        self,
        loop: EventLoop,
        spec: LaunchSpec,
        record: RunRecord,
        tracker: ProcessTracker,
        task_port: TaskPort,
        variables: Environment,
    ) -> None:
        self.monitor = UsageMonitor(spec, tracker)
        self.steps = PartSteps(loop, spec, tracker)
        self.usage = Usage()
        self.violation: LimitViolation | None = None
        # The leader is the script's shell, or the shell of an interactive job.
        self.leader: ChildProcess | SpawnedProcess | None = None
        self.abandoned = False  # The terminal of an interactive job has gone.
        self.accepts_attach = False
        self._loop = loop
        self._spec = spec
        self._record = record
        self._tracker = tracker
        self._variables = variables
        self._task_numbers = count(2)
        self._task_port = task_port
        self._handlers: set[ProcessId] = set()  # These handle a signal that the job was sent.
        self._fatal_codes: set[int] = set()  # A shell that died of such a signal has one of these.
        self._prologue_output: streams.StreamTexts = (b"", b"")

    def start(
        self,
        worker: Worker,
        output: JobOutput,
        texts: streams.StreamTexts,
        interrupted: Callable[[], bool],
        quietly: bool = False,
    ) -> None:
        """Starts the script, or raises LaunchError. `texts` are the prologues' output.

        If it is started `quietly` and ends within a moment, this returns only after its end.

        A sister or an interactive job has no script, and only begins to accept attaching processes.
        """
        spec = self._spec
        self._loop.adopt_orphans(True)
        self.accepts_attach, variables = True, self._variables
        if b"PBS_MOMPORT" in spec.imposed:
            port = b"%d" % self._task_port.serve(partial(self._run_task_manager, output))
            spec.imposed[b"PBS_MOMPORT"] = variables[b"PBS_MOMPORT"] = port
        if not spec.first or spec.interactive:
            self._prologue_output = texts
            return

        batch = execution.batch_of(spec, variables)
        quiet_seconds = _QUIET_SECONDS if quietly and worker.wanted else 0.0

        def run(send_result: SendResult) -> None:
            self._tracker.enter()
            execution.become_owner(spec, self._record.account)
            stdin = execution.open_stdin(spec, batch)
            files, result = output.open_in_child(texts)
            send_result(result)
            execution.run_batch(batch, (stdin, *files))

        for tries in count():
            began = time.monotonic()
            leader = self.leader = (
                worker.start(spec, batch, output, texts, self._tracker, quiet_seconds)
                if worker.wanted
                else ChildProcess(self._loop, run, helper=False)
            )
            if quiet_seconds:  # The script may be running, and so must not be killed unwarned.
                self._loop.run_until(self._leader_has_reported, 2 * quiet_seconds)
            if not (leader.has_reported or self._wait_for_start(interrupted)):
                path = output.streams[0].path
                raise LaunchError(ReasonKind.START_HUNG, path=path, waited_seconds=FILE_SECONDS)
            reason = leader.result.failure
            if reason and reason.kind == ReasonKind.STARTER_KILLED and not (tries or interrupted()):
                continue  # The worker has gone without starting anything, so another one may.
            output.note_opened(leader.result)
            if not reason:
                break
            if not output.spool_instead(leader.result):
                raise LaunchError(ReasonKind(reason.kind), **reason.figures)
            self._loop.run_until(self._all_ended, FILE_SECONDS)
        self._tracker.note_processes([leader.pid])
        self.monitor.set_running(True, since=began if quiet_seconds else None)

    def _wait_for_start(self, interrupted: Callable[[], bool]) -> bool:
        """It waits in two stretches, since a freeze of the node could use up all of the first."""
        return any(
            self._loop.run_until(lambda: self._leader_has_reported() or interrupted(), seconds)
            for seconds in (FILE_SECONDS - _THAW_SECONDS, _THAW_SECONDS)
        )

    def attach(self, client: ControlConnection, attach: Attach, files: list[int]) -> None:
        if attach.leads:
            self._attach_leader(client, attach, files)
        else:
            run = partial(self._run_attached, attach, files, next(self._task_numbers))
            self.steps.start(client, attach, run, self._result_of)
            self.monitor.set_running(True)

    def check_limits(self) -> None:
        self.usage = self.monitor.usage()
        self.violation = self.violation or self.monitor.violation(self.usage)
        if not self.monitor.suspended and (due := self.monitor.warning.take(self.usage.walltime)):
            self.signal(due.number, due.target, is_warning=True)

    def signal(self, number: int, target: str = SignalTarget.JOB, is_warning: bool = False) -> None:
        if target == SignalTarget.SCRIPT:
            if self.leader and self.leader.code is None:
                self._signal_processes([self.leader.pid], number, is_warning)
            return
        self.steps.signal_all(number)
        if target != SignalTarget.STEPS:
            self._signal_processes(self._pids_outside_steps(), number, is_warning)

    def script_is_over(self) -> bool:
        """If a signal ended the script's shell, the programs that handle it may first finish."""
        if not (self.leader and self.leader.ended):
            return False
        return not (self.leader.code in self._fatal_codes and signals.any_alive(self._handlers))

    def end(self, number: int, grace: Callable[[], float], elapsed: Callable[[], float]) -> bool:
        """Sends the signal, and SIGKILL once `elapsed` passes `grace`, which may shrink meanwhile.

        Returns whether all processes have ended.
        """
        self.accepts_attach = False
        self._task_port.stop_serving()
        self.monitor.set_running(False)
        killed = self.leader is not None and self.leader.code in _KILLED
        if self.leader and not self.leader.has_reported:
            self.leader.signal()
        if not self._all_ended():
            self.usage = self.monitor.usage()
            self.violation = self.violation or self.monitor.kernel_violation(self.usage, killed)
            outside_steps = self._pids_outside_steps()
            self.steps.stop_all(number)
            signals.deliver(outside_steps, number)
            self.monitor.set_suspended(False)
            self._tracker.signal(signal.SIGCONT)
            if self._spec.interactive and self.leader:
                self.leader.signal(signal.SIGHUP)  # An interactive shell ignores SIGTERM.
            while not self._all_ended() and elapsed() < grace():
                self._loop.run_until(self._all_ended, 0.1)
            while not self._all_ended() and elapsed() < grace() + _UNKILLABLE_SECONDS:
                self._tracker.kill()
                self._loop.run_until(self._all_ended, 0.1)
        self.steps.finish_all()
        self.usage = self.monitor.usage()
        self.violation = self.violation or self.monitor.kernel_violation(self.usage, killed)
        return self._all_ended()

    def _leader_has_reported(self) -> bool:
        return self.leader is not None and self.leader.has_reported

    def _all_ended(self) -> bool:
        if self.leader and not self.leader.ended:
            return False
        return self._tracker.empty()

    def _pids_outside_steps(self) -> list[int]:
        in_steps = self.steps.pids()
        return [pid for pid in self._tracker.fresh_pids() if pid not in in_steps]

    def _signal_processes(self, pids: list[int], number: int, is_warning: bool) -> None:
        handlers = signals.deliver(pids, number, is_warning)
        self._handlers = {*handlers, *(each for each in self._handlers if each.alive)}
        self._fatal_codes |= {-number, 128 + number}

    def _attach_leader(self, client: ControlConnection, attach: Attach, files: list[int]) -> None:
        if self.leader or not (self._spec.first and self._spec.interactive):
            return client.send(AttachResult(1, "the job is not waiting for a terminal"))
        try:
            leader = self.leader = ChildProcess(
                self._loop,
                lambda _: self._run_attached(attach, files, 1),
                helper=False,
                on_end=lambda child: client.send(self._result_of(child)),
            )
        except OSError as error:
            return client.send(AttachResult(1, f"cannot start a process: {describe(error)}"))
        self._tracker.note_processes([leader.pid])
        self.monitor.set_running(True)

        def on_hangup() -> None:
            self.abandoned |= leader.code is None
            leader.signal(signal.SIGHUP)

        client.on_hangup = on_hangup
        return None

    def _result_of(self, child: ChildProcess) -> AttachResult:
        if reason := child.result.failure:
            return AttachResult(EXIT_NOT_FOUND, ": ".join(map(str, reason.figures.values())))
        code = child.code or 0
        if code and self.accepts_attach and not self._spec.first:
            self.check_limits()
        # The caller is told the reason, since the script may fail and end before the server can
        # pass it to the first part.
        notice = f"job killed: {notice_of(self.violation.reason)}" if self.violation else ""
        status = code if code >= 0 else 128 - code
        return AttachResult(status, "" if self._spec.first else notice, signal=max(0, -code))

    def _run_task_manager(self, output: JobOutput, channel: int) -> None:
        self._tracker.enter()
        execution.become_owner(self._spec, self._record.account)
        become_manager(self._spec.home, environment_of(self._spec, self._record), output, channel)

    def _run_attached(
        self,
        attach: Attach,
        files: list[int],
        task: int,
        step_tracker: ProcessTracker | None = None,
        step: int | None = None,
    ) -> None:
        self._tracker.enter(step_tracker, attach.pinned_slots)
        execution.become_owner(self._spec, self._record.account)
        variables = attached_environment(self._spec, self._record, attach, task, step)
        if attach.leads:
            for descriptor, text in zip(files[1:], self._prologue_output, strict=False):
                write_all(descriptor, text)
        execution.run_attached(self._spec, attach, variables, files)
