"""A job as Slurm's listings see it. The tasks of an array that have not run are one job."""

import operator
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from msgspec.structs import replace

from torsion.formats.slurm import DIALECT, hostlists, values
from torsion.formats.slurm.listings import states
from torsion.formats.slurm.submission.filenames import NO_INDEX
from torsion.formats.slurm.submission.options import Options, stored
from torsion.formats.slurm.times import TimeFormat
from torsion.model.job.job import Job
from torsion.model.job.naming import filled_path, member_number_of, stream_path_of
from torsion.model.job.ranges import EMPTY, Ranges
from torsion.model.job.run import Run, Usage
from torsion.model.job.spec import JobSpec, TaskSpec
from torsion.protocol.client.replies import JobRow
from torsion.protocol.client.sched_queries import QueuePosition
from torsion.protocol.client.waiting_lines import host_range

_PARENT = re.compile(r"([0-9]+)(\[([0-9]*)\])?[^+]*(?:\+([0-9]+))?")


@dataclass
class Context:
    """What a listing knows besides its jobs. Only what its fields need is filled in."""

    time: TimeFormat
    cluster: str = ""
    now: float = 0.0
    widest_node: int = 0
    group_ids: dict[str, int | None] = field(default_factory=dict)
    user_ids: dict[str, int] = field(default_factory=dict)
    positions: dict[int, QueuePosition] = field(default_factory=dict)
    converts_sizes: bool = True
    unit: str = ""  # for every size, if one was asked for

    def size(self, amount: float, unit: str = "M") -> str:
        if self.unit or not self.converts_sizes:
            return values.size_in(amount, unit, self.unit or unit)
        return values.size(amount, unit)

    def nodes_for(self, slots: int, least: int, most: int) -> int:
        return max(least, min(most, -(slots // -(self.widest_node or slots))))


class SlurmJob:
    __slots__ = ("context", "job", "members", "reason", "row", "state")

    def __init__(
        self,
        context: Context,
        row: JobRow,
        members: Ranges | None = None,
        state: str = "",
        reason: str = "",
    ) -> None:
        """With `members`, it stands for those of the array that `row` sums up."""
        self.context, self.row, self.members = context, row, members
        self.job: Job = row.job
        self.state = state = state or states.state_of(row)
        if not reason and state == states.PENDING:
            reason = states.why_pending(row.reason)
        self.reason = reason or states.why_ended(state, row.exit_status or 0)

    def of_member(self, member: int) -> "SlurmJob":
        return SlurmJob(
            self.context, replace(self.row, member=member), None, self.state, self.reason
        )

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def user(self) -> str:
        return self.job.owner.user

    @property
    def queue(self) -> str:
        return self.job.queue

    @property
    def position(self) -> tuple[int, int, int]:
        """For sorting, highest first. Slurm lists the latest of the held jobs first."""
        job = self.job
        return (0, 0, job.rank) if job.holds else (self.priority, job.spec.priority, -job.rank)

    @property
    def spec(self) -> JobSpec:
        return self.job.spec

    @property
    def options(self) -> Options:
        return stored(self.spec.dialect_options) if self.spec.dialect == DIALECT else {}

    @property
    def is_batch(self) -> bool:
        """Whether it runs a script, and does not merely hold its nodes for salloc or srun."""
        return not (self.spec.interactive or "no-shell" in self.spec.dialect_options)

    @property
    def run(self) -> Run | None:
        return self.row.run

    @property
    def ended(self) -> bool:
        return self.state not in states.UNFINISHED

    @property
    def indices(self) -> str:
        if self.members is None:
            return "" if self.row.member is None else str(self.row.member)
        limit = self.job.array.limit if self.job.array else 0
        return f"{self.members}%{limit}" if limit else str(self.members)

    @property
    def id(self) -> str:
        if self.members is not None:
            return f"{self.job.number}_[{self.indices}]"
        member = self.row.member
        return str(self.job.number) if member is None else f"{self.job.number}_{member}"

    @property
    def number(self) -> int:
        return member_number_of(self.job.number, self.row.member)

    @property
    def nodelist(self) -> str:
        return hostlists.compress(part.node for part in self.run.parts) if self.run else ""

    @property
    def nodes(self) -> int:
        if self.run:
            return len(self.run.parts)
        request = self.job.request
        return self.context.nodes_for(request.slots, *host_range(request))

    @property
    def may_spread(self) -> bool:
        """Whether the number of its nodes depends on their size."""
        return self.run is None and operator.ne(*host_range(self.job.request))

    @property
    def cpus(self) -> int:
        return self.run.slots if self.run else self.job.request.slots

    @property
    def tasks(self) -> int:
        if self.run:
            return sum(part.ranks for part in self.run.parts)
        return sum(chunk.count * chunk.ranks for chunk in self.job.request.chunks)

    @property
    def cpus_per_task(self) -> int:
        chunk = self.job.request.chunks[0]
        if self.spec.dialect and "gpus-per-task" not in self.options:
            return int(self.options.get("cpus-per-task", 1))
        return max(1, chunk.slots // chunk.ranks)

    @property
    def cpus_per_node(self) -> int:
        if self.spec.dialect:
            each = int(self.options.get("ntasks-per-node", 1)) * self.cpus_per_task
            return max(each, int(self.options.get("mincpus", 1)))
        return self.job.request.chunks[0].slots

    @property
    def megabytes(self) -> int:
        """Of the whole job."""
        memory = sum(p.memory for p in self.run.parts) if self.run else self.job.request.memory
        return -(memory // -values.MEGABYTE)

    @property
    def least_memory(self) -> tuple[int, bool]:
        """The megabytes that it asks for, and whether those are for each CPU and not each node."""
        if "pmem" in self.spec.resources and "mem" not in self.spec.resources:
            chunk = self.job.request.chunks[0]
            return chunk.memory // chunk.slots // values.MEGABYTE, True
        unsized = self.options.get("mem") == "0" or "mem-per-gpu" in self.options
        return 0 if unsized else self.megabytes // self.nodes, False

    def resources(self, allocated: bool = True) -> dict[str, str]:
        """Slurm's trackable resources."""
        run, request = self.run if allocated else None, self.job.request
        gpus = sum(len(part.gpus) for part in run.parts) if run else request.gpus
        cpus = run.slots if run else request.slots
        memory = self.megabytes and self.context.size(self.megabytes)
        amounts = {
            "cpu": cpus,
            "mem": memory,
            "node": self.nodes,
            "billing": cpus,
            "gres/gpu": gpus,
        }
        return {name: str(amount) for name, amount in amounts.items() if amount}

    def gpus(self, scope: str) -> str:
        """What it asks for, by the option that is `gpus`, `gpus-per-node` or `gpus-per-task`."""
        if scope in self.options:
            return f"gres:gpu:{self.options[scope]}"
        if scope != "gpus-per-node":
            return ""
        if self.spec.dialect:
            return "gres:" * ("gres" in self.options) + self.options.get("gres", "")
        count = self.job.request.chunks[0].gpus
        return f"gres:gpu:{count}" if count else ""

    @property
    def time_limit(self) -> int:
        return self.job.request.walltime

    @property
    def started_at(self) -> float:
        """Slurm takes the end of a job that never ran for its start too."""
        return self.run.started_at if self.run else self.ended_at

    @property
    def ended_at(self) -> float:
        return (self.row.ended_at or self.job.modified_at) if self.ended else 0.0

    @property
    def expected_start(self) -> float:
        if self.state != states.PENDING:
            return self.started_at
        if self.reason == "BeginTime":
            return self.spec.not_before
        position = self.context.positions.get(self.job.number)
        return position.start_at if position else 0.0

    @property
    def expected_end(self) -> float:
        start, limit = self.expected_start, self.time_limit
        return self.ended_at or (start + limit if start and limit else 0.0)

    @property
    def eligible_at(self) -> float:
        if self.reason == "BeginTime":
            return self.spec.not_before
        return self.job.eligible_at or (self.job.queued_at if self.run else 0.0)

    @property
    def accrues_from(self) -> float:
        return 0.0 if self.reason == "BeginTime" else self.eligible_at

    @property
    def elapsed(self) -> int:
        if not self.run:
            return 0
        return max(0, int(self.ended_at or self.context.now) - int(self.run.started_at))

    @property
    def usage(self) -> Usage:
        return self.row.usage or Usage()

    @property
    def exit_code(self) -> tuple[int, int]:
        if not self.ended or (self.state == states.CANCELLED and not self.run):
            return 0, 0
        obit = self.run.obit if self.run and self.state == states.CANCELLED else None
        return states.exit_code(self.state, obit.exit_status if obit else self.row.exit_status or 0)

    @property
    def restarts(self) -> int:
        if self.run:
            return self.run.id.attempt - 1
        member = self.members.first if self.members else self.row.member or 0
        return self.job.task_of(member).next_attempt(member) - 1 if self.job.tasks else 0

    @property
    def priority(self) -> int:
        """The scheduler's, for a job that it has ranked. As in Slurm, 0 means held."""
        position = self.context.positions.get(self.job.number)
        return 0 if self.job.holds else max(1, round(position.priority) if position else 1)

    @property
    def nice(self) -> int:
        """A priority has a narrower range than Slurm's nice, so a larger one is shown as given."""
        given, own = int(self.options.get("nice") or 0), -self.spec.priority
        return given if abs(given) > abs(own) >= 1023 else own

    @property
    def features(self) -> str:
        own = self.spec.resources.get("feature", "")
        return self.options.get("constraint", own.replace(":", "&")) if own else ""

    @property
    def licenses(self) -> str:
        counted = ",".join(f"{name}:{count}" for name, count in self.job.request.counted)
        return counted and self.options.get("licenses", counted)

    def hosts(self, option: str, resource: str) -> str:
        return self.options.get(option) or self.spec.resources.get(resource, "").replace("+", ",")

    @property
    def command(self) -> str:
        task = self.job.tasks[0].spec if self.job.tasks and self.is_batch else TaskSpec()
        return " ".join(filter(None, (self.options.get("command"), task.arguments, *task.command)))

    @property
    def directory(self) -> str:
        return self.spec.init_dir or self.spec.workdir

    def path(self, stream: str) -> str:
        """For stream "i", "o" or "e"."""
        member = NO_INDEX if self.members is not None else self.row.member
        node = self.run.parts[0].node if self.run else ""
        if stream == "i":
            return filled_path(self.job, self.spec.input_path, member, node) or "/dev/null"
        if not self.is_batch or self.job.composed:
            return ""
        letter = stream if self.spec.join == "n" else self.spec.join[0]
        return stream_path_of(self.job, letter, member, node).partition(":")[2]

    @property
    def dependency(self) -> str:
        if self.state != states.PENDING and self.run:
            return ""
        return ("?" if self.spec.any_dependency else ",").join(self._conditions())

    def _conditions(self) -> Iterator[str]:
        broken = {each.job for each in self.job.dependencies if each.broken}
        for clause in self.row.depend.split(","):
            kind, *parents = clause.split(":")
            if kind == "singleton":
                yield "singleton(unfulfilled)"
            kind = kind.removesuffix("array").removesuffix("leaving").removesuffix("start")
            for found in map(_PARENT.fullmatch, parents if kind.startswith("after") else ()):
                if found:
                    member = f"_{found[3] or '*'}" if found[2] else ""
                    delay = f"+{int(found[4]) // 60}" if found[4] else ""
                    outcome = "failed" if int(found[1]) in broken else "unfulfilled"
                    yield f"{kind}:{found[1]}{member}{delay}({outcome})"


def views_of_idle_members(
    context: Context, row: JobRow, among: Ranges | None
) -> Iterator[SlurmJob]:
    """Yields what has not run of an array: the tasks that wait, are held, or were cancelled."""

    def members(name: str) -> Ranges:
        found = EMPTY
        for task in row.job.tasks:
            found |= getattr(task, name)
        return found if among is None else found & among

    gated, lost = members("gated"), EMPTY
    for each in row.job.dependencies:
        lost |= each.detail.lost
    groups = (
        (members("waiting"), states.PENDING, ""),
        (gated - lost, states.PENDING, "Dependency"),
        (gated & lost, states.PENDING, "DependencyNeverSatisfied"),
        (members("held") - gated, states.PENDING, "JobHeldUser"),
        (members("never_run"), states.CANCELLED, "None"),
    )
    return (SlurmJob(context, row, *group) for group in groups if group[0])
