"""Limits each user's share of the head's memory: the number of jobs, and the size of large ones."""

from collections.abc import Mapping, Sequence

import msgspec
from msgspec.structs import replace

from torsion.model.errors import Code, Refused
from torsion.model.job.job import Job
from torsion.model.job.task_definition import TaskDefinition
from torsion.server.core.depend import dependency_pages
from torsion.server.core.indexes import JOB_MEMORY_BYTES, TASKS_WEIGHT
from torsion.server.core.jobs import retention
from torsion.server.core.state import ServerState

_WEIGHED_BYTES = 512  # JOB_MEMORY_BYTES covers less, so a usual job needs no counting
_TASK_ROW_BYTES = 200
_DEPENDENCY_BYTES = 100
# Memory is set aside for the idle daemons; for the system, the event log and requests under way;
# and for each node and its runs.
_IDLE_BYTES, _SYSTEM_SHARE, _NODE_BYTES = 256 << 20, 1 / 8, 64 << 10
_LEAST_SHARE = 1 / 32  # so that the smallest head still takes some jobs
# A user may hold this many times what is left: three quarters if alone, and never all.
_TIMES_THE_REST = 3


def require_one_more(state: ServerState, user: str) -> None:
    most, present = state.settings.number("max_user_jobs") or 0, state.index.open_jobs[user]
    if present >= most:
        raise Refused(
            Code.USER_QUEUE_FULL,
            f"{user} has {present} unfinished jobs, and the server's max_user_jobs is {most}; "
            "wait for some to finish, or use arrays, which count as one job each",
        )
    _require_memory(state, user, JOB_MEMORY_BYTES)


def memory_for_jobs(state: ServerState, memory: int) -> int:
    system = _IDLE_BYTES + memory * _SYSTEM_SHARE + len(state.nodes) * _NODE_BYTES
    return int(max(memory - system - 2 * retention.history_budget(state), memory * _LEAST_SHARE))


def _require_memory(state: ServerState, user: str, more: int) -> None:
    if state.memory_bytes is None:
        return
    room = memory_for_jobs(state, state.memory_bytes)
    own, total = state.index.memory[user] + more, state.index.total_memory + more
    if own > _TIMES_THE_REST * (room - total):
        raise Refused(
            Code.USER_QUEUE_FULL,
            f"the head's memory, {state.memory_bytes >> 20} MB, leaves {room >> 20} MB for jobs; "
            f"those of {user} would take {own >> 20} MB and other users' take "
            f"{(total - own) >> 20} MB, and one user may not take the last of it; wait until some "
            "jobs leave qstat, use arrays, keep data in files, or ask for a head with more memory",
        )


def with_weight_of(definitions: Sequence[TaskDefinition], job: Job) -> Job:
    """Adds the size of new tasks to a job that is about to be saved. Call `charge` afterwards."""
    if not definitions:
        return job
    key, added = _tasks_key(job), sum(len(msgspec.msgpack.encode(each)) for each in definitions)
    weight = job.quota_bytes.get(key, 0) + added + len(definitions) * _TASK_ROW_BYTES
    return replace(job, quota_bytes=job.quota_bytes | {key: weight})


def charge(
    state: ServerState, number: int, blobs: Mapping[str, bytes], new_tasks: bool = False
) -> None:
    """Counts a job that was just saved with these blobs. Raises Refused if it is over the quota."""
    job = state.jobs[number]
    script = job.tasks[0].spec if job.tasks and job.origin.has_script else None
    row_bytes = len(msgspec.msgpack.encode((job.spec, script)))
    row_bytes += dependency_pages.count(state, job) * _DEPENDENCY_BYTES
    is_small = max((row_bytes, *map(len, blobs.values()))) < _WEIGHED_BYTES
    if is_small and not (job.quota_bytes or new_tasks):
        return
    sizes = {digest: len(data) for digest, data in blobs.items()} | {job.key: row_bytes}
    in_use = job.key, job.environment, script and script.script
    quota_bytes = {
        key: size
        for key, size in (job.quota_bytes | sizes).items()
        if key in in_use and size >= _WEIGHED_BYTES
    }
    if tasks := job.quota_bytes.get(_tasks_key(job)):
        quota_bytes[_tasks_key(job)] = tasks
    user, stored = job.owner.user, state.index.stored_bytes
    before, memory = stored[user], state.index.memory[user]
    if quota_bytes != job.quota_bytes:
        state.put(replace(job, quota_bytes=quota_bytes))
    if new_tasks or state.index.memory[user] > memory:
        _require_memory(state, user, 0)
    if not new_tasks and stored[user] <= before:
        return
    if stored[user] > (most := state.settings.number("max_user_megabytes") or 0) << 20:
        raise Refused(
            Code.USER_QUEUE_FULL,
            f"the scripts, variables and options of {user}'s jobs would pass the server's "
            f"max_user_megabytes, {most}; keep data in files, or wait until some jobs leave qstat",
        )


def _tasks_key(job: Job) -> str:
    return job.key + TASKS_WEIGHT
