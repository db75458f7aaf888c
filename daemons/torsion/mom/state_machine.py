"""pbs_mom's decisions: an event and the time go in, and effects come out. It does no I/O.

Each part on the node is in one phase (see `tracked_part`), and changes it as follows.

From         Event                                                To          Obit
-----------  ---------------------------------------------------  ----------  ----------
(unknown)    StartRun                                             SUPERVISED
             StartRun, if a health check must come first          WAITING
             StartRun, if the node has a fault                    ENDED       NODE_FAULT
             KillRun that overtook its StartRun                   ENDED       WITHDRAWN
             a run record is found when pbs_mom starts            SUPERVISED
WAITING      a check passes, and no job is filling a disk         SUPERVISED
             a check finds a fault                                ENDED       NODE_FAULT
             KillRun                                              ENDED       WITHDRAWN
SUPERVISED   an obit is reported, or found in the run record      ENDED       that obit
             the start fails, or the supervisor dies before it    DIAGNOSING
             the supervisor dies and leaves a record but no obit  RECOVERING
             the supervisor dies and the job's record is gone     ENDED       LOST
             an earlier pbs_mom never got it started              (unknown)
RECOVERING   the recovery ends                                    ENDED       LOST, or recorded
DIAGNOSING   a check finds a fault                                ENDED       NODE_FAULT
             a check finds a job that is filling a disk           WAITING
             the node has recovered, or the error may end         WAITING
             a check passes, so the job itself is at fault        ENDED       CANNOT_START
             KillRun                                              ENDED       WITHDRAWN
ENDED        AckObit                                              (unknown)

A failed start is cleared only by a check that began after the failure and ran a trial job. So
only the node's own checks take it out of service, and no user's job can.

A series is one part, whose phase is that of its current member. Orders may name any member that
it has reached. A member after the first is never started again here: it is WITHDRAWN instead.
"""

from math import inf

from msgspec.structs import replace

from torsion.model.errors import Code
from torsion.model.job.run import EndKind, ExitStatus, Obit
from torsion.model.job.series import MAX_SERIES_MEMBERS
from torsion.model.reason_kinds import ReasonKind
from torsion.model.reasons import Reason, because
from torsion.mom import events
from torsion.mom.events import (
    DiscardRecord,
    Effect,
    Event,
    HealthChecked,
    Send,
    WriteLog,
)
from torsion.mom.launch.limits import limits_of
from torsion.mom.node_parts import NodeParts
from torsion.mom.supervisor.records.series_journal import UNSYNCED_MEMBERS
from torsion.mom.tracked_part import PartPhase, TrackedPart
from torsion.mom.tracked_series import TrackedSeries
from torsion.protocol import mom as mom_protocol
from torsion.protocol.client.node_queries import Diagnose, Peek
from torsion.protocol.client.replies import Refusal
from torsion.protocol.mom import SILENCE_SECONDS, MomReply, Order, PartReport, StartRun
from torsion.protocol.supervisor import (
    AllowDelivery,
    KillPart,
    MessagePart,
    ModifyPart,
    PartStatus,
    PeekOutput,
    SignalPart,
)

# After the node regains contact, the server has this long to kill the runs that it has requeued.
STALE_KILL_WAIT_SECONDS = 3.0
SILENT_START_SECONDS = 30.0  # A supervisor that has not reported by then calls for a trial job.
_SHORT_JOB_SECONDS = 1.0


class MomState(NodeParts):
    def __init__(self, epoch: int = 0) -> None:
        super().__init__()
        self.last_order = (epoch, 0)
        self._heartbeat_delivered_at = -inf
        self._in_touch_since = inf
        self._short_job_ended_at = -inf
        self._fault_seen_at = -inf

    def handle(self, event: Event, now: float) -> list[Effect]:
        self._now = now
        match event:
            case Order():
                self._on_order(event)
            case events.RecordFound(run, ended):
                part = TrackedPart(PartReport(run, ""), PartPhase.SUPERVISED, str(run))
                if ended is not None:
                    part.series = TrackedSeries(run.member, MAX_SERIES_MEMBERS)
                    self._on_members_ended(part, ended)
                self.parts[run] = part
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
            case events.HardwareChanged():
                self._send_heartbeat()
                self._close_all_series()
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
                part = self._find(run)
                if part and part.phase is PartPhase.ENDED and part.report.run == run:
                    del self.parts[part.run]
                    self._effects.append(DiscardRecord(part.run))
            case mom_protocol.RecallSeries(run) if run in self.parts:
                self._close_series(self.parts[run])
            case mom_protocol.RepeatSeries(run, member):
                if (part := self.parts.get(run)) and part.series:
                    report = replace(
                        part.report, spool=self.spool, series=part.series.repeat(member)
                    )
                    self._effects.append(Send(report))
            case mom_protocol.SignalRun(run, signal, target, step):
                self._send_to_member(run, SignalPart(signal, target, step))
            case mom_protocol.ModifyRun(run, suspended, resources):
                command = ModifyPart(suspended, resources, limits_of(resources))
                self._send_to_member(run, command)
            case mom_protocol.MessageRun(run, text, streams):
                self._send_to_member(run, MessagePart(text, streams))
            case mom_protocol.MomQuery():
                self._on_query(instruction)
            case mom_protocol.FileQuery():
                self._effects.append(events.AnswerFileQuery(instruction))
            case mom_protocol.RequestHeartbeat():
                self._send_heartbeat()

    def _on_query(self, query: mom_protocol.MomQuery) -> None:
        part = self._find(query.run) if query.run else None
        part = part if part and part.report.run == query.run else None
        if isinstance(query.question, Diagnose):
            self._effects.append(events.AnswerQuery(query))
            if query.question.recheck:
                self._check(thorough=True, trial=True)
        elif not (part and part.phase is PartPhase.SUPERVISED and part.report.up):
            refusal = Refusal(Code.BAD_STATE, "the job is not running on its node")
            self._effects.append(Send(MomReply(query.ticket, refusal)))
        elif isinstance(query.question, Peek):
            self._send_to_member(part.report.run, PeekOutput(query.ticket, query.question))
        else:
            self._effects.append(events.AnswerQuery(query))

    def _on_start(self, start: StartRun) -> None:
        run = start.launch.run.id
        if start.spool != self.spool:
            self._send_heartbeat()
        elif part := self.parts.get(run):
            part.start = part.start and replace(part.start, start_report_may_wait=False)
            self._report(part)
        elif self._is_out_of_touch():
            # The order may have waited while this node was frozen, as the job ran elsewhere.
            self._send_heartbeat()
        else:
            report = PartReport(run, self.spool, resources=start.launch.spec.resources)
            part = self.parts[run] = TrackedPart(
                report, PartPhase.WAITING, start.launch.job_id, start, self._now
            )
            if series := start.launch.run.series:
                part.series = TrackedSeries(run.member, len(series.members))
                if series.recalled or not self._allows_series():
                    part.drop_followers()
            if self.fault:
                self._send_heartbeat()
                self._end(part, Obit(EndKind.NODE_FAULT, ExitStatus.START_FAILED, self.fault))
            elif self.health and (self.health.disk_fillers or self.health.check_at_start):
                self._await_check(part)
            else:
                self._spawn(part, part.start or start)

    def _on_kill(self, kill: mom_protocol.KillRun) -> None:
        part = self._find(kill.run)
        if part and part.report.run != kill.run:  # That member has ended.
            self._close_series(part)
            return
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
            command = KillPart(kill.grace, kill.stale, cause=kill.cause, signal=kill.signal)
            self._send_to_member(kill.run, command)

    def _on_status(self, status: PartStatus) -> None:
        part, report = self.parts.get(status.report.first_run), status.report
        if part is None or part.phase is not PartPhase.SUPERVISED:
            return
        before, is_closed = part.report, False
        if report.series:  # A new pbs_mom may have looked before there was a journal.
            part.series = part.series or TrackedSeries(report.series.first, MAX_SERIES_MEMBERS)
            self._on_members_ended(part, report.series.ended)
            is_closed = report.series.may_follow == 0 < part.series.may_follow
            part.series.may_follow = report.series.may_follow
        part.report = replace(report, obit=None, series=None)
        part.job_id, part.wants_to_deliver = status.job_id, status.wants_to_deliver
        part.spawned_at, part.system_error = inf, status.system_error
        if status.failed_prologue and not part.killed:
            self._checks.on_prologue_failed(status.failed_prologue, self._now)
        can_wait = False
        if report.up and part.start:
            # In a stream of short jobs, the obit will soon make the report of the start needless.
            in_stream = self._now - self._short_job_ended_at < _SHORT_JOB_SECONDS
            can_wait = part.start.start_report_may_wait and in_stream
            part.start = None
            self._checks.on_job_started()
            self._effects.append(WriteLog(part.job_id, f"started, session {report.session}"))
        if report.obit:
            self._on_obit(part, report.obit)
        elif is_closed or before.run != report.run:
            self._report(part)
        elif _urgent_fields(before) != _urgent_fields(report):
            self._report(part, can_wait)
        self._allow_delivery(part)

    def _on_exited(self, exited: events.SupervisorExited) -> None:
        part = self.parts.get(exited.run)
        if part is None or part.phase not in (PartPhase.SUPERVISED, PartPhase.RECOVERING):
            return
        part.spawned_at = inf
        if part.series or exited.ended:
            part.series = part.series or TrackedSeries(exited.run.member, MAX_SERIES_MEMBERS)
            self._on_members_ended(part, exited.ended)
            unsynced = UNSYNCED_MEMBERS if exited.rebooted else 0
            part.series.in_doubt = unsynced if exited.recorded else MAX_SERIES_MEMBERS
        part.report = replace(part.report, steps=exited.steps or part.report.steps)
        if exited.obit:
            self._on_obit(part, exited.obit)
        elif part.phase is PartPhase.RECOVERING or (part.report.up and not exited.recorded):
            reason = because(ReasonKind.RUN_INTERRUPTED)
            self._on_obit(part, Obit(EndKind.LOST, ExitStatus.LOST, reason))
        elif exited.recorded:
            part.phase = PartPhase.RECOVERING
            self._effects.append(events.RecoverPart(exited.run))
        elif part.start:
            part.system_error = True
            reason = because(ReasonKind.START_VANISHED)
            self._on_obit(part, Obit(EndKind.CANNOT_START, ExitStatus.START_FAILED, reason))
        else:  # An earlier pbs_mom never got it started, and the server will order it again.
            del self.parts[exited.run]
            self._effects.append(DiscardRecord(exited.run))

    def _on_obit(self, part: TrackedPart, obit: Obit) -> None:
        if obit.kind is EndKind.CANNOT_START and not part.killed:
            part.phase, part.failure = PartPhase.DIAGNOSING, obit
            self._await_check(part, trial=True)
            return
        if obit.kind is EndKind.LOST:
            obit = replace(obit, usage=part.report.usage)
        self._end(part, obit)
        trial = not part.killed and self._checks.on_job_ended(obit, self._now)
        thorough = bool(self.health and (self.health.check_at_end or self.health.disk_fillers))
        if trial or thorough:
            self._check(thorough, trial)

    def _on_health_checked(self, health: HealthChecked) -> None:
        before, self.health = self.health, health
        self._checks.on_check_ended()
        if health.fault:
            self._fault_seen_at = self._now
        if before is None or (before.fault, before.spool) != (health.fault, health.spool):
            self._send_heartbeat()
        if _kind(health.fault) != _kind(before.fault if before else None):
            text = "out of service" if health.fault else "healthy again"
            self._effects.append(WriteLog("", text, health.fault))
        if not self._allows_series():
            self._close_all_series()
        if not health.fault and health.disk_fillers:
            for run, reason in health.disk_fillers:
                self._send_to_supervisor(run, KillPart(0, reason=reason))
            for part in self.parts.values():  # Failed starts are tried again once there is space.
                if part.phase is PartPhase.DIAGNOSING and part.can_restart:
                    self._restart(part)
        for part in self.parts.values():
            if part.phase in (PartPhase.WAITING, PartPhase.DIAGNOSING):
                self._decide_after_check(part, health)
        if self._checks.has_backlog:
            self._check()

    def _decide_after_check(self, part: TrackedPart, health: HealthChecked) -> None:
        if health.fault:
            self._end(part, Obit(EndKind.NODE_FAULT, ExitStatus.START_FAILED, health.fault))
        elif part.needs_check > self._checks.ended:
            return
        elif part.phase is PartPhase.DIAGNOSING and part.failure:
            may_start = self._may_start_next_time(part, part.failure, health)
            if part.can_restart and may_start:
                self._restart(part)
                self._decide_after_check(part, health)
            elif part.is_follower and (may_start or health.disk_fillers):
                self._end(part, replace(part.failure, kind=EndKind.WITHDRAWN))
            else:
                self._end(part, part.failure)
        elif part.start and not health.disk_fillers:
            self._spawn(part, part.start)

    def _may_start_next_time(self, part: TrackedPart, failure: Obit, health: HealthChecked) -> bool:
        recovered = health.recoveries > part.recoveries or self._fault_seen_at > part.ordered_at
        # For 90 seconds after its restart, an NFS server passes the check and opens no file.
        hung = _kind(failure.reason) == ReasonKind.START_HUNG
        return recovered or hung or (part.system_error and not part.restarts)

    def _restart(self, part: TrackedPart) -> None:
        part.phase, part.restarts = PartPhase.WAITING, part.restarts + 1
        part.drop_followers()
        self._effects.append(DiscardRecord(part.run))

    def _is_out_of_touch(self) -> bool:
        return self._now - self._heartbeat_delivered_at > SILENCE_SECONDS

    def _on_heartbeat_delivered(self) -> None:
        if self._is_out_of_touch():
            self._in_touch_since = self._now
        self._heartbeat_delivered_at = self._now
        for part in self.parts.values():
            self._allow_delivery(part)

    def _allow_delivery(self, part: TrackedPart) -> None:
        """Allows output to be copied back once the server has had time to kill a stale run."""
        if not part.wants_to_deliver or self._is_out_of_touch():
            return
        since = self._in_touch_since
        if part.ordered_at >= since or self._now >= since + STALE_KILL_WAIT_SECONDS:
            part.wants_to_deliver = False
            self._send_to_supervisor(part.run, AllowDelivery())

    def _spawn(self, part: TrackedPart, start: StartRun) -> None:
        part.phase, part.spawned_at = PartPhase.SUPERVISED, self._now
        part.recoveries = self.health.recoveries if self.health else 0
        self._effects.append(events.Spawn(start))

    def _end(self, part: TrackedPart, obit: Obit) -> None:
        part.phase, part.start, part.wants_to_deliver = PartPhase.ENDED, None, False
        part.report = replace(part.report, obit=obit, usage=obit.usage)
        if series := part.series:
            may_have_run = obit.kind in (EndKind.LOST, EndKind.EXITED)
            series.may_follow = min(series.may_follow, series.in_doubt if may_have_run else 0)
        if self._now - part.ordered_at < _SHORT_JOB_SECONDS:
            self._short_job_ended_at = self._now
        self._report(part)
        text = f"exit status {obit.exit_status}" if obit.kind is EndKind.EXITED else obit.kind
        self._effects.append(WriteLog(part.job_id, f"ended: {text}", obit.reason))
        if obit.undelivered:
            self._effects.append(WriteLog(part.job_id, "not delivered", obit.undelivered))

    def _await_check(self, part: TrackedPart, trial: bool = False) -> None:
        part.needs_check = self._checks.begun + 1
        self._check(thorough=True, trial=trial)


def _urgent_fields(report: PartReport) -> object:
    """A change in these is reported at once, while usage waits for the next heartbeat."""
    steps = [(step.number, step.ended_at) for step in report.steps]
    return report.up and (report.session, report.suspended, report.resources, steps)


def _kind(reason: Reason | None) -> str:
    return reason.kind if reason else ""
