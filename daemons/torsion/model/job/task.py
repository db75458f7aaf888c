"""A task, and how far each of its members has got."""

from torsion.model.job.ranges import EMPTY, Ranges
from torsion.model.job.run import Run
from torsion.model.job.spec import TaskSpec
from torsion.model.reasons import Reason
from torsion.model.record import Record


class Task(Record, frozen=True):
    """Each member is in exactly one of the five sets, or has a live run."""

    spec: TaskSpec
    id: int = 1
    waiting: Ranges = EMPTY
    held: Ranges = EMPTY  # by `qhold -t`, or since they are gated
    succeeded: Ranges = EMPTY
    failed: Ranges = EMPTY
    deleted: Ranges = EMPTY
    interrupted: Ranges = EMPTY  # the deleted members that were running at the time
    running: int = 0
    retried: tuple[Ranges, ...] = ()  # entry n has the members that used more than n attempts
    result: Run | None = None  # the last run, unless this is an array: those are stored apart
    blocked: bool = False  # a task that it depends on has yet to succeed
    reason: Reason | None = None  # why members were last deleted before they ran
    started_at: float = 0.0
    ended_at: float = 0.0
    skipped: bool = False  # its members were deleted since a task that it depends on failed
    gated: Ranges = EMPTY  # the held members that only `depend=aftercorr` keeps back
    # The members that were deleted only since a dependency on another job could no longer hold.
    abandoned: Ranges = EMPTY
    abandoned_held: Ranges = EMPTY  # those of them that `qhold -t` held at the time
    # The members that a series has, so that a node may start them at any moment. They are waiting,
    # unless they were held or deleted since and the node has yet to give them back.
    lined_up: Ranges = EMPTY
    pace: float = 0.0  # the seconds that recent members took, if they were short

    @property
    def placeable(self) -> Ranges:
        """The waiting members that no series has."""
        return self.waiting - self.lined_up if self.lined_up.spans else self.waiting

    @property
    def idle(self) -> Ranges:
        return self.waiting | self.held

    @property
    def never_run(self) -> Ranges:
        """The members that were deleted while they waited."""
        return self.deleted - self.interrupted

    @property
    def surely_deleted(self) -> Ranges:
        """Leaves out the deleted members that are still lined up, since they may have run."""
        return self.deleted - self.lined_up if self.lined_up.spans else self.deleted

    @property
    def over(self) -> bool:
        return not (self.running or self.waiting.spans or self.held.spans)

    @property
    def unfinished(self) -> int:
        return len(self.waiting) + len(self.held) + self.running

    @property
    def startable(self) -> int:
        """How many members may start now, if the job may."""
        if self.blocked or self.spec.nodes or not self.waiting.spans:
            return 0
        array, count = self.spec.array, len(self.waiting)
        if self.lined_up.spans:
            count = max(0, count - len(self.lined_up))
        return max(0, min(count, array.limit - self.running)) if array and array.limit else count

    @property
    def is_at_limit(self) -> bool:
        array = self.spec.array
        return bool(array and array.limit and self.running >= array.limit)

    def is_kept_back(self, member: int) -> bool:
        """Whether a waiting member is shown as held, as it is while `%N` others run."""
        return not self.startable and (self.is_at_limit or member not in self.lined_up)

    def next_attempt(self, member: int) -> int:
        return 1 + sum(member in members for members in self.retried) if self.retried else 1
