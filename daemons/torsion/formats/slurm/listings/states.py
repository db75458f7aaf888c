"""Slurm's names for a job's state, for the reason that it waits, and for how it ended."""

import signal

from torsion.model.job.job import JobState
from torsion.model.job.run import ExitStatus
from torsion.model.reason_kinds import ReasonKind as Kind
from torsion.model.reasons import Reason
from torsion.protocol.client.replies import JobRow

PENDING, RUNNING, SUSPENDED, COMPLETING = "PENDING", "RUNNING", "SUSPENDED", "COMPLETING"
COMPLETED, CANCELLED, FAILED, TIMEOUT = "COMPLETED", "CANCELLED", "FAILED", "TIMEOUT"
NODE_FAIL, PREEMPTED, OUT_OF_MEMORY = "NODE_FAIL", "PREEMPTED", "OUT_OF_MEMORY"
UNFINISHED = frozenset((PENDING, RUNNING, SUSPENDED, COMPLETING))
ENDED = frozenset((COMPLETED, CANCELLED, FAILED, TIMEOUT, NODE_FAIL, PREEMPTED, OUT_OF_MEMORY))
# Filters may name the states from BOOT_FAIL on, but no job here has them.
CODES = {
    PENDING: "PD", RUNNING: "R", SUSPENDED: "S", COMPLETED: "CD", CANCELLED: "CA", FAILED: "F",
    TIMEOUT: "TO", NODE_FAIL: "NF", PREEMPTED: "PR", OUT_OF_MEMORY: "OOM", COMPLETING: "CG",
    "BOOT_FAIL": "BF", "DEADLINE": "DL", "CONFIGURING": "CF", "RESIZING": "RS",
    "RESV_DEL_HOLD": "RD", "REQUEUED": "RQ", "REQUEUE_FED": "RF", "REQUEUE_HOLD": "RH",
    "REVOKED": "RV", "SIGNALING": "SI", "SPECIAL_EXIT": "SE", "STAGE_OUT": "SO", "STOPPED": "ST",
}  # fmt: skip
_BY_SPELLING = {spelling: state for state, code in CODES.items() for spelling in (state, code)}
LIVE_STATES = {
    **dict.fromkeys((JobState.QUEUED, JobState.HELD, JobState.WAITING), PENDING),
    JobState.RUNNING: RUNNING,
    JobState.SUSPENDED: SUSPENDED,
    JobState.EXITING: COMPLETING,
}


def _by_kind(names: dict[str, tuple[Kind, ...]]) -> dict[str, str]:
    return {kind: name for name, kinds in names.items() for kind in kinds}


_ENDS = _by_kind({
    CANCELLED: (
        Kind.DELETED, Kind.TASK_DELETED, Kind.CANCELED, Kind.DEPENDENCY_BROKEN, Kind.NO_ROUTE,
        Kind.TASK_ABANDONED, Kind.TASK_SKIPPED,
    ),
    TIMEOUT: (Kind.OVER_TIME, Kind.JOB_OVER_TIME, Kind.TOTAL_CPUT_EXCEEDED),
    OUT_OF_MEMORY: (Kind.OVER_MEMORY, Kind.MEMORY_RAN_OUT, Kind.MEMORY_TAKEN),
    PREEMPTED: (Kind.PREEMPTED, Kind.PREEMPTED_AND_CANCELLED, Kind.PREEMPTED_NOT_RERUNNABLE),
    NODE_FAIL: (Kind.LOST,),
})  # fmt: skip
_STATUSES: dict[int, str] = {
    0: COMPLETED,
    ExitStatus.LOST: NODE_FAIL,
    ExitStatus.MEMORY: OUT_OF_MEMORY,
    ExitStatus.WALLTIME: TIMEOUT,
    ExitStatus.CPUT: TIMEOUT,
}
_WAITS = _by_kind({
    "JobHeldUser": (Kind.HELD, Kind.TASKS_HELD, Kind.CONFIGURING),
    "JobHeldAdmin": (
        Kind.HELD_BY_STAFF, Kind.RESTORED, Kind.RESTORED_BUT_RAN, Kind.RESTORED_BUT_RUNNING,
    ),
    "launch failed requeued held": (Kind.CANNOT_START,),
    "JobHoldMaxRequeue": (Kind.TOO_MANY_ATTEMPTS,),
    "Dependency": (
        Kind.AWAITED, Kind.DEPENDENCY, Kind.DEPENDENCY_DELAY, Kind.DEPENDENCY_NAMESAKE,
        Kind.DEPENDENCY_COUNTERPART, Kind.TASK_BLOCKED,
    ),
    "DependencyNeverSatisfied": (
        Kind.DEPENDENCY_AWAITS_RERUN, Kind.DEPENDENCY_NEVER, Kind.DEPENDENCY_BROKEN,
    ),
    "BeginTime": (Kind.DEFERRED,),
    "PartitionDown": (Kind.QUEUE_STOPPED, Kind.SCHEDULING_OFF),
    "PartitionConfig": (Kind.ROUTING,),
    "JobArrayTaskLimit": (Kind.ARRAY_LIMIT, Kind.SWEEP_LIMIT, Kind.CORE_CAP),
    "None": (
        Kind.UNSEEN, Kind.ABOUT_TO_START, Kind.SCHEDULER_ABSENT, Kind.SCHEDULER_SILENT,
        Kind.SCHEDULER_FAULT, Kind.LINED_UP,
    ),
    "Priority": (Kind.WOULD_DELAY, Kind.NO_WALLTIME_WOULD_DELAY, Kind.ROOM_KEPT, Kind.LIMIT_KEPT),
    "ReqNodeNotAvail": (
        Kind.NODES_OUT, Kind.NODES_AVOIDED, Kind.GPUS_MISSING, Kind.NODES_RESERVED,
        Kind.NODES_RESERVED_UNTIL, Kind.RUNS_INTO_RESERVATION, Kind.NO_WALLTIME_BEFORE_RESERVATION,
        Kind.LONGER_THAN_GAP, Kind.NODES_NOT_UPGRADED,
    ),
    "BadConstraints": (Kind.NO_SUCH_NODES,),
    "Licenses": (Kind.COUNTED_IN_USE,),
    "Reservation": (
        Kind.RESERVATION_NOT_BEGUN, Kind.RESERVATION_UNKNOWN, Kind.RESERVATION_NOT_ADMITTED,
        Kind.RESERVATION_TOO_SHORT,
    ),
    "AssocGrpBillingMinutes": (
        Kind.BUDGET_RESERVED, Kind.BUDGET_RENEWS, Kind.BUDGET_SPENT, Kind.BUDGET_NEEDS_WALLTIME,
    ),
    "InvalidAccount": (Kind.NOT_ENTITLED,),
})  # fmt: skip
# For each unit of a limit: the reason if the limit is a service level's, and if it is not.
_LIMITS = {
    "job": ("QOSMaxJobsPerUserLimit", "AssocMaxJobsLimit"),
    "slot": ("QOSMaxCpuPerUserLimit", "AssocGrpCpuLimit"),
    "GPU": ("QOSMaxGRESPerUser", "AssocGrpGRES"),
}


def parse_states(text: str) -> set[str]:
    """Raises ValueError with the word that is not a state."""
    found: set[str] = set()
    for word in filter(None, map(str.strip, text.split(","))):
        if word.lower() == "all":
            found.update(CODES)
        elif state := _BY_SPELLING.get(word.upper()):
            found.add(state)
        else:
            raise ValueError(word[:60])
    return found


def state_of(row: JobRow) -> str:
    if row.state is not JobState.COMPLETE:
        return COMPLETING if row.run and row.run.stop else LIVE_STATES[row.state]
    if (cause := cause_of_end(row)) is not None:
        return _ENDS[cause.kind]
    return _STATUSES.get(row.exit_status or 0, FAILED)


def cause_of_end(row: JobRow) -> Reason | None:
    """What ended the job, unless it ended by itself."""
    stop = row.run.stop if row.run else None
    reasons = (row.reason, stop.reason if stop else None)
    return next((each for each in reasons if each and each.kind in _ENDS), None)


def why_pending(reason: Reason | None) -> str:
    if reason is None:
        return "None"
    if reason.kind == Kind.ARRAY_WAITS:
        return why_pending(reason.quoted.get("cause"))
    if reason.kind in (Kind.LIMIT_REACHED, Kind.LIMIT_TOO_LOW):
        unit = str(reason.figures.get("unit", "")).rstrip("s")
        names = _LIMITS.get(unit, ("QOSResourceLimit", "AssociationResourceLimit"))
        return names[not str(reason.figures.get("owner", "")).startswith("qos")]
    return name_of_wait(reason.kind)


def name_of_wait(kind: str) -> str:
    return _WAITS.get(kind, "Resources")


def why_ended(state: str, status: int) -> str:
    if state == FAILED:
        return "NonZeroExitCode" if 0 < status < 256 else "JobLaunchFailure"
    return {TIMEOUT: "TimeLimit", OUT_OF_MEMORY: "OutOfMemory", NODE_FAIL: "NodeDown"}.get(
        state, "None"
    )


def exit_code(state: str, status: int) -> tuple[int, int]:
    """Returns the exit status and the signal."""
    if state == OUT_OF_MEMORY:
        return 0, 125
    if state == TIMEOUT and status < 0:
        return 0, signal.SIGTERM.value
    if status < 0:
        return 1, 0
    return (status, 0) if status < 256 else (0, status - 256)
