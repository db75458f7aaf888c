"""The routes for recovering from a failure. They run the code of `qrerun` and `torsion why`."""

import asyncio

from fastapi import APIRouter
from msgspec import structs

from torsion.client import repairs
from torsion.client.forms import Rerun
from torsion.commands import job_use
from torsion.commands.framework.call import Expected, ServerRefused, cause
from torsion.commands.repair import AskServer, repair
from torsion.formats.job_use import JobUse, as_options, has_one_request
from torsion.model.job.ids import JobRef
from torsion.model.job.job import Job
from torsion.protocol.client.history import Pipeline, PipelineJob, ReadPipeline
from torsion.protocol.client.job_summary import STATUS_OF
from torsion.protocol.client.requests import Body, RerunJob
from torsion.protocol.client.task_views import Phase, Status
from torsion.web.api import to_responses
from torsion.web.api.routes.parameters import JobId
from torsion.web.api.server_client import ServerClient
from torsion.web.auth import UserClient

router = APIRouter(tags=["jobs"])


def _asker(server: ServerClient) -> AskServer:
    """It blocks, as the handler's own thread may, so a user takes one connection at a time."""

    async def ask(body: Body, expected: type[Expected], /) -> Expected:
        return server.ask(body, expected)

    return ask


@router.get("/jobs/{job}/pipeline")
def get_pipeline(server: UserClient, job: JobId) -> repairs.Pipeline:
    """Returns the jobs that dependencies link to this one, in both directions."""
    found = server.ask(ReadPipeline((JobRef(job),)), Pipeline)
    complete = not (found.more or found.indexing)
    return repairs.Pipeline(jobs=list(map(_pipeline_job, found.jobs)), complete=complete)


def _pipeline_job(job: PipelineJob) -> repairs.PipelineJob:
    configuring = job.view.phase is Phase.CONFIGURING
    status = Status.CONFIGURING if configuring else STATUS_OF.get(job.state)
    return repairs.PipelineJob(
        **vars(to_responses.job(structs.replace(job.view, status=status))),
        depends_on=[
            repairs.Dependency(job_id=each.job, kind=each.kind, met=each.met, broken=each.broken)
            for each in job.dependencies
            if each.job
        ],
        revivable=job.abandoned > 0,
        controllable=job.controllable,
    )


@router.post("/jobs/{job}/rerun")
def rerun_job(server: UserClient, job: JobId, form: Rerun | None = None) -> repairs.Repair:
    """Reruns what failed, and revives the jobs that the failure ended, as `qrerun --failed`."""
    request = RerunJob(JobRef(job), failed_only=True, resources=(form or Rerun()).resources)
    done = asyncio.run(repair(_asker(server), request))
    return repairs.Repair(
        rerun=list(done.rerun),
        revived=[each.job for each in done.revived],
        left=[repairs.NotRevived(job_id=job, message=cause(why)) for job, _, why in done.left],
    )


@router.get("/jobs/{job}/use")
def get_use(server: UserClient, job: JobId) -> repairs.Use:
    """Returns what the job's ended runs used, against what it asked for."""
    ask, row = _asker(server), server.listing_of(job).rows[0]
    use, remedy, refusal = asyncio.run(job_use.read_use(ask, row)), {}, ""
    try:
        if use and any(task.failed for task in row.job.tasks):
            remedy = asyncio.run(job_use.remedy(ask, row))
    except ServerRefused as error:
        refusal = cause(error)
    return repairs.Use(
        measured=_measured(use) if use else None,
        asked=_asked(row.job) if has_one_request(row.job) else None,
        suggestion=use.suggestion if use else {},
        suggested_options=as_options(row.job, use.suggestion) if use and use.suggestion else "",
        remedy=remedy,
        remedy_refusal=refusal,
    )


def _measured(use: JobUse) -> repairs.Measured:
    spreads = use.wait, use.walltime, use.cput, use.mem
    wait, wall, cpu, memory = (repairs.Spread(**structs.asdict(each)) for each in spreads)
    return repairs.Measured(
        runs=use.measured,
        wait_seconds=wait,
        wall_seconds=wall,
        cpu_seconds=cpu,
        peak_memory_bytes=memory,
        cpu_efficiency=use.cpu_efficiency,
        enough_cores=use.enough_slots,
        gpu_seconds=use.gpu_seconds,
        gpu_efficiency=use.gpu_efficiency,
        peak_gpu_memory_bytes=use.gpu_mem,
    )


def _asked(job: Job) -> repairs.Asked:
    request = job.for_task(job.tasks[0]).request
    return repairs.Asked(
        cores=request.slots,
        gpus=request.gpus,
        walltime_limit=request.walltime,
        memory_limit_bytes=request.memory,
    )
