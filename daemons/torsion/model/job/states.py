"""The states of jobs, members, runs and parts, and every way from one state to another.

A job has members: one for a plain job, and one for each index of an array or value of a sweep.
A run is one attempt at one member, and it has a part on each of its nodes. The first part runs the
script, as Torque's mother superior does, and the others are its sisters.

The states of members and parts are stored, and change only through `move_members` and
`advance_part`. The states of jobs and runs, which qstat shows, are derived from the rows by
`Job.state` and `run_state`, so their tables list what may be seen, and the server's tests check
every change against them. The last two tables say what an obit means.
"""

from collections.abc import Mapping
from enum import StrEnum, auto
from typing import Any, TypeVar

from msgspec.structs import replace

from torsion.model.job.job import JobState
from torsion.model.job.ranges import Ranges
from torsion.model.job.run import EndKind, Part, PartState
from torsion.model.job.task import Task

# From a state to each of the next states, with what causes that change. None is a new job or run.
JOB_TRANSITIONS: dict[JobState | None, dict[JobState, str]] = {
    None: {
        JobState.QUEUED: "qsub, or a rerun of a job in the history",
        JobState.HELD: "qsub -h, qsub -W depend, or `job new`",
        JobState.WAITING: "qsub -a",
    },
    JobState.QUEUED: {
        JobState.RUNNING: "the scheduler's proposal, or qrun",
        JobState.HELD: "qhold, a new dependency, or a hold by the server",
        JobState.WAITING: "qalter -a",
        JobState.COMPLETE: "qdel, a broken dependency, or no route",
    },
    JobState.HELD: {
        JobState.QUEUED: "qrls, dependencies that are met, or `job submit`",
        JobState.WAITING: "the same, before the job's start time",
        JobState.RUNNING: "qrun",
        JobState.COMPLETE: "qdel, a broken dependency, or no route",
    },
    JobState.WAITING: {
        JobState.QUEUED: "the start time comes, or qalter -a",
        JobState.HELD: "qhold, a new dependency, or a hold by the server",
        JobState.RUNNING: "qrun",
        JobState.COMPLETE: "qdel, a broken dependency, or no route",
    },
    JobState.RUNNING: {
        JobState.COMPLETE: "the last member's run ends",
        JobState.QUEUED: "the last live run ends, and a member waits or is requeued",
        JobState.HELD: "the same, while the job or its other members are held",
        JobState.WAITING: "the same, after a qrun before the job's start time",
    },
    JobState.COMPLETE: {
        JobState.QUEUED: "qrerun, or `job requeue`",
        JobState.HELD: "the same, while a dependency is unmet",
        JobState.WAITING: "the same, before the job's start time",
    },
}

RUN_TRANSITIONS: dict[JobState | None, dict[JobState, str]] = {
    None: {
        JobState.RUNNING: "a member is started, or a series passes on to it",
        JobState.SUSPENDED: "a series that is being suspended passes on to it",
    },
    JobState.RUNNING: {
        JobState.SUSPENDED: "qsig -s suspend, or preemption",
        JobState.EXITING: "the run gets its obit while other parts are live",
        JobState.COMPLETE: "the last live part ends, or qdel -p or qrerun -f",
    },
    JobState.SUSPENDED: {
        JobState.RUNNING: "qsig -s resume, its slots come back, or the run is told to stop",
        JobState.EXITING: "the run gets its obit while other parts are live",
        JobState.COMPLETE: "the last live part ends, or qdel -p or qrerun -f",
    },
    JobState.EXITING: {JobState.COMPLETE: "the last live part ends, or qdel -p or qrerun -f"},
}


class MemberState(StrEnum):
    """Each value names the field of `Task` that holds such members, or counts the running ones."""

    WAITING = "waiting"
    HELD = "held"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    DELETED = "deleted"


class MemberEvent(StrEnum):
    HOLD = auto()  # qhold -t, or depend=aftercorr
    RELEASE = auto()
    START = auto()
    START_IN_SERIES = auto()  # its node has started it, perhaps before it heard of qhold or qdel
    REQUEUE = auto()
    SUCCEED = auto()
    FAIL = auto()
    INTERRUPT = auto()  # it is deleted while it runs
    CANCEL = auto()  # it is deleted before it runs, or skipped since a task that it needs failed
    REOPEN = auto()  # qrerun or `job requeue`, after it has ended


# From an event to the states in which it can find a member, and the state in which it leaves it.
MEMBER_TRANSITIONS: dict[MemberEvent, tuple[tuple[MemberState, ...], MemberState]] = {
    MemberEvent.HOLD: ((MemberState.WAITING,), MemberState.HELD),
    MemberEvent.RELEASE: ((MemberState.HELD,), MemberState.WAITING),
    MemberEvent.START: ((MemberState.WAITING,), MemberState.RUNNING),
    MemberEvent.START_IN_SERIES: (
        (MemberState.WAITING, MemberState.HELD, MemberState.DELETED),
        MemberState.RUNNING,
    ),
    MemberEvent.REQUEUE: ((MemberState.RUNNING,), MemberState.WAITING),
    MemberEvent.SUCCEED: ((MemberState.RUNNING,), MemberState.SUCCEEDED),
    MemberEvent.FAIL: ((MemberState.RUNNING,), MemberState.FAILED),
    MemberEvent.INTERRUPT: ((MemberState.RUNNING,), MemberState.DELETED),
    MemberEvent.CANCEL: ((MemberState.WAITING, MemberState.HELD), MemberState.DELETED),
    MemberEvent.REOPEN: (
        (MemberState.SUCCEEDED, MemberState.FAILED, MemberState.DELETED),
        MemberState.WAITING,
    ),
}


class PartEvent(StrEnum):
    SEND = auto()  # the start order goes to its node
    COME_UP = auto()  # its node reports that it has started
    END = auto()  # its node sends an obit, or the server gives it up for lost
    RESTORE = auto()  # it comes from a backup, so it may have started since


PART_TRANSITIONS: dict[PartState, dict[PartEvent, PartState]] = {
    PartState.UNSENT: {PartEvent.SEND: PartState.SENT, PartEvent.RESTORE: PartState.UP},
    PartState.SENT: {
        PartEvent.COME_UP: PartState.UP,
        PartEvent.END: PartState.ENDED,
        PartEvent.RESTORE: PartState.UP,
    },
    PartState.UP: {PartEvent.END: PartState.ENDED, PartEvent.RESTORE: PartState.UP},
    PartState.ENDED: {PartEvent.RESTORE: PartState.ENDED},
}
# A live part is one from which an obit is still to come.
LIVE_PART_STATES = tuple(old for old, events in PART_TRANSITIONS.items() if PartEvent.END in events)


class Condition(StrEnum):
    """What the meaning of an obit depends on, besides its kind."""

    ALWAYS = auto()
    # These are tested when one part ends.
    SISTER_MAY_BE_LOST = auto()  # the part is a sister of a fault-tolerant job whose script runs
    SISTER_WAS_STOPPED = auto()  # the part is a sister, and ended only because it was told to
    FIRST_OBIT = auto()  # the run has no obit yet
    OUTPUT_UNDELIVERED = auto()  # it is the first part, and could not deliver the output
    SCRIPT_FAILED_WITHOUT_NODE = auto()  # the script failed, and the job is not fault-tolerant
    SCRIPT_FAILED_WITHOUT_RANK = auto()  # the script failed, and this part ran out of memory
    # These are tested when the whole run is over.
    STOPPED_FOR_RERUN = auto()
    STOPPED = auto()
    REQUEUE_EXIT_CODE = auto()  # a rerunnable job exited with automatic_requeue_exit_code
    SUBTASK_AT_FAULT = auto()  # its own command or paths are wrong; other subtasks' may be right
    CLUSRUN_NEVER_RAN = auto()  # a command from clusrun is for one node, and does not wait for it
    MUST_NOT_RUN_TWICE = auto()  # it may have run, and is not rerunnable


class PartOutcome(StrEnum):
    """What the obit of one part does to its run."""

    END_RUN = auto()  # it becomes the run's obit, and the other parts are killed
    NOTE_UNDELIVERED = auto()  # the run's obit also says where the output was kept
    BLAME_LOST_NODE = auto()  # it replaces the run's obit
    BLAME_MEMORY = auto()  # it replaces the run's obit, but for where the output was kept
    NONE = auto()


class RunOutcome(StrEnum):
    """What the obit of a run does to its member."""

    FINISH = auto()  # it succeeds or fails, by its exit status
    DELETE = auto()
    FAIL_TO_START = auto()
    FAIL_AS_LOST = auto()
    RERUN = auto()  # it is requeued, as someone asked
    REQUEUE_BY_EXIT_CODE = auto()
    REQUEUE_ELSEWHERE = auto()  # it avoids that node, and is held if no other is likely to do
    REQUEUE = auto()


_Outcome = TypeVar("_Outcome")
ObitRules = tuple[tuple[EndKind | None, Condition, _Outcome], ...]
_ANY_KIND = None

# In both tables, the first row applies that has the obit's kind and whose condition holds.
PART_OBIT_RULES: ObitRules[PartOutcome] = (
    (EndKind.LOST, Condition.SISTER_MAY_BE_LOST, PartOutcome.NONE),
    # Such a sister has no status of its own, so the run waits for that of the script.
    (_ANY_KIND, Condition.SISTER_WAS_STOPPED, PartOutcome.NONE),
    (_ANY_KIND, Condition.FIRST_OBIT, PartOutcome.END_RUN),
    (_ANY_KIND, Condition.OUTPUT_UNDELIVERED, PartOutcome.NOTE_UNDELIVERED),
    # mpirun exits with an error long before the server hears of a dead node or a killed rank.
    (EndKind.LOST, Condition.SCRIPT_FAILED_WITHOUT_NODE, PartOutcome.BLAME_LOST_NODE),
    (_ANY_KIND, Condition.SCRIPT_FAILED_WITHOUT_RANK, PartOutcome.BLAME_MEMORY),
    (_ANY_KIND, Condition.ALWAYS, PartOutcome.NONE),
)

RUN_OBIT_RULES: ObitRules[RunOutcome] = (
    (_ANY_KIND, Condition.STOPPED_FOR_RERUN, RunOutcome.RERUN),
    (_ANY_KIND, Condition.STOPPED, RunOutcome.DELETE),
    (EndKind.EXITED, Condition.REQUEUE_EXIT_CODE, RunOutcome.REQUEUE_BY_EXIT_CODE),
    (EndKind.EXITED, Condition.ALWAYS, RunOutcome.FINISH),
    (EndKind.CANNOT_START, Condition.SUBTASK_AT_FAULT, RunOutcome.FAIL_TO_START),
    (_ANY_KIND, Condition.CLUSRUN_NEVER_RAN, RunOutcome.FAIL_TO_START),
    (_ANY_KIND, Condition.MUST_NOT_RUN_TWICE, RunOutcome.FAIL_AS_LOST),
    (EndKind.CANNOT_START, Condition.ALWAYS, RunOutcome.REQUEUE_ELSEWHERE),
    (_ANY_KIND, Condition.ALWAYS, RunOutcome.REQUEUE),
)


def move_members(task: Task, event: MemberEvent, members: Ranges, **changes: Any) -> Task:
    """Returns the task with `members` moved as the event says, and with any other `changes`.

    Each of the members must be in a state in which that event can find it.
    """
    sources, target = MEMBER_TRANSITIONS[event]
    for source in sources:
        before = getattr(task, source)
        changes[source] = before - (len(members) if isinstance(before, int) else members)
    before = getattr(task, target)
    changes[target] = before + len(members) if isinstance(before, int) else before | members
    return replace(task, **changes)


def advance_part(part: Part, event: PartEvent, **changes: Any) -> Part:
    """Returns the part in its next state. Raises KeyError if the table has no such transition."""
    return replace(part, state=PART_TRANSITIONS[part.state][event], **changes)


def outcome_of(
    rules: ObitRules[_Outcome], kind: EndKind, conditions: Mapping[Condition, object]
) -> _Outcome:
    """`conditions` has a true or false value for each condition that the rules name."""
    for wanted, condition, outcome in rules:
        if wanted in (_ANY_KIND, kind) and (condition is Condition.ALWAYS or conditions[condition]):
            return outcome
    raise LookupError(f"no rule is for an obit of the kind {kind}")
