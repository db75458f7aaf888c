"""Starts the processes of one part, checks their limits, and ends them all."""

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
from torsion.mom.supervisor.files.workspace import environment_of
from torsion.mom.supervisor.loop import EventLoop
from torsion.mom.supervisor.processes import execution
from torsion.mom.supervisor.processes.children import (
    ChildProcess,
    LaunchError,
    SendResult,
    describe,
)
from torsion.mom.supervisor.processes.starter import SpawnedProcess, Starter
from torsion.mom.supervisor.run_record import RunRecord, write_all
from torsion.protocol.attach import Attach, AttachResult
from torsion.protocol.supervisor import LaunchSpec

_UNKILLABLE_SECONDS = 20.0
_EXIT_NOT_FOUND = 127
# These exit codes mean that SIGKILL ended the script itself, or its last command.
_KILLED = (-signal.SIGKILL, 128 + signal.SIGKILL)


class JobProcesses:
    def __init__(
        self, loop: EventLoop, spec: LaunchSpec, record: RunRecord, tracker: ProcessTracker
    ) -> None:
        self.monitor = UsageMonitor(spec, tracker)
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
        self._task_numbers = count(2)
        self._prologue_output: streams.StreamTexts = (b"", b"")

    def start(
        self,
        starter: Starter,
        output: JobOutput,
        texts: streams.StreamTexts,
        interrupted: Callable[[], bool],
    ) -> None:
        """Starts the script, or raises LaunchError. `texts` are the prologues' output.

        A sister or an interactive job has no script, and only begins to accept attaching processes.
        """
        spec = self._spec
        kernel.adopt_orphans(True)
        self.accepts_attach = True
        if not spec.first or spec.interactive:
            self._prologue_output = texts
            return

        batch = execution.batch_of(spec, environment_of(spec, self._record, {}))

        def run(send_result: SendResult) -> None:
            execution.enter(spec, self._record.account, self._tracker)
            stdin = execution.open_stdin(spec, batch)
            files, result = output.open_in_child(texts)
            send_result(result)
            execution.run_batch(batch, (stdin, *files))

        while True:
            leader = self.leader = (
                starter.start(spec, batch, output, texts, self._tracker)
                if starter.wanted
                else ChildProcess(self._loop, run, helper=False)
            )
            if not self._loop.run_until(
                lambda: self._leader_has_reported() or interrupted(), FILE_SECONDS
            ):
                path = output.streams[0].path
                raise LaunchError(ReasonKind.START_HUNG, path=path, waited_seconds=FILE_SECONDS)
            output.note_opened(leader.result)
            if not (reason := leader.result.failure):
                break
            if not output.spool_instead(leader.result):
                raise LaunchError(ReasonKind(reason.kind), **reason.figures)
            self._loop.run_until(self._all_ended, FILE_SECONDS)
        self._tracker.note_processes([leader.pid])
        self.monitor.set_running(True)

    def attach(self, client: ControlConnection, attach: Attach, stdio: list[int]) -> None:
        spec = self._spec
        if not self.accepts_attach:
            return client.send(AttachResult(1, "the job is not running on this node"))
        if attach.leads and (self.leader or not (spec.first and spec.interactive)):
            return client.send(AttachResult(1, "the job is not waiting for a terminal"))
        task = 1 if attach.leads else next(self._task_numbers)
        run = partial(self._run_attached, attach, stdio, task)
        try:
            child = ChildProcess(
                self._loop, run, helper=False, on_end=partial(self._send_exit_status, client)
            )
        except OSError as error:
            return client.send(AttachResult(1, f"cannot start a process: {describe(error)}"))
        self._tracker.note_processes([child.pid])
        self.monitor.set_running(True)
        if attach.leads:
            self.leader = child

        def on_hangup() -> None:
            self.abandoned |= attach.leads and child.code is None
            child.signal(signal.SIGHUP)

        client.on_hangup = on_hangup
        return None

    def check_limits(self) -> None:
        self.usage = self.monitor.usage()
        self.violation = self.violation or self.monitor.violation(self.usage)

    def signal(self, number: int) -> None:
        self._tracker.signal(number)

    def end(self, grace: Callable[[], float], elapsed: Callable[[], float]) -> bool:
        """Sends SIGTERM, and SIGKILL once `elapsed` passes `grace`, which may shrink meanwhile.

        Returns whether all processes have ended.
        """
        self.accepts_attach = False
        self.monitor.set_running(False)
        killed = self.leader is not None and self.leader.code in _KILLED
        if self.leader and not self.leader.has_reported:
            self.leader.signal()
        if not self._all_ended():
            self.usage = self.monitor.usage()
            self.violation = self.violation or self.monitor.kernel_violation(self.usage, killed)
            self.signal(signal.SIGTERM)
            self.monitor.set_suspended(False)
            self.signal(signal.SIGCONT)
            if self._spec.interactive and self.leader:
                self.leader.signal(signal.SIGHUP)  # An interactive shell ignores SIGTERM.
            while not self._all_ended() and elapsed() < grace():
                self._loop.run_until(self._all_ended, 0.1)
            while not self._all_ended() and elapsed() < grace() + _UNKILLABLE_SECONDS:
                self._tracker.kill()
                self._loop.run_until(self._all_ended, 0.1)
        self.usage = self.monitor.usage()
        self.violation = self.violation or self.monitor.kernel_violation(self.usage, killed)
        return self._all_ended()

    def _leader_has_reported(self) -> bool:
        return self.leader is not None and self.leader.has_reported

    def _all_ended(self) -> bool:
        if self.leader and not self.leader.ended:
            return False
        return self._tracker.empty()

    def _send_exit_status(self, client: ControlConnection, child: ChildProcess) -> None:
        if reason := child.result.failure:
            client.send(AttachResult(_EXIT_NOT_FOUND, ": ".join(map(str, reason.figures.values()))))
        elif child.code is not None:
            if child.code and self.accepts_attach and not self._spec.first:
                self.check_limits()
            # The caller is told the reason, since the script may fail and end before the server can
            # pass it to the first part.
            notice = f"job killed: {notice_of(self.violation.reason)}" if self.violation else ""
            status = child.code if child.code >= 0 else 128 - child.code
            client.send(AttachResult(status, "" if self._spec.first else notice))

    def _run_attached(self, attach: Attach, stdio: list[int], task: int, _: SendResult) -> None:
        execution.enter(self._spec, self._record.account, self._tracker)
        variables = environment_of(self._spec, self._record, attach.variables)
        variables[b"PBS_TASKNUM"], variables[b"PBS_VNODENUM"] = b"%d" % task, b"%d" % attach.slot
        if attach.leads:
            for descriptor, text in zip(stdio[1:], self._prologue_output, strict=True):
                write_all(descriptor, text)
        execution.run_attached(self._spec, attach, variables, stdio)
