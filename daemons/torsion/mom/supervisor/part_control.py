"""Carries out pbs_mom's commands for one part, and reports the part's status to pbs_mom."""

import signal
import socket
import time
from contextlib import suppress

from msgspec.structs import replace

from torsion.model.job.run import Obit, Usage
from torsion.model.reasons import Reason
from torsion.mom.supervisor.containment.usage import REPORT_SECONDS
from torsion.mom.supervisor.control_socket import (
    ControlConnection,
    ControlSocket,
    OwnerRequest,
    refuse,
)
from torsion.mom.supervisor.files.output import JobOutput
from torsion.mom.supervisor.loop import EventLoop
from torsion.mom.supervisor.processes.children import describe
from torsion.mom.supervisor.processes.job_processes import JobProcesses
from torsion.mom.supervisor.series import RunningSeries
from torsion.protocol.attach import Attach
from torsion.protocol.client.node_queries import Peeked
from torsion.protocol.mom import PartReport
from torsion.protocol.steps import OpenStep
from torsion.protocol.supervisor import (
    AckPartEnd,
    AllowDelivery,
    CloseSeries,
    EvictPart,
    ForMember,
    KillPart,
    LaunchSpec,
    LogMessage,
    MemberCommand,
    MessagePart,
    ModifyPart,
    PartStatus,
    PeekOutput,
    PeekReply,
    SignalPart,
    SupervisorCommand,
    WatchPart,
)

_FIRST_REPORT_SECONDS = 0.5
_SHUTDOWN_GRACE_SECONDS = 2.0
# So many starts and ends of steps are each reported at once. Later ones are reported together.
_PROMPT_STEP_REPORTS = 32
_STEP_REPORT_SECONDS = 1.0


class PartControl:
    """A command can arrive at any step of the part's life.

    Those that change its course, such as a kill, are only noted here, and `Supervisor` asks.
    """

    def __init__(self, loop: EventLoop, spec: LaunchSpec, listener: socket.socket) -> None:
        self.series = RunningSeries(spec, spec.series) if spec.series else None
        self.kill: KillPart | None = None  # All kill commands so far, merged into one.
        self.kill_cause: Reason | None = None  # Set if the run ends because of another node.
        self.failed_prologue = ""  # This and `system_error` are sent in PartStatus.
        self.system_error = False
        self._loop = loop
        self._socket = ControlSocket(loop, listener, spec.uid, self._on_command, self._on_request)
        self._resources = spec.resources
        self._obit: Obit | None = None
        self._early_modification: ModifyPart | None = None  # It came before the job had started.
        self._wants_to_deliver = False
        self._acknowledged = False
        self._reported_at = 0.0
        self._reported = spec.run, False
        self._step_report_is_due = self._series_report_is_due = False
        self._check_number = 0
        self.begin_member(spec)
        if self.series:
            self._report_series(self.series)

    def begin_member(self, spec: LaunchSpec) -> None:
        """A kill or a change closes a series, so neither passes from one member to the next."""
        self.job: JobProcesses | None = None
        self.output: JobOutput | None = None
        self.up = False  # Whether the job has started.
        self._spec = spec
        self._step_changes = 0
        self._check_number += 1

    @property
    def may_move_on(self) -> bool:
        """Whether another member may start. With no pbs_mom, nothing could recall the series."""
        is_open = self.series is not None and self.series.is_open
        return is_open and self._socket.is_watched and not self.must_stop()

    @property
    def is_stale(self) -> bool:
        """Whether the job is being run again elsewhere."""
        return self.kill is not None and self.kill.stale

    def must_stop(self) -> bool:
        """Whether the part has been killed or the node is shutting down."""
        return self.kill is not None or self._loop.terminated

    def must_not_deliver(self) -> bool:
        return self._loop.terminated or self.is_stale

    def grace_seconds(self) -> float:
        """Returns the time from SIGTERM to SIGKILL, which a later command may shorten."""
        if self.job and self.job.violation and self.job.violation.at_once:
            return 0.0
        grace = self.kill.grace if self.kill else self._spec.kill_delay
        return min(grace, _SHUTDOWN_GRACE_SECONDS) if self._loop.terminated else grace

    def first_signal(self) -> int:
        """Returns the signal that tells the job to end."""
        return (self.kill and self.kill.signal) or signal.SIGTERM

    def on_job_started(self, job: JobProcesses) -> None:
        """Reports the start, and from then on checks the limits and reports usage regularly."""
        self.up = True
        job.steps.on_change = self._on_step_changed
        if self._early_modification:
            self._on_command(self._early_modification)
        if not self._reports_can_wait():
            self.report()
        if not (job.leader and job.leader.ended):
            self._schedule_check(min(job.monitor.seconds_until_check(), 1.0))

    def wait_for_permission_to_deliver(self) -> None:
        self._wants_to_deliver = True
        self.report()
        self._loop.run_until(lambda: not self._wants_to_deliver or self.must_not_deliver())

    def wait_for_acknowledgement(self) -> None:
        self._loop.run_until(lambda: self._acknowledged or self._loop.terminated)

    def report(self) -> None:
        spec, job = self._spec, self.job
        report = PartReport(
            run=spec.run,
            spool=spec.spool,
            up=self.up,
            session=job.leader.pid if job and job.leader else 0,
            usage=job.usage if job else Usage(),
            obit=self._obit,
            suspended=job.monitor.suspended if job else False,
            resources=self._resources,
            slots=spec.slots,
            gpus=spec.gpus,
            steps=job.steps.records() if job else (),
            series=self.series.progress() if self.series else None,
        )
        self._reported_at, self._reported = time.monotonic(), (spec.run, self.up)
        status = PartStatus(
            report, spec.job_id, self._wants_to_deliver, self.failed_prologue, self.system_error
        )
        self._socket.send_to_watchers(status)

    def report_obit(self, obit: Obit) -> None:
        self._obit = obit
        if self.series:
            self.series.close()
        self.report()

    def log(self, text: str) -> None:
        """Has pbs_mom write the text to its log, under the job's id."""
        self._socket.send_to_watchers(LogMessage(text))

    def close(self) -> None:
        self._socket.close()
        if self.series:
            self.series.release()

    def _reports_can_wait(self) -> bool:
        """After a series' first member, `_report_series` tells of many starts and ends at once."""
        return self._series_report_is_due and self.series is not None and self.series.has_moved_on

    def _report_series(self, series: RunningSeries) -> None:
        """Also gives the members back on time, however long the current one takes."""
        left = series.until - time.monotonic()
        if series.is_open and left <= 0:
            self._close_series()
        elif series.has_moved_on and self._reported != (self._spec.run, self.up):
            self.report()
        self._series_report_is_due = series.is_open
        if series.is_open:
            self._loop.after(min(left, series.report_seconds), lambda: self._report_series(series))

    def _close_series(self) -> None:
        if self.series:
            self.series.close()
            self._series_report_is_due = False
            self.report()

    def _schedule_check(self, seconds: float) -> None:
        """Replaces the check that was scheduled before."""
        number = self._check_number = self._check_number + 1
        self._loop.after(seconds, lambda: self._check_usage(number))

    def _check_usage(self, number: int) -> None:
        if self.job and self.job.accepts_attach and number == self._check_number:
            self.job.check_limits()
            is_due = time.monotonic() - self._reported_at > REPORT_SECONDS / 4
            if is_due and not self._reports_can_wait():
                self.report()
            self._schedule_check(self.job.monitor.seconds_until_check())

    def _on_step_changed(self) -> None:
        self._step_changes += 1
        if self._step_changes <= _PROMPT_STEP_REPORTS:
            self.report()
        elif not self._step_report_is_due:
            self._step_report_is_due = True
            self._loop.after(_STEP_REPORT_SECONDS, self._report_steps)

    def _report_steps(self) -> None:
        self._step_report_is_due = False
        self.report()

    def _on_request(self, client: ControlConnection, asked: OwnerRequest, files: list[int]) -> None:
        if not (self.job and self.job.accepts_attach):
            refuse(client, asked, "the job is not running on this node")
        elif isinstance(asked, Attach):
            self.job.attach(client, asked, files)
        elif isinstance(asked, OpenStep):
            self.job.steps.open(client, asked)
        else:
            self.job.steps.on_owners_signal(asked)

    def _on_command(self, command: SupervisorCommand) -> None:
        running_job = self.job if self.up and self.job and self.job.accepts_attach else None
        match command:
            case ForMember(member, own):
                self._on_members_command(member, own)
            case CloseSeries():
                self._close_series()
            case WatchPart() if not self._reported_at:
                # The job will probably have started in a moment, and that is reported anyway.
                self._loop.after(_FIRST_REPORT_SECONDS, self.report)
            case WatchPart():
                self.report()
            case KillPart(grace, stale):
                self.kill_cause = self.kill_cause or command.cause
                known = self.kill or command
                self.kill = replace(
                    known, grace=min(grace, known.grace), stale=stale or known.stale
                )
            case EvictPart():
                self._loop.terminated = True
            case SignalPart(number, _, int(step)) if running_job:
                running_job.steps.signal(step, number)
            case SignalPart(number, target) if running_job:
                running_job.signal(number, target)
            case ModifyPart() if running_job:
                self._modify(running_job, command)
            case ModifyPart():
                self._early_modification = command
            case MessagePart(text, letters) if self.output:
                line = text.encode().removesuffix(b"\n") + b"\n"
                texts = (line if "o" in letters else b"", line if "e" in letters else b"")
                with suppress(OSError):
                    self.output.append(texts, wait=False)
            case PeekOutput(ticket, peek) if self.output:
                with suppress(OSError):
                    self.output.peek(ticket, peek, self._socket.send_to_watchers)
            case AllowDelivery():
                self._wants_to_deliver = False
            case AckPartEnd():
                self._acknowledged = True

    def _on_members_command(self, member: int, command: MemberCommand) -> None:
        if isinstance(command, KillPart | ModifyPart):
            self._close_series()
        if member == self._spec.run.member:
            self._on_command(command)
        elif isinstance(command, PeekOutput):  # That member has ended, so it prints no more.
            peeked = Peeked(b"", max(0, command.peek.offset))
            self._socket.send_to_watchers(PeekReply(command.ticket, peeked))

    def _modify(self, job: JobProcesses, command: ModifyPart) -> None:
        self._resources = command.resources
        job.monitor.set_suspended(command.suspended)
        if self._spec.first:
            job.monitor.warning.set(command.resources, job.monitor.walltime)
        self._schedule_check(0.0)
        try:
            job.monitor.set_limits(command.limits)
        except OSError as error:
            self.log(f"cannot change its memory limit: {describe(error)}")
        self.report()
