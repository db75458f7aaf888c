"""Decides which runs and how much output of ended members fit in the history's budget."""

from torsion.model.job.ids import RunId
from torsion.model.job.job import Job
from torsion.model.job.run import Obit
from torsion.model.job.spec import MAX_ARRAY_SIZE
from torsion.model.job.task import Task
from torsion.model.job.task_definition import KEPT_COMMAND_OUTPUT_BYTES, KEPT_OUTPUT_BYTES
from torsion.model.reason_kinds import ReasonKind
from torsion.model.reasons import Reason, because
from torsion.protocol.client.task_requests import MAX_COMMAND_NODES
from torsion.protocol.store.commits import OutputKept
from torsion.server.core.state import ServerState

_OF_A_SMALL_HEAD = 1 / 8  # the default budget takes at most this much of a head's memory
# These are shares of the budget. Part of a job's share is for failures, whose output matters most.
_FOR_LISTED_JOBS = 0.5
_FOR_ONE_JOB = 0.25
_FOR_ITS_SUCCESSES = 0.2
_ENTRY_BYTES = 64
_ROUNDING = 1.25  # at worst, by Redis's allocator
# So many of a job's successful runs are kept, and as many failed ones. Each takes about a tenth of
# the budget.
_RUNS_PER_MEGABYTE = 200
_FEWEST_RUNS = MAX_COMMAND_NODES


def history_budget(state: ServerState) -> int:
    budget = (state.settings.number("history_megabytes") or 0) << 20
    if state.memory_bytes is None or "history_megabytes" in state.settings.values:
        return budget
    # An upgrade, or a failover to a smaller head, must not purge what is already stored.
    return min(budget, max(int(state.memory_bytes * _OF_A_SMALL_HEAD), state.loaded_history_bytes))


def room_for_runs(state: ServerState, job: Job, task: Task, succeeded: bool) -> int:
    """How many more members' runs to store. Without its run, a member is a number in a range.

    A basic task always has room. So has a failure from qsub, whose exit status programs poll for.
    """
    if not task.spec.swept and (job.composed or not succeeded):
        return MAX_ARRAY_SIZE
    most = max(_FEWEST_RUNS, (history_budget(state) >> 20) * _RUNS_PER_MEGABYTE)
    if len(job.members) <= most:
        return most  # All fit, so those that have ended need not be counted.
    alike = sum(len(each.succeeded if succeeded else each.failed) for each in job.tasks)
    return max(0, most - alike)


def run_not_kept(job: Job, task: Task, member: int) -> tuple[int | None, Reason]:
    """Returns the exit status, if it is known, and the reason for a member whose run is gone."""
    only_zero = not (task.spec.valid_exit_codes or job.spec.valid_exit_codes)
    succeeded = member in task.succeeded
    reason = because(ReasonKind.RUN_NOT_KEPT, outcome="finished" if succeeded else "failed")
    return 0 if succeeded and only_zero else None, reason


def has_output_to_keep(job: Job, attempt: int, obit: Obit) -> bool:
    """A rerun that prints nothing still replaces what the last attempt printed."""
    return bool(obit.printed or attempt > 1) and not job.origin.has_output_files


def keep_output(state: ServerState, job: Job, run: RunId, obit: Obit, pending: int = 0) -> int:
    """Returns what the caller must add to the job's `kept_bytes`, beside what is `pending`."""
    budget = history_budget(state)
    most = KEPT_COMMAND_OUTPUT_BYTES if job.from_clusrun else KEPT_OUTPUT_BYTES
    data = obit.output[-most:]
    cost = int(len(data) * _ROUNDING) + _ENTRY_BYTES
    share = _FOR_ONE_JOB if obit.exit_status else _FOR_ITS_SUCCESSES
    room = min(budget * share - job.kept_bytes, budget * _FOR_LISTED_JOBS - state.index.kept_bytes)
    if data and cost + pending <= room:
        state.write(OutputKept(job.number, run.member, data))
        return cost
    if run.attempt > 1:
        state.write(OutputKept(job.number, run.member, b""))
    return 0
