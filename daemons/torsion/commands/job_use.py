"""Reads what a job used, and finds the resources with which its failed members could run again."""

import asyncio

from torsion.commands.framework.call import ServerRefused
from torsion.commands.repair import AskServer
from torsion.formats.job_use import GROWTH, JobUse, raised_limits, sum_up
from torsion.model.errors import Code
from torsion.model.job.ids import JobRef
from torsion.model.job.job import JobState
from torsion.protocol.client.history import ReadUse, RunUse, UsePage
from torsion.protocol.client.replies import Done, JobRow
from torsion.protocol.client.requests import RerunJob

_FACTORS = (GROWTH, 1.5, 1.25, 1.1)
_SUMMED_IN_PLACE = 2000  # More runs than this would hold up the daemon's other callers.


async def read_runs(ask: AskServer, row: JobRow) -> list[RunUse]:
    """Returns the last run of each member of the row that has run and ended."""
    if row.member is not None or not row.job.has_members:
        ran = row.run if row.state is JobState.COMPLETE else None
        return [RunUse.of(ran)] if ran and ran.began else []
    runs: dict[int, RunUse] = {}
    cursor = 0 if any(t.succeeded or t.failed or t.interrupted for t in row.job.tasks) else None
    while cursor is not None:
        page = await ask(ReadUse(JobRef(row.job.number), cursor), UsePage)
        runs |= {run.member: run for run in page.runs}
        cursor = page.cursor
    return list(runs.values())


async def read_use(ask: AskServer, row: JobRow) -> JobUse | None:
    """Returns None if nothing of the job has run and ended."""
    runs = await read_runs(ask, row)
    if len(runs) > _SUMMED_IN_PLACE:
        return await asyncio.to_thread(sum_up, row.job, runs)
    return sum_up(row.job, runs)


async def remedy(ask: AskServer, row: JobRow) -> dict[str, str]:
    """Returns values for -l that raise the limits at which members were killed, if any were.

    The server tries each proposal without keeping it, so that a queue's maximum is respected.
    Raises ServerRefused if it allows none of them.
    """
    runs = await read_runs(ask, row)
    for factor in _FACTORS:
        if not (resources := raised_limits(row.job, runs, factor)):
            break
        job = JobRef(row.job.number, row.member)
        try:
            await ask(RerunJob(job, failed_only=True, resources=resources, dry_run=True), Done)
        except ServerRefused as refusal:
            if refusal.code is Code.EXCEEDS_LIMITS:
                if factor == _FACTORS[-1]:
                    raise
                continue
        return resources
    return {}
