"""Gives a job that is to run again the resources of `qrerun -l`."""

import re
from hashlib import blake2b

from msgspec.structs import replace

from torsion.model.job.job import Job
from torsion.model.job.task import Task
from torsion.model.resources.resource_names import WIDTHS, Resources
from torsion.server.core.access import Requestor
from torsion.server.core.jobs import alter
from torsion.server.core.run.parts import job_of
from torsion.server.core.state import ServerState

_MEMORY = ("mem", "pmem", "host_mem")
_CHUNK_MEMORY = re.compile(r":mem=[^:+#]*|(?<![^+])mem=[^:+#]*:", re.IGNORECASE)


def with_resources(state: ServerState, requestor: Requestor, job: Job, changes: Resources) -> Job:
    """Returns the job, whose members have been reopened, with these changes to its request.

    Members that are running keep what they started with, since their nodes gave them no more.
    """
    for run in state.runs_of(job.number):
        if run.resources is None:
            state.put(replace(run, resources=job_of(state, run).spec.resources))
    changes = _over_other_spellings(job.spec.resources, changes)
    job = alter.with_resources(state, requestor, job, changes)
    return replace(job, tasks=tuple(_without_own(task, changes) for task in job.tasks))


def _over_other_spellings(old: Resources, changes: Resources) -> dict[str, str]:
    """New memory replaces the old however that was spelt, or the old could hide the change."""
    given = {name.lower() for name, value in changes.items() if value}
    if given.isdisjoint(_MEMORY):
        return dict(changes)
    hidden = {name: "" for name in _MEMORY if name in old and name not in given}
    chunks = {name: _CHUNK_MEMORY.sub("", old[name]) for name in WIDTHS if name in old}
    if given.isdisjoint(WIDTHS) and any(text != old[name] for name, text in chunks.items()):
        hidden |= chunks
    return hidden | dict(changes)


def _without_own(task: Task, changes: Resources) -> Task:
    """A task's own resources override its job's, so it gives up those that were changed."""
    names = {name.lower() for name in changes}
    for alike in (WIDTHS, _MEMORY):
        names.update(alike if names & set(alike) else ())
    own = task.spec.resources
    if not task.idle or names.isdisjoint(own):
        return task
    own = {name: value for name, value in own.items() if name not in names}
    shape = blake2b(repr(sorted(own.items())).encode(), digest_size=6).hexdigest() if own else ""
    return replace(task, spec=replace(task.spec, resources=own, shape=shape))
