"""The parts on a node, and the effects by which `state_machine` reports them and commands them.

A series is kept under its first run, while orders may name any member that it has reached.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from torsion.model.job.ids import RunId
from torsion.model.reasons import Reason
from torsion.mom.check_schedule import CheckSchedule
from torsion.mom.events import (
    Effect,
    HealthChecked,
    Send,
    SendHeartbeat,
    SendToSupervisor,
    WriteLog,
)
from torsion.mom.tracked_part import PartPhase, TrackedPart
from torsion.protocol.mom import EndedMember, PartReport
from torsion.protocol.supervisor import (
    CloseSeries,
    ForMember,
    MemberCommand,
    SupervisorCommand,
)


class NodeParts:
    def __init__(self) -> None:
        self.parts: dict[RunId, TrackedPart] = {}
        self.health: HealthChecked | None = None  # No order is accepted before the first check.
        self._effects: list[Effect] = []
        self._now = 0.0
        self._checks = CheckSchedule()

    @property
    def spool(self) -> str:
        return self.health.spool if self.health else ""

    @property
    def fault(self) -> Reason | None:
        return self.health.fault if self.health else None

    def reports(self) -> list[PartReport]:
        return [
            replace(part.report, spool=self.spool, series=part.series and part.series.summary())
            for part in self.parts.values()
        ]

    def _find(self, run: RunId) -> TrackedPart | None:
        in_series = (part for part in self.parts.values() if part.series and part.has_started(run))
        return self.parts.get(run) or next(in_series, None)

    def _on_members_ended(self, part: TrackedPart, ended: Sequence[EndedMember]) -> None:
        if not (part.series and (new := part.series.add(ended))):
            return
        last, run = part.report, part.report.run.of_member(part.series.current)
        part.report = PartReport(
            run, "", resources=last.resources, slots=last.slots, gpus=last.gpus
        )
        part.start, part.killed = None, False
        text = f"{len(new)} tasks from {new[0].member} to {new[-1].member} ended in a series"
        self._effects.append(WriteLog(part.job_id, text))
        trials = [self._checks.on_job_ended(each.obit, self._now) for each in new]
        if any(trials) and self.health:
            self._check(trial=True)

    def _allows_series(self) -> bool:
        """A series has no health check between its members."""
        health = self.health
        return health is not None and not (
            health.fault or health.disk_fillers or health.check_at_start or health.check_at_end
        )

    def _close_all_series(self) -> None:
        for part in self.parts.values():
            if part.series and part.series.may_follow:
                self._close_series(part)

    def _close_series(self, part: TrackedPart) -> None:
        if part.phase is PartPhase.SUPERVISED and part.series and part.series.may_follow:
            self._send_to_supervisor(part.run, CloseSeries())
        else:
            self._report(part)

    def _check(self, thorough: bool = False, trial: bool = False) -> None:
        if check := self._checks.request(self._now, thorough, trial):
            self._effects.append(check)

    def _send_to_supervisor(self, run: RunId, command: SupervisorCommand) -> None:
        if run in self.parts and self.parts[run].phase is PartPhase.SUPERVISED:
            self._effects.append(SendToSupervisor(run, command))

    def _send_to_member(self, run: RunId, command: MemberCommand) -> None:
        if part := self._find(run):
            self._send_to_supervisor(
                part.run, ForMember(run.member, command) if part.series else command
            )

    def _report(self, part: TrackedPart, can_wait: bool = False) -> None:
        if self.health:
            ends = part.series and part.series.take_unreported()
            self._effects.append(
                Send(replace(part.report, spool=self.spool, series=ends), can_wait)
            )

    def _send_heartbeat(self) -> None:
        if self.health:
            self._effects.append(SendHeartbeat())
