"""One user's share of the head's memory: how many jobs, and what the large ones hold."""

from collections.abc import Mapping, Sequence

import msgspec
from msgspec.structs import replace

from torsion.model.errors import Code, Refused
from torsion.model.jobs import Job
from torsion.model.recipes import Recipe
from torsion.server.core import conditions
from torsion.server.core.state import ServerState

LARGE_BYTES = 4096  # less is not counted, so that a usual job costs nothing to count
_TASK_ROW_BYTES = 200
_DEPENDENCY_BYTES = 100


def require_one_more(state: ServerState, user: str) -> None:
    most, present = state.settings.number("max_user_jobs") or 0, state.index.open_jobs[user]
    if present >= most:
        raise Refused(
            Code.USER_QUEUE_FULL,
            f"{user} has {present} unfinished jobs, and the server's max_user_jobs is {most}; "
            "wait for some to finish, or use arrays, which count as one job each",
        )


def with_weight_of(recipes: Sequence[Recipe], job: Job) -> Job:
    """For new tasks, before the job is saved with them. `charge` it afterwards."""
    if not recipes:
        return job
    key, added = _tasks_key(job), sum(len(msgspec.msgpack.encode(each)) for each in recipes)
    weight = job.weights.get(key, 0) + added + len(recipes) * _TASK_ROW_BYTES
    return replace(job, weights=job.weights | {key: weight})


def charge(
    state: ServerState, number: int, blobs: Mapping[str, bytes], new_tasks: bool = False
) -> None:
    """For a job that was just saved with these new blobs. Raises Refused."""
    job = state.jobs[number]
    script = job.tasks[0].spec if job.tasks and not job.composed else None
    sizes = {digest: len(data) for digest, data in blobs.items()}
    sizes[job.key] = len(msgspec.msgpack.encode((job.spec, script)))
    sizes[job.key] += conditions.count(state, job) * _DEPENDENCY_BYTES
    in_use = job.key, job.environment, script and script.script
    weights = {
        key: size
        for key, size in (job.weights | sizes).items()
        if key in in_use and size >= LARGE_BYTES
    }
    if tasks := job.weights.get(_tasks_key(job)):
        weights[_tasks_key(job)] = tasks
    user, stored = job.owner.user, state.index.stored_bytes
    before = stored[user]
    if weights != job.weights:
        state.put(replace(job, weights=weights))
    if not new_tasks and stored[user] <= before:
        return
    if stored[user] > (most := state.settings.number("max_user_megabytes") or 0) << 20:
        raise Refused(
            Code.USER_QUEUE_FULL,
            f"the scripts, variables and options of {user}'s jobs would pass the server's "
            f"max_user_megabytes, {most}; keep data in files, or wait until some jobs leave qstat",
        )


def _tasks_key(job: Job) -> str:
    return f"{job.key}.tasks"
