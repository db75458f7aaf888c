"""pbs_mom's decisions: an event and the time go in, effects come out. No I/O happens here.

A part that fails to start is not reported at once. It is a suspect until a health check that
began after the failure has ended, and that check starts a trial job. If the node is sick, it says
so and the part ends as NODE_FAULT. If the node has mended itself, the part is started again.
Otherwise it ends as UNFIT. So only the node's own checks ever take it out.
"""

from dataclasses import dataclass
from enum import Enum, auto
from math import inf

from msgspec.structs import replace

from torsion.model.errors import Code
from torsion.model.job.ids import RunId
from torsion.model.job.run import EndKind, ExitStatus, Obit
from torsion.model.reason_kinds import ReasonKind
from torsion.model.reasons import Reason, because
from torsion.mom import events
from torsion.mom.events import (
    CheckHealth,
    DiscardRecord,
    Effect,
    Event,
    HealthChecked,
    Send,
    SendHeartbeat,
    TellSupervisor,
    WriteLog,
)
from torsion.mom.launch.limits import limits_of
from torsion.protocol import mom as mom_protocol
from torsion.protocol import supervisor as supervisor_protocol
from torsion.protocol.client.node_queries import Diagnose, Peek
from torsion.protocol.client.replies import Refusal
from torsion.protocol.mom import SILENCE_SECONDS, MomReply, Order, PartReport, StartRun
from torsion.protocol.supervisor import KillPart, PartStatus, SupervisorCommand

OBJECTION_SECONDS = 3.0  # for the server to halt stale runs, after it hears from the node again
PROLOGUE_RETEST_SECONDS = 600.0  # after which real jobs may try a prologue that fails its trial
SILENT_START_SECONDS = 30.0  # after which a start that has said nothing counts as failing
TRIAL_PAUSE_SECONDS = 5.0  # between trials for jobs that did start, but keep failing
FAILURES_BEFORE_TRIAL = 3
_MAX_RESTARTS = 3
_BRIEF_SECONDS = 1.0


class PartPhase(Enum):
    WAITING = auto()  # for a health check, before it is started
    SUPERVISED = auto()
    RECOVERING = auto()
    DIAGNOSING = auto()
    ENDED = auto()


@dataclass
class TrackedPart:
    report: PartReport
    phase: PartPhase
    job_id: str = ""
    start: StartRun | None = None  # until it is up
    since: float = -inf  # when the server ordered it, if that was while this daemon ran
    failure: Obit | None = None  # of a suspect
    needs_check: int = 0  # the number of the first check that may decide about it
    restarts: int = 0
    spawned_at: float = inf  # until its supervisor has spoken
    recoveries: int = 0  # the node's count when it was spawned
    system_error: bool = False  # as in Status
    killed: bool = False
    wants_to_deliver: bool = False


class MomState:
    def __init__(self, epoch: int = 0) -> None:
        self.parts: dict[RunId, TrackedPart] = {}
        self.health: HealthChecked | None = None  # no work is accepted before the first
        self.last_order = (epoch, 0)
        self._effects: list[Effect] = []
        self._now = 0.0
        self._checks_begun = 0
        self._checks_ended = 0
        self._thorough = False
        self._wants_trial = False
        self._trial_at = -inf
        self._failures = 0  # parts in a row that have ended badly
        self._doubted_prologue = ("", -inf)  # and until when
        self._heard_at = -inf
        self._in_touch_since = inf
        self._brief_end_at = -inf  # when a part last ended that was ordered only just before

    @property
    def spool(self) -> str:
        return self.health.spool if self.health else ""

    @property
    def fault(self) -> Reason | None:
        return self.health.fault if self.health else None

    def reports(self) -> list[PartReport]:
        return [replace(part.report, spool=self.spool) for part in self.parts.values()]

    def handle(self, event: Event, now: float) -> list[Effect]:
        self._now = now
        match event:
            case Order():
                self._on_order(event)
            case events.RecordFound(run):
                self.parts[run] = TrackedPart(PartReport(run, ""), PartPhase.SUPERVISED, str(run))
            case events.SupervisorReported(status):
                self._on_status(status)
            case events.SupervisorExited():
                self._on_exited(event)
            case HealthChecked():
                self._on_health_checked(event)
            case events.HeartbeatDelivered():
                self._on_heartbeat_delivered()
            case events.Connected():
                self._send_heartbeat()
            case events.Recheck():
                self._check(thorough=True, trial=True)
            case events.Tick():
                overdue = now - SILENT_START_SECONDS
                self._check(trial=any(part.spawned_at < overdue for part in self.parts.values()))
                self._send_heartbeat()
        effects, self._effects = self._effects, []
        return effects

    def _on_order(self, order: Order) -> None:
        if self.health is None or (order.epoch, order.serial) <= self.last_order:
            return
        if order.epoch > self.last_order[0]:
            self._effects.append(events.KeepEpoch(order.epoch))
        self.last_order = (order.epoch, order.serial)
        match instruction := order.instruction:
            case StartRun():
                self._on_start(instruction)
            case mom_protocol.KillRun():
                self._on_kill(instruction)
            case mom_protocol.AckObit(run):
                if run in self.parts and self.parts[run].phase is PartPhase.ENDED:
                    del self.parts[run]
                    self._effects.append(DiscardRecord(run))
            case mom_protocol.SignalRun(run, signal):
                self._send_to_supervisor(run, supervisor_protocol.SignalPart(signal))
            case mom_protocol.ModifyRun(run, suspended, resources):
                self._send_to_supervisor(
                    run, supervisor_protocol.ModifyPart(suspended, resources, limits_of(resources))
                )
            case mom_protocol.MessageRun(run, text, streams):
                self._send_to_supervisor(run, supervisor_protocol.MessagePart(text, streams))
            case mom_protocol.MomQuery():
                self._on_query(instruction)
            case mom_protocol.RequestHeartbeat():
                self._send_heartbeat()

    def _on_query(self, query: mom_protocol.MomQuery) -> None:
        part = self.parts.get(query.run) if query.run else None
        if isinstance(query.question, Diagnose):
            self._effects.append(events.AnswerQuery(query))
            if query.question.recheck:
                self._check(thorough=True, trial=True)
        elif not (part and part.phase is PartPhase.SUPERVISED and part.report.up):
            refusal = Refusal(Code.BAD_STATE, "the job is not running on its node")
            self._effects.append(Send(MomReply(query.ticket, refusal)))
        elif isinstance(query.question, Peek):
            self._send_to_supervisor(
                part.report.run, supervisor_protocol.PeekOutput(query.ticket, query.question)
            )
        else:
            self._effects.append(events.AnswerQuery(query))

    def _on_start(self, start: StartRun) -> None:
        run = start.launch.run.id
        if start.spool != self.spool:
            self._send_heartbeat()
        elif part := self.parts.get(run):
            part.start = part.start and replace(part.start, unawaited=False)
            self._report(part)
        elif self._is_out_of_touch():
            # It may have lain unread while this node was frozen, and the job have run elsewhere.
            self._send_heartbeat()
        else:
            report = PartReport(run, self.spool, resources=start.launch.spec.resources)
            part = self.parts[run] = TrackedPart(
                report, PartPhase.WAITING, start.launch.job_id, start, self._now
            )
            if self.fault:
                self._send_heartbeat()
                self._end(part, Obit(EndKind.NODE_FAULT, ExitStatus.START_FAILED, self.fault))
            elif self.health and (self.health.disk_fillers or self.health.check_at_start):
                self._await_check(part)
            else:
                self._spawn(part, start)

    def _on_kill(self, kill: mom_protocol.KillRun) -> None:
        part = self.parts.get(kill.run)
        if part is None:
            if not self.spool or kill.spool not in ("", self.spool):
                return
            part = self.parts[kill.run] = TrackedPart(
                PartReport(kill.run, ""), PartPhase.WAITING, str(kill.run)
            )
        part.killed = True
        if part.phase in (PartPhase.WAITING, PartPhase.DIAGNOSING):
            self._end(part, Obit(EndKind.WITHDRAWN))
        elif part.phase is PartPhase.ENDED:
            self._report(part)
        else:
            part.wants_to_deliver &= not kill.stale
            self._send_to_supervisor(kill.run, KillPart(kill.grace, kill.stale, cause=kill.cause))

    def _on_status(self, status: PartStatus) -> None:
        part, report = self.parts.get(status.report.run), status.report
        if part is None or part.phase is not PartPhase.SUPERVISED:
            return
        before, part.report = part.report, replace(report, obit=None)
        part.job_id, part.wants_to_deliver = status.job_id, status.wants_to_deliver
        part.spawned_at, part.system_error = inf, status.system_error
        if status.failed_prologue and not part.killed:
            self._doubted_prologue = (status.failed_prologue, self._now + PROLOGUE_RETEST_SECONDS)
        can_wait = False
        if report.up and part.start:
            can_wait = part.start.unawaited and self._now - self._brief_end_at < _BRIEF_SECONDS
            part.start = None
            self._doubted_prologue = ("", -inf)
            self._effects.append(WriteLog(part.job_id, f"started, session {report.session}"))
        if report.obit:
            self._on_obit(part, report.obit)
        elif _urgent_fields(before) != _urgent_fields(report):
            self._report(part, can_wait)
        self._allow_delivery(part)

    def _on_exited(self, exited: events.SupervisorExited) -> None:
        part = self.parts.get(exited.run)
        if part is None or part.phase not in (PartPhase.SUPERVISED, PartPhase.RECOVERING):
            return
        part.spawned_at = inf
        if exited.obit:
            self._on_obit(part, exited.obit)
        elif part.phase is PartPhase.RECOVERING or (part.report.up and not exited.recorded):
            self._on_obit(
                part, Obit(EndKind.LOST, ExitStatus.LOST, because(ReasonKind.RUN_INTERRUPTED))
            )
        elif exited.recorded:
            part.phase = PartPhase.RECOVERING
            self._effects.append(events.RecoverPart(exited.run))
        elif part.start:
            part.system_error = True
            self._on_obit(
                part,
                Obit(EndKind.UNFIT, ExitStatus.START_FAILED, because(ReasonKind.START_VANISHED)),
            )
        else:  # an earlier daemon never got it started, and the server will order it again
            del self.parts[exited.run]
            self._effects.append(DiscardRecord(exited.run))

    def _on_obit(self, part: TrackedPart, obit: Obit) -> None:
        if obit.kind is EndKind.UNFIT and not part.killed:
            part.phase, part.failure = PartPhase.DIAGNOSING, obit
            self._wants_trial = True
            self._await_check(part)
            return
        if obit.kind is EndKind.LOST:
            obit = replace(obit, usage=part.report.usage)
        self._end(part, obit)
        trial = not part.killed and self._keeps_failing(obit)
        thorough = bool(self.health and (self.health.check_at_end or self.health.disk_fillers))
        if trial or thorough:
            self._check(thorough, trial)

    def _keeps_failing(self, obit: Obit) -> bool:
        """A fault may also let a job start and then end it, as when its shell cannot read it."""
        succeeded = obit.kind is EndKind.EXITED and obit.exit_status == 0
        self._failures = 0 if succeeded else self._failures + 1
        if self._failures < FAILURES_BEFORE_TRIAL:
            return False
        return obit.kind is EndKind.LOST or self._now - self._trial_at >= TRIAL_PAUSE_SECONDS

    def _on_health_checked(self, health: HealthChecked) -> None:
        before, self.health = self.health, health
        self._checks_ended = self._checks_begun
        if before is None or (before.fault, before.spool) != (health.fault, health.spool):
            self._send_heartbeat()
        if _kind(health.fault) != _kind(before.fault if before else None):
            text = "out of service" if health.fault else "healthy again"
            self._effects.append(WriteLog("", text, health.fault))
        if not health.fault and health.disk_fillers:
            for run, reason in health.disk_fillers:
                self._send_to_supervisor(run, KillPart(0, reason=reason))
            for part in self.parts.values():  # they wait for the space, and are then tried again
                if (
                    part.phase is PartPhase.DIAGNOSING
                    and part.start
                    and part.restarts < _MAX_RESTARTS
                ):
                    self._restart(part)
        for part in self.parts.values():
            if part.phase in (PartPhase.WAITING, PartPhase.DIAGNOSING):
                self._decide(part, health)
        if self._thorough or self._wants_trial:
            self._check()

    def _decide(self, part: TrackedPart, health: HealthChecked) -> None:
        if health.fault:
            self._end(part, Obit(EndKind.NODE_FAULT, ExitStatus.START_FAILED, health.fault))
        elif part.needs_check > self._checks_ended:
            return
        elif part.phase is PartPhase.DIAGNOSING and part.failure:
            repaired = health.recoveries > part.recoveries and part.restarts < _MAX_RESTARTS
            if part.start and (repaired or (part.system_error and not part.restarts)):
                self._restart(part)
                self._decide(part, health)
            else:
                self._end(part, part.failure)
        elif part.start and not health.disk_fillers:
            self._spawn(part, part.start)

    def _restart(self, part: TrackedPart) -> None:
        part.phase, part.restarts = PartPhase.WAITING, part.restarts + 1
        self._effects.append(DiscardRecord(part.report.run))

    def _is_out_of_touch(self) -> bool:
        return self._now - self._heard_at > SILENCE_SECONDS

    def _on_heartbeat_delivered(self) -> None:
        if self._is_out_of_touch():
            self._in_touch_since = self._now
        self._heard_at = self._now
        for part in self.parts.values():
            self._allow_delivery(part)

    def _allow_delivery(self, part: TrackedPart) -> None:
        """Lets output be copied back, once the server has had its chance to call the run stale."""
        if not part.wants_to_deliver or self._is_out_of_touch():
            return
        since = self._in_touch_since
        if part.since >= since or self._now >= since + OBJECTION_SECONDS:
            part.wants_to_deliver = False
            self._send_to_supervisor(part.report.run, supervisor_protocol.AllowDelivery())

    def _spawn(self, part: TrackedPart, start: StartRun) -> None:
        part.phase, part.spawned_at = PartPhase.SUPERVISED, self._now
        part.recoveries = self.health.recoveries if self.health else 0
        self._effects.append(events.Spawn(start))

    def _end(self, part: TrackedPart, obit: Obit) -> None:
        part.phase, part.start, part.wants_to_deliver = PartPhase.ENDED, None, False
        part.report = replace(part.report, obit=obit, usage=obit.usage)
        if self._now - part.since < _BRIEF_SECONDS:
            self._brief_end_at = self._now
        self._report(part)
        text = f"exit status {obit.exit_status}" if obit.kind is EndKind.EXITED else obit.kind
        self._effects.append(WriteLog(part.job_id, f"ended: {text}", obit.reason))
        if obit.undelivered:
            self._effects.append(WriteLog(part.job_id, "not delivered", obit.undelivered))

    def _await_check(self, part: TrackedPart) -> None:
        part.needs_check = self._checks_begun + 1
        self._check(thorough=True)

    def _check(self, thorough: bool = False, trial: bool = False) -> None:
        """One runs at a time. A thorough one or a trial that must wait its turn follows at once."""
        self._thorough |= thorough
        self._wants_trial |= trial
        if self._checks_begun == self._checks_ended:
            self._checks_begun += 1
            path, until = self._doubted_prologue
            prologue = path if self._now < until else ""
            self._effects.append(CheckHealth(self._thorough, prologue, self._wants_trial))
            self._trial_at = self._now if self._wants_trial else self._trial_at
            self._thorough = self._wants_trial = False

    def _send_to_supervisor(self, run: RunId, command: SupervisorCommand) -> bool:
        supervised = run in self.parts and self.parts[run].phase is PartPhase.SUPERVISED
        if supervised:
            self._effects.append(TellSupervisor(run, command))
        return supervised

    def _report(self, part: TrackedPart, can_wait: bool = False) -> None:
        if self.health:
            self._effects.append(Send(replace(part.report, spool=self.spool), can_wait))

    def _send_heartbeat(self) -> None:
        if self.health:
            self._effects.append(SendHeartbeat())


def _urgent_fields(report: PartReport) -> object:
    """What the server should hear at once; usage waits for a heartbeat."""
    return report.up and (report.session, report.suspended, report.resources)


def _kind(reason: Reason | None) -> str:
    return reason.kind if reason else ""
