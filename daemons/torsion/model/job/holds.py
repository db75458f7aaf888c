"""What keeps a job from starting: holds, dependencies and a start time."""

from enum import StrEnum

from msgspec import field

from torsion.model.job.dependency import Dependency
from torsion.model.job.work import JobWork


class Restored(StrEnum):
    """What is known of a job that came from a backup, about starts that the backup lacks."""

    UNSEEN = "unseen"  # no node has reported one
    RUNNING = "running"
    RAN = "ran"


class JobHolds(JobWork, frozen=True):
    configuring: bool = False  # its owner is still adding tasks, and has not submitted it
    holds: str = ""  # some of u, o, s
    server_hold: str = ""  # the one of `holds` that the server placed, and `reason` explains
    deferred: bool = False  # until spec.not_before
    dependencies: tuple[Dependency, ...] = ()
    # How many jobs have yet to name this one, from depend=on:N or synccount:N.
    expected_dependencies: int = field(default=0, name="awaited")
    avoid: tuple[str, ...] = ()  # nodes on which it could not start
    restored: Restored | None = None

    @property
    def awaits_others(self) -> bool:
        needed = all if self.spec.any_dependency else any
        unmet = self.dependencies and needed(each.holds_job for each in self.dependencies)
        return self.expected_dependencies > 0 or bool(unmet)

    @property
    def hold_types(self) -> str:
        """The holds as qstat shows them. Torque calls an unmet dependency a system hold."""
        holds = self.holds + ("s" if self.awaits_others else "")
        return "".join(kind for kind in "uos" if kind in holds) or "n"
