"""Makes a job again, or one of its tasks, from what a node knows of a run that the store lacks.

Nobody knows what became of the other members, so they count as deleted until a node reports them.
What the job ran is lost, and is never taken from a node, which could name any owner.
"""

from itertools import pairwise

import msgspec
from msgspec.structs import replace

from torsion.model.job.holds import Restored
from torsion.model.job.ids import RunId
from torsion.model.job.job import Job
from torsion.model.job.ranges import Ranges
from torsion.model.job.spec import Array, TaskSpec
from torsion.model.job.states import MemberEvent, move_members
from torsion.model.job.task import Task
from torsion.model.job.task_definition import MAX_TASKS, TaskDefinition
from torsion.model.reason_kinds import ReasonKind
from torsion.model.reasons import because
from torsion.protocol.mom import Launch
from torsion.protocol.store.blobs import blob_digest
from torsion.protocol.store.tables import Counter
from torsion.server.core.jobs import transitions
from torsion.server.core.state import ServerState
from torsion.server.core.submit import submission

_COMMAND = "echo 'what this job ran was lost when the store went back in time' >&2; exit 1"
_SCRIPT = f"#!/bin/sh\n{_COMMAND}\n".encode()
_DEFINITION = msgspec.msgpack.encode(TaskDefinition(_COMMAND))
_STAND_INS = blob_digest(_SCRIPT), blob_digest(_DEFINITION)


def is_remade(task: Task) -> bool:
    return (task.spec.script or task.spec.definition) in _STAND_INS


def awaits(job: Job, run: RunId) -> bool:
    """Whether the run is of a remade task, and no node has spoken for its member yet."""
    if job.stopped or not job.tasks or run.task < 1:
        return False
    if run.task > len(job.tasks):
        return job.composed and is_remade(job.tasks[-1])
    task = job.task(run.task)
    return is_remade(task) and (not task.started_at or run.member in task.never_run)


def with_member(state: ServerState, launch: Launch) -> Job | None:
    """Returns the run's job with that member waiting, or None if the launch does not fit it."""
    run, known = launch.run.id, state.jobs.get(launch.run.id.job)
    job = known or _new_job(state, launch)
    if not job or job.stopped or job.composed != bool(launch.task.definition):
        return None
    if run.member not in launch.task.members or not 1 <= run.task <= MAX_TASKS:
        return None
    tasks = job.tasks
    if run.task > len(tasks) or not tasks[run.task - 1].started_at:
        tasks = _with_task(state, job, _lost_task(state, run.task, launch.task))
    if not tasks or run.member not in (task := tasks[run.task - 1]).never_run:
        return None
    for _ in tasks[len(job.tasks) :]:
        submission.retain(state, _DEFINITION if job.composed else _SCRIPT)
    task = move_members(task, MemberEvent.REOPEN, task.deleted.only(run.member), ended_at=0.0)
    task = replace(task, reason=task.reason if task.deleted else None)
    job = transitions.with_task(replace(job, tasks=tasks, exit_status=None, ended_at=0.0), task)
    if known:
        return replace(job, reason=None) if known.ended else job
    if job.has_members:
        state.put(Counter(_remade_counter(run), 1))
    return transitions.with_shape(
        replace(job, environment=submission.retain_environment(state, {}))
    )


def _remade_counter(run: RunId) -> str:
    """It keeps a late node from making a job a second time, once that is in the history."""
    return f"remade-{run.job}"


def _new_job(state: ServerState, launch: Launch) -> Job | None:
    run, at = launch.run.id, launch.run.started_at
    skipped = any(first <= run.job < following for first, following in state.settings.skipped)
    if not skipped or launch.queue not in state.queues or _remade_counter(run) in state.counters:
        return None
    return Job(
        number=run.job,
        owner=launch.owner,
        submit_host=launch.submit_host,
        queue=launch.queue,
        spec=replace(launch.spec, rerunnable=False),
        tasks=(),
        environment="",
        created_at=at,
        modified_at=state.now,
        queued_at=at,
        rank=run.job,
        composed=bool(launch.task.definition),
        started_at=at,
        restored=Restored.RAN,
    )


def _lost_task(state: ServerState, number: int, spec: TaskSpec) -> Task:
    script, definition = ("", _STAND_INS[1]) if spec.definition else (_STAND_INS[0], "")
    spec = replace(spec, script=script, definition=definition, command=(), depends_on=())
    reason = because(ReasonKind.LOST_WITH_STORE)
    return Task(spec, number, deleted=spec.members, reason=reason, ended_at=state.now)


def _with_task(state: ServerState, job: Job, new: Task) -> tuple[Task, ...]:
    """Returns the job's tasks with this one in its place, or none if the members do not add up.

    Members are numbered through all tasks, so the unknown tasks share those that are left between.
    """
    if not job.composed:
        return (new,) if new.id == 1 else ()
    known = [task for task in job.tasks if task.started_at or not is_remade(task)]
    tasks: list[Task] = []
    for task in sorted([*known, new], key=lambda task: task.id):
        first, missing = tasks[-1].spec.members.last + 1 if tasks else 1, task.id - 1 - len(tasks)
        left = task.spec.members.first - first
        if missing < 0 or left < missing or (left and not missing):
            return ()
        for low, following in pairwise([*range(first, first + missing), first + left]):
            members = Array(Ranges(((low, following - 1),)))
            spec = TaskSpec(array=members, definition=_STAND_INS[1], swept=following > low + 1)
            tasks.append(_lost_task(state, len(tasks) + 1, spec))
        tasks.append(task)
    return tuple(tasks)
