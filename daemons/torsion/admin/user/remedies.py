"""Finds the commands that bring a failed job back, for `torsion why` to print."""

from torsion.commands.framework.call import ServerRefused, cause
from torsion.commands.job_use import remedy
from torsion.commands.repair import AskServer, upstream_of
from torsion.formats.job_use import as_list
from torsion.model.errors import Code
from torsion.model.job.ids import JobRef
from torsion.model.job.job import JobState
from torsion.model.reason_kinds import ReasonKind
from torsion.protocol.client.history import PipelineJob
from torsion.protocol.client.replies import Done, JobListing, JobRow
from torsion.protocol.client.requests import ListJobs, RerunJob

_MOST_CAUSES = 3  # More failed jobs than this share one command.


async def remedies(ask: AskServer, row: JobRow) -> list[str]:
    """Returns a line of advice for each failure, be it the job's own or one that ended it."""
    job = row.job
    if job.spec.interactive or job.from_clusrun or not job.tasks:
        return []
    if row.member is None:
        failed = job.stop_is_failure or any(task.failed for task in job.tasks)
        abandoned = any(task.abandoned for task in job.tasks)
    else:
        task = job.task_of(row.member)
        failed, abandoned = row.member in task.failed, row.member in task.abandoned
    own = [await _for_failure(ask, row)] if failed else []
    if row.reason and row.reason.kind == ReasonKind.DEPENDENCY_AWAITS_RERUN:
        return own + await _for_held(ask, job.number)
    return own + (await _for_abandoned(ask, job.number) if abandoned else [])


async def _for_failure(ask: AskServer, row: JobRow) -> str:
    name = str(row.job.number) if row.member is None else f"'{row.job.number}[{row.member}]'"
    try:
        resources = await remedy(ask, row)
    except ServerRefused as refusal:
        return f"it needs more than it can have here: {cause(refusal)}"
    if resources:
        return f"ask for more with `qrerun --failed -l {as_list(resources)} {name}`"
    return f"once the cause is fixed, `qrerun --failed {name}` runs again what failed"


async def _for_held(ask: AskServer, number: int) -> list[str]:
    """For a job that is not ended by a broken dependency, but waits for a rerun."""
    causes = _first_failures(await upstream_of(ask, number), number)
    if lines := await _for_failed_causes(ask, causes):
        lines.append(f"or set another condition with `qalter -W depend=... {number}`")
    return lines


async def _for_failed_causes(ask: AskServer, causes: list[PipelineJob]) -> list[str]:
    failed = [each.view.number for each in causes if each.controllable and each.view.counts.failed]
    if len(failed) > _MOST_CAUSES:
        command = f"qrerun --failed {' '.join(map(str, failed))}"
        return [f"`{command}` reruns the jobs that failed, and this one follows them"]
    rows = (await ask(ListJobs(tuple(map(JobRef, failed))), JobListing)).rows if failed else []
    return [f"job {row.job.number} failed; {await _for_failure(ask, row)}" for row in rows]


async def _for_abandoned(ask: AskServer, number: int) -> list[str]:
    causes = _first_failures(await upstream_of(ask, number), number)
    itself = f"`qrerun --failed {number}` revives this one"
    lines = [
        f"once {each.view.owner} has rerun job {each.view.number}, {itself}"
        for each in causes
        if not each.controllable
    ][:_MOST_CAUSES]
    causes = [each for each in causes if each.controllable]
    lines += await _for_failed_causes(ask, causes)
    for each in causes[:_MOST_CAUSES]:
        if each.view.counts.canceled > each.abandoned and each.state is JobState.COMPLETE:
            parent = each.view.number
            commands = f"`job requeue {parent}`, and then `qrerun --failed {parent}`"
            lines.append(f"job {parent} was deleted; to bring both back, run {commands}")
    return lines or await _for_itself(ask, number)


def _first_failures(pipeline: dict[int, PipelineJob], number: int) -> list[PipelineJob]:
    """Follows the unmet dependencies through abandoned jobs, to those that failed by themselves."""
    causes, due, seen = [], [number], {number}
    for child in due:
        for each in pipeline[child].dependencies if child in pipeline else ():
            parent = pipeline.get(each.job)
            if each.met or "notok" in each.kind or parent is None or each.job in seen:
                continue
            seen.add(each.job)
            if parent.abandoned:
                due.append(each.job)
            counts = parent.view.counts
            if counts.failed or counts.canceled > parent.abandoned:
                causes.append(parent)
    return sorted(causes, key=lambda each: each.view.number)


async def _for_itself(ask: AskServer, number: int) -> list[str]:
    try:
        await ask(RerunJob(JobRef(number), failed_only=True, dry_run=True), Done)
    except ServerRefused as refusal:
        return [cause(refusal)] if refusal.code is Code.BAD_DEPENDENCY else []
    return [f"its dependencies may hold again, so `qrerun --failed {number}` revives it"]
