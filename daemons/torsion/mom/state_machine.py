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
PROLOGUE_DOUBT_SECONDS = 600.0  # after which real jobs may try a prologue that fails its trial
SILENT_START_SECONDS = 30.0  # after which a start that has said nothing counts as failing
TRIAL_PAUSE_SECONDS = 5.0  # between trials for jobs that did start, but keep failing
FAILURES_BEFORE_TRIAL = 3
_RESTARTS = 3
_BRIEF_SECONDS = 1.0


class PartPhase(Enum):
    WAITING = auto()  # for a health check, before it is started
    SUPERVISED = auto()
    SWEEPING = auto()
    SUSPECT = auto()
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
    halted: bool = False
    awaits_release: bool = False


class MomState:
    def __init__(self, epoch: int = 0) -> None:
        self.parts: dict[RunId, TrackedPart] = {}
        self.verdict: HealthChecked | None = None  # no work is accepted before the first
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
        return self.verdict.spool if self.verdict else ""

    @property
    def fault(self) -> Reason | None:
        return self.verdict.fault if self.verdict else None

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
                self._on_vanished(event)
            case HealthChecked():
                self._on_checked(event)
            case events.HeartbeatDelivered():
                self._on_heard()
            case events.Connected():
                self._beat()
            case events.Recheck():
                self._check(thorough=True, trial=True)
            case events.Tick():
                overdue = now - SILENT_START_SECONDS
                self._check(trial=any(part.spawned_at < overdue for part in self.parts.values()))
                self._beat()
        effects, self._effects = self._effects, []
        return effects

    def _on_order(self, order: Order) -> None:
        if self.verdict is None or (order.epoch, order.serial) <= self.last_order:
            return
        if order.epoch > self.last_order[0]:
            self._effects.append(events.KeepEpoch(order.epoch))
        self.last_order = (order.epoch, order.serial)
        match instruction := order.instruction:
            case StartRun():
                self._on_start(instruction)
            case mom_protocol.KillRun():
                self._on_halt(instruction)
            case mom_protocol.AckObit(run):
                if run in self.parts and self.parts[run].phase is PartPhase.ENDED:
                    del self.parts[run]
                    self._effects.append(DiscardRecord(run))
            case mom_protocol.SignalRun(run, signal):
                self._tell(run, supervisor_protocol.SignalPart(signal))
            case mom_protocol.ModifyRun(run, suspended, resources):
                self._tell(
                    run, supervisor_protocol.ModifyPart(suspended, resources, limits_of(resources))
                )
            case mom_protocol.MessageRun(run, text, streams):
                self._tell(run, supervisor_protocol.MessagePart(text, streams))
            case mom_protocol.MomQuery():
                self._on_ask(instruction)
            case mom_protocol.RequestHeartbeat():
                self._beat()

    def _on_ask(self, ask: mom_protocol.MomQuery) -> None:
        part = self.parts.get(ask.run) if ask.run else None
        if isinstance(ask.question, Diagnose):
            self._effects.append(events.AnswerQuery(ask))
            if ask.question.recheck:
                self._check(thorough=True, trial=True)
        elif not (part and part.phase is PartPhase.SUPERVISED and part.report.up):
            refusal = Refusal(Code.BAD_STATE, "the job is not running on its node")
            self._effects.append(Send(MomReply(ask.ticket, refusal)))
        elif isinstance(ask.question, Peek):
            self._tell(part.report.run, supervisor_protocol.PeekOutput(ask.ticket, ask.question))
        else:
            self._effects.append(events.AnswerQuery(ask))

    def _on_start(self, start: StartRun) -> None:
        run = start.launch.run.id
        if start.spool != self.spool:
            self._beat()
        elif part := self.parts.get(run):
            part.start = part.start and replace(part.start, unawaited=False)
            self._report(part)
        elif self._is_out_of_touch():
            # It may have lain unread while this node was frozen, and the job have run elsewhere.
            self._beat()
        else:
            report = PartReport(run, self.spool, resources=start.launch.spec.resources)
            part = self.parts[run] = TrackedPart(
                report, PartPhase.WAITING, start.launch.job_id, start, self._now
            )
            if self.fault:
                self._beat()
                self._end(part, Obit(EndKind.NODE_FAULT, ExitStatus.START_FAILED, self.fault))
            elif self.verdict and (self.verdict.hogs or self.verdict.check_at_start):
                self._await_check(part)
            else:
                self._spawn(part, start)

    def _on_halt(self, halt: mom_protocol.KillRun) -> None:
        part = self.parts.get(halt.run)
        if part is None:
            if not self.spool or halt.spool not in ("", self.spool):
                return
            part = self.parts[halt.run] = TrackedPart(
                PartReport(halt.run, ""), PartPhase.WAITING, str(halt.run)
            )
        part.halted = True
        if part.phase in (PartPhase.WAITING, PartPhase.SUSPECT):
            self._end(part, Obit(EndKind.WITHDRAWN))
        elif part.phase is PartPhase.ENDED:
            self._report(part)
        else:
            part.awaits_release &= not halt.stale
            self._tell(halt.run, KillPart(halt.grace, halt.stale, cause=halt.cause))

    def _on_status(self, status: PartStatus) -> None:
        part, report = self.parts.get(status.report.run), status.report
        if part is None or part.phase is not PartPhase.SUPERVISED:
            return
        before, part.report = part.report, replace(report, obit=None)
        part.job_id, part.awaits_release = status.job_id, status.awaits_release
        part.spawned_at, part.system_error = inf, status.system_error
        if status.failed_prologue and not part.halted:
            self._doubted_prologue = (status.failed_prologue, self._now + PROLOGUE_DOUBT_SECONDS)
        can_wait = False
        if report.up and part.start:
            can_wait = part.start.unawaited and self._now - self._brief_end_at < _BRIEF_SECONDS
            part.start = None
            self._doubted_prologue = ("", -inf)
            self._effects.append(WriteLog(part.job_id, f"started, session {report.session}"))
        if report.obit:
            self._conclude(part, report.obit)
        elif _headline(before) != _headline(report):
            self._report(part, can_wait)
        self._release(part)

    def _on_vanished(self, vanished: events.SupervisorExited) -> None:
        part = self.parts.get(vanished.run)
        if part is None or part.phase not in (PartPhase.SUPERVISED, PartPhase.SWEEPING):
            return
        part.spawned_at = inf
        if vanished.obit:
            self._conclude(part, vanished.obit)
        elif part.phase is PartPhase.SWEEPING or (part.report.up and not vanished.recorded):
            self._conclude(
                part, Obit(EndKind.LOST, ExitStatus.LOST, because(ReasonKind.RUN_INTERRUPTED))
            )
        elif vanished.recorded:
            part.phase = PartPhase.SWEEPING
            self._effects.append(events.RecoverPart(vanished.run))
        elif part.start:
            part.system_error = True
            self._conclude(
                part,
                Obit(EndKind.UNFIT, ExitStatus.START_FAILED, because(ReasonKind.START_VANISHED)),
            )
        else:  # an earlier daemon never got it started, and the server will order it again
            del self.parts[vanished.run]
            self._effects.append(DiscardRecord(vanished.run))

    def _conclude(self, part: TrackedPart, obit: Obit) -> None:
        if obit.kind is EndKind.UNFIT and not part.halted:
            part.phase, part.failure = PartPhase.SUSPECT, obit
            self._wants_trial = True
            self._await_check(part)
            return
        if obit.kind is EndKind.LOST:
            obit = replace(obit, usage=part.report.usage)
        self._end(part, obit)
        trial = not part.halted and self._keeps_failing(obit)
        thorough = bool(self.verdict and (self.verdict.check_at_end or self.verdict.hogs))
        if trial or thorough:
            self._check(thorough, trial)

    def _keeps_failing(self, obit: Obit) -> bool:
        """A fault may also let a job start and then end it, as when its shell cannot read it."""
        succeeded = obit.kind is EndKind.EXITED and obit.exit_status == 0
        self._failures = 0 if succeeded else self._failures + 1
        if self._failures < FAILURES_BEFORE_TRIAL:
            return False
        return obit.kind is EndKind.LOST or self._now - self._trial_at >= TRIAL_PAUSE_SECONDS

    def _on_checked(self, verdict: HealthChecked) -> None:
        before, self.verdict = self.verdict, verdict
        self._checks_ended = self._checks_begun
        if before is None or (before.fault, before.spool) != (verdict.fault, verdict.spool):
            self._beat()
        if _kind(verdict.fault) != _kind(before.fault if before else None):
            text = "out of service" if verdict.fault else "healthy again"
            self._effects.append(WriteLog("", text, verdict.fault))
        if not verdict.fault and verdict.hogs:
            for run, reason in verdict.hogs:
                self._tell(run, KillPart(0, reason=reason))
            for part in self.parts.values():  # they wait for the space, and are then tried again
                if part.phase is PartPhase.SUSPECT and part.start and part.restarts < _RESTARTS:
                    self._restart(part)
        for part in self.parts.values():
            if part.phase in (PartPhase.WAITING, PartPhase.SUSPECT):
                self._decide(part, verdict)
        if self._thorough or self._wants_trial:
            self._check()

    def _decide(self, part: TrackedPart, verdict: HealthChecked) -> None:
        if verdict.fault:
            self._end(part, Obit(EndKind.NODE_FAULT, ExitStatus.START_FAILED, verdict.fault))
        elif part.needs_check > self._checks_ended:
            return
        elif part.phase is PartPhase.SUSPECT and part.failure:
            mended = verdict.recoveries > part.recoveries and part.restarts < _RESTARTS
            if part.start and (mended or (part.system_error and not part.restarts)):
                self._restart(part)
                self._decide(part, verdict)
            else:
                self._end(part, part.failure)
        elif part.start and not verdict.hogs:
            self._spawn(part, part.start)

    def _restart(self, part: TrackedPart) -> None:
        part.phase, part.restarts = PartPhase.WAITING, part.restarts + 1
        self._effects.append(DiscardRecord(part.report.run))

    def _is_out_of_touch(self) -> bool:
        return self._now - self._heard_at > SILENCE_SECONDS

    def _on_heard(self) -> None:
        if self._is_out_of_touch():
            self._in_touch_since = self._now
        self._heard_at = self._now
        for part in self.parts.values():
            self._release(part)

    def _release(self, part: TrackedPart) -> None:
        """Lets output be copied back, once the server has had its chance to call the run stale."""
        if not part.awaits_release or self._is_out_of_touch():
            return
        since = self._in_touch_since
        if part.since >= since or self._now >= since + OBJECTION_SECONDS:
            part.awaits_release = False
            self._tell(part.report.run, supervisor_protocol.AllowDelivery())

    def _spawn(self, part: TrackedPart, start: StartRun) -> None:
        part.phase, part.spawned_at = PartPhase.SUPERVISED, self._now
        part.recoveries = self.verdict.recoveries if self.verdict else 0
        self._effects.append(events.Spawn(start))

    def _end(self, part: TrackedPart, obit: Obit) -> None:
        part.phase, part.start, part.awaits_release = PartPhase.ENDED, None, False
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

    def _tell(self, run: RunId, command: SupervisorCommand) -> bool:
        supervised = run in self.parts and self.parts[run].phase is PartPhase.SUPERVISED
        if supervised:
            self._effects.append(TellSupervisor(run, command))
        return supervised

    def _report(self, part: TrackedPart, can_wait: bool = False) -> None:
        if self.verdict:
            self._effects.append(Send(replace(part.report, spool=self.spool), can_wait))

    def _beat(self) -> None:
        if self.verdict:
            self._effects.append(SendHeartbeat())


def _headline(report: PartReport) -> object:
    """What the server should hear at once; usage waits for a heartbeat."""
    return report.up and (report.session, report.suspended, report.resources)


def _kind(reason: Reason | None) -> str:
    return reason.kind if reason else ""
