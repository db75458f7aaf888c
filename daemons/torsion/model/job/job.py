"""A job, and how far it has got.

A job is one flat row in the store and on the wire. Its fields are declared in three layers:
`work.py` has what it runs, `holds.py` what keeps it from starting, and this file its progress.
"""

from enum import StrEnum

from msgspec import field

from torsion.model.job.holds import JobHolds
from torsion.model.job.run import Run
from torsion.model.reasons import Reason


class JobState(StrEnum):
    QUEUED = "Q"
    HELD = "H"
    WAITING = "W"
    RUNNING = "R"
    SUSPENDED = "S"
    EXITING = "E"
    COMPLETE = "C"


_QUEUED, _HELD, _WAITING = JobState.QUEUED, JobState.HELD, JobState.WAITING  # slow to look up


class Job(JobHolds, frozen=True):
    eligible_at: float = 0.0
    started_at: float = 0.0  # of its first run since it was submitted or reopened
    stopped: Reason | None = None  # why all of it is to end
    stop_is_failure: bool = False  # it was stopped for a failed task or its run time
    exit_status: int | None = None
    ended_at: float = 0.0
    reason: Reason | None = None  # why the server last held, requeued or ended it; only shown

    # What it counts against its owner's quota.
    kept_bytes: int = 0  # of its tasks' output in the store
    # The size of each large blob by its hash, and of the rest by the job's key.
    quota_bytes: dict[str, int] = field(default={}, name="weights")

    @property
    def deadline(self) -> float:
        """When its run time ends; 0 if that is not running."""
        ticking = self.spec.runtime and self.started_at and not (self.ended or self.stopped)
        return self.started_at + self.spec.runtime if ticking else 0.0

    @property
    def ended(self) -> bool:
        return self.exit_status is not None

    @property
    def eligible(self) -> bool:
        """Whether its waiting members may start, as far as the job itself goes."""
        kept_back = self.holds or self.deferred or self.configuring or self.awaits_others
        return not (self.ended or kept_back)

    @property
    def waiting_state(self) -> JobState:
        depends = self.dependencies or self.expected_dependencies
        if not (self.holds or self.configuring or (depends and self.awaits_others)):
            for task in self.tasks:
                if task.waiting.spans:
                    return _WAITING if self.deferred else _QUEUED
        return _HELD

    @property
    def state(self) -> JobState:
        """Suspended and exiting are states of a run; see `run_state`."""
        if self.ended:
            return JobState.COMPLETE
        return JobState.RUNNING if self.running else self.waiting_state


def run_state(run: Run) -> JobState:
    if run.ended_at:
        return JobState.COMPLETE
    if run.obit:
        return JobState.EXITING
    return JobState.SUSPENDED if run.suspended else JobState.RUNNING
