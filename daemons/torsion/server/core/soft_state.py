"""Soft state: heartbeats and waiting reasons. It is rebuilt after a restart, so it is not stored.

Its times are `ServerState.seconds_since_load`, so silence counts only since the server loaded.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from torsion.model.job.ids import RunId
from torsion.model.job.run import Usage
from torsion.model.job.step import Step
from torsion.model.reasons import Reason
from torsion.protocol.client.workload import Waits
from torsion.protocol.scheduler import SCHEDULER_SILENCE_SECONDS, PendingReasons


@dataclass
class LastHeartbeat:
    at: float
    clock_offset: float
    status: dict[str, str]
    usage: dict[RunId, Usage]
    missed: dict[RunId, int]  # how many heartbeats in a row left out a part that was up
    capabilities: tuple[str, ...] = ()
    steps: dict[RunId, tuple[Step, ...]] = field(default_factory=dict)  # also from later reports


class Ticket(NamedTuple):
    """A question that was forwarded, and the client that its answer must go to."""

    asked: str  # a node, or "" for the scheduler
    host: str
    client: str
    request: str
    seconds_since_load: float


class SetAside(NamedTuple):
    """Background work that hit a bug, and that `guard` will try again."""

    retry: Callable[[], object]
    pause: float
    due_steady: float


@dataclass
class SoftState:
    heartbeats: dict[str, LastHeartbeat] = field(default_factory=dict)
    heard_steady: dict[str, float] = field(default_factory=dict)  # nodes that are up, oldest first
    down_steady: dict[str, float] = field(default_factory=dict)  # down nodes that may hold runs
    tickets: dict[str, Ticket] = field(default_factory=dict)
    # Runs that a restored backup does not know, and of which a part has ended. See `restore`.
    ended_unknown_runs: set[RunId] = field(default_factory=set)
    set_aside: dict[str, dict[int | str, SetAside]] = field(default_factory=dict)  # by activity
    # A heap of (when, the run's key, percent). See `run/walltime_mail.py`.
    walltime_mail: list[tuple[float, str, int]] = field(default_factory=list)
    reconfigured_at: float = 0.0  # by the wall clock; series from before then are recalled
    series_ends: dict[int, int] = field(default_factory=dict)  # how many are planned, by second
    scheduler_steady: float | None = None
    scheduler_capabilities: tuple[str, ...] = ()
    waits_by_shape: dict[str, Reason] = field(default_factory=dict)
    waits_by_job: dict[int, Reason | None] = field(default_factory=dict)
    waits_by_queue: dict[str, Waits] = field(default_factory=dict)  # for the metrics

    def scheduler_running(self, seconds_since_load: float) -> bool:
        heard = self.scheduler_steady
        return heard is not None and seconds_since_load - heard < SCHEDULER_SILENCE_SECONDS

    def note_pending_reasons(self, message: PendingReasons, seconds_since_load: float) -> None:
        self.scheduler_steady = None if message.leaving else seconds_since_load
        if message.complete:
            self.waits_by_shape, self.waits_by_job = {}, {}
        self.waits_by_shape.update(message.by_shape)
        self.waits_by_job.update(message.by_job)
