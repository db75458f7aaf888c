"""What pbs_mom knows about each part on its node. `state_machine` has the transitions."""

from dataclasses import dataclass
from enum import Enum, auto
from math import inf

from msgspec.structs import replace

from torsion.model.job.ids import RunId
from torsion.model.job.ranges import EMPTY
from torsion.model.job.run import Obit
from torsion.mom.tracked_series import TrackedSeries
from torsion.protocol.mom import PartReport, StartRun

_MAX_RESTARTS = 3


class PartPhase(Enum):
    WAITING = auto()  # It has no supervisor yet, and waits for a health check.
    SUPERVISED = auto()  # A supervisor is preparing it, running it or cleaning up after it.
    RECOVERING = auto()  # Its supervisor died, and what it left is being removed.
    DIAGNOSING = auto()  # It failed to start, and a health check will show if the node is at fault.
    ENDED = auto()  # Its obit is kept until the server acknowledges it.


@dataclass
class TrackedPart:
    report: PartReport
    phase: PartPhase
    job_id: str = ""
    start: StartRun | None = None  # The order is kept until the job has started.
    ordered_at: float = -inf  # It stays -inf if the part is from before pbs_mom started.
    failure: Obit | None = None  # The obit of the failed start, while it is DIAGNOSING.
    needs_check: int = 0  # The number of the first health check that may decide about it.
    restarts: int = 0
    spawned_at: float = inf  # It is reset to inf when the supervisor first reports.
    recoveries: int = 0  # HealthChecked.recoveries at the time when it was spawned.
    system_error: bool = False  # This and `wants_to_deliver` are from its last PartStatus.
    wants_to_deliver: bool = False
    killed: bool = False
    series: TrackedSeries | None = None  # With one, `report` is about its current member.

    @property
    def run(self) -> RunId:
        """The run that it was ordered as, which names its record and its supervisor."""
        return self.report.run.of_member(self.series.first) if self.series else self.report.run

    @property
    def is_follower(self) -> bool:
        return self.series is not None and bool(self.series.ended)

    def has_started(self, run: RunId) -> bool:
        """Whether that run is one of those that its series has reached."""
        if self.series is None or run != self.report.run.of_member(run.member):
            return False
        return self.series.has_started(run.member)

    def drop_followers(self) -> None:
        """Gives back the members of its series. It must have no supervisor."""
        if self.series and self.start:
            self.series.may_follow = 0
            launch = self.start.launch
            series = launch.run.series and replace(launch.run.series, members=EMPTY)
            launch = replace(launch, run=replace(launch.run, series=series))
            self.start = replace(self.start, launch=launch)

    @property
    def can_restart(self) -> bool:
        return self.start is not None and self.restarts < _MAX_RESTARTS
