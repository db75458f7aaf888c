"""Answers ReadPipeline, by following dependencies through the jobs in memory and in the history."""

from torsion.bus.store.history import HistoryStore
from torsion.model.errors import Code, Refused
from torsion.model.job.job import Job
from torsion.protocol.client.history import Pipeline, PipelineJob, ReadPipeline
from torsion.protocol.client.job_summary import job_view_of
from torsion.protocol.client.requests import MAX_NAMED_JOBS
from torsion.server.core import access
from torsion.server.core.access import Requestor, Role
from torsion.server.core.depend import dependency_pages
from torsion.server.core.earlier_rows import upgraded_jobs
from torsion.server.core.state import ServerState

# One answer's work, counted in jobs. A step away from the named jobs takes round trips to Redis.
_MOST_WORK = 500
_WORK_PER_STEP = 4
_DEPENDENCIES_PER_JOB = 30


async def read_pipeline(
    state: ServerState, history: HistoryStore, requestor: Requestor, query: ReadPipeline
) -> Pipeline:
    if len(query.jobs) > MAX_NAMED_JOBS:
        raise Refused(Code.INVALID_REQUEST, f"name at most {MAX_NAMED_JOBS} jobs in one request")
    if len(query.jobs) == 1:
        access.find_visible_job(state, requestor, query.jobs[0])
    indexed, sees_all = await history.index.is_complete(), access.sees_all(state, requestor)
    due = list(dict.fromkeys(ref.number for ref in query.jobs))
    seen, found, work = set(due), list[PipelineJob](), 0
    while due and work < _MOST_WORK:
        numbers, due = due[: _MOST_WORK - work], due[_MOST_WORK - work :]
        stored = upgraded_jobs(await history.jobs([n for n in numbers if n not in state.jobs]))
        jobs = filter(None, (state.jobs.get(number) or stored.get(number) for number in numbers))
        step = [_entry(state, requestor, job) for job in jobs if sees_all or requestor.owns(job)]
        parents = [] if query.upstream_only else [each.view.number for each in step]
        linked = await history.index.dependants(parents)
        linked.update(*map(state.index.dependants.of, parents))
        for each in step:
            if not query.downstream_only:
                linked.update(dependency.job for dependency in each.dependencies if dependency.job)
            work += len(each.dependencies) // _DEPENDENCIES_PER_JOB
        found += step
        due += sorted(linked - seen)
        seen |= linked
        work += len(numbers) + _WORK_PER_STEP
    return Pipeline(found, due, indexing=not (indexed or query.upstream_only))


def _entry(state: ServerState, requestor: Requestor, job: Job) -> PipelineJob:
    return PipelineJob(
        id=state.id_of(job),
        view=job_view_of(job),
        state=job.state,
        dependencies=tuple(dependency_pages.of(state, job)),
        abandoned=sum(len(task.abandoned) for task in job.tasks),
        controllable=requestor.owns(job) or requestor.role >= Role.OPERATOR,
    )
