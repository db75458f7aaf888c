"""Carries out pbs_mom's commands for one part, and reports the part's status to pbs_mom."""

import socket
import time
from contextlib import suppress

from torsion.model.job.run import Obit, Usage
from torsion.model.reasons import Reason
from torsion.mom.supervisor.containment.usage import REPORT_SECONDS
from torsion.mom.supervisor.control_socket import ControlConnection, ControlSocket
from torsion.mom.supervisor.files.output import JobOutput
from torsion.mom.supervisor.loop import EventLoop
from torsion.mom.supervisor.processes.children import describe
from torsion.mom.supervisor.processes.job_processes import JobProcesses
from torsion.protocol.attach import Attach, AttachResult
from torsion.protocol.mom import PartReport
from torsion.protocol.supervisor import (
    AckPartEnd,
    AllowDelivery,
    EvictPart,
    KillPart,
    LaunchSpec,
    LogMessage,
    MessagePart,
    ModifyPart,
    PartStatus,
    PeekOutput,
    SignalPart,
    SupervisorCommand,
    WatchPart,
)

_FIRST_REPORT_SECONDS = 0.5
_SHUTDOWN_GRACE_SECONDS = 2.0


class PartControl:
    """A command can arrive at any step of the part's life.

    Those that change its course, such as a kill, are only noted here, and `Supervisor` asks.
    """

    def __init__(self, loop: EventLoop, spec: LaunchSpec, listener: socket.socket) -> None:
        self.job: JobProcesses | None = None
        self.output: JobOutput | None = None
        self.up = False  # Whether the job has started.
        self.kill: KillPart | None = None  # All kill commands so far, merged into one.
        self.kill_cause: Reason | None = None  # Set if the run ends because of another node.
        self.failed_prologue = ""  # This and `system_error` are sent in PartStatus.
        self.system_error = False
        self._loop = loop
        self._spec = spec
        self._socket = ControlSocket(loop, listener, spec.uid, self._on_command, self._on_attach)
        self._resources = spec.resources
        self._obit: Obit | None = None
        self._early_modification: ModifyPart | None = None  # It came before the job had started.
        self._wants_to_deliver = False
        self._acknowledged = False
        self._reported_at = 0.0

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

    def on_job_started(self, job: JobProcesses) -> None:
        """Reports the start, and from then on checks the limits and reports usage regularly."""
        self.up = True
        if self._early_modification:
            self._on_command(self._early_modification)
        self.report()
        self._loop.after(min(job.monitor.seconds_until_check(), 1.0), self._check_usage)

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
        )
        self._reported_at = time.monotonic()
        status = PartStatus(
            report, spec.job_id, self._wants_to_deliver, self.failed_prologue, self.system_error
        )
        self._socket.send_to_watchers(status)

    def report_obit(self, obit: Obit) -> None:
        self._obit = obit
        self.report()

    def log(self, text: str) -> None:
        """Has pbs_mom write the text to its log, under the job's id."""
        self._socket.send_to_watchers(LogMessage(text))

    def close(self) -> None:
        self._socket.close()

    def _check_usage(self) -> None:
        if self.job and self.job.accepts_attach:
            self.job.check_limits()
            if time.monotonic() - self._reported_at > REPORT_SECONDS / 4:
                self.report()
            self._loop.after(self.job.monitor.seconds_until_check(), self._check_usage)

    def _on_attach(self, client: ControlConnection, attach: Attach, stdio: list[int]) -> None:
        if self.job:
            self.job.attach(client, attach, stdio)
        else:
            client.send(AttachResult(1, "the job is not running on this node"))

    def _on_command(self, command: SupervisorCommand) -> None:
        running_job = self.job if self.up and self.job and self.job.accepts_attach else None
        match command:
            case WatchPart() if not self._reported_at:
                # The job will probably have started in a moment, and that is reported anyway.
                self._loop.after(_FIRST_REPORT_SECONDS, self.report)
            case WatchPart():
                self.report()
            case KillPart(grace, stale):
                self.kill_cause = self.kill_cause or command.cause
                known = self.kill or command
                self.kill = KillPart(min(grace, known.grace), stale or known.stale, known.reason)
            case EvictPart():
                self._loop.terminated = True
            case SignalPart(number) if running_job:
                running_job.signal(number)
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

    def _modify(self, job: JobProcesses, command: ModifyPart) -> None:
        self._resources = command.resources
        job.monitor.set_suspended(command.suspended)
        try:
            job.monitor.set_limits(command.limits)
        except OSError as error:
            self.log(f"cannot change its memory limit: {describe(error)}")
        self.report()
