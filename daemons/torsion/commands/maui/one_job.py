"""Maui's commands about one job: checkjob and showstart."""

from torsion.commands.framework.call import Call
from torsion.commands.framework.definition import Arguments, Command, Option
from torsion.formats import maui
from torsion.formats.reasons import sentence
from torsion.model.errors import Code, Failure, Refused
from torsion.model.job.ids import JobRef
from torsion.model.job.job import JobState
from torsion.model.reason_kinds import ReasonKind
from torsion.protocol.client.replies import JobListing, JobRow
from torsion.protocol.client.requests import AskScheduler, ListJobs
from torsion.protocol.client.sched_queries import Certainty, Explain, Explanation


async def checkjob(call: Call, arguments: Arguments) -> int:
    row, now = await _named_job(call, arguments)
    explanation = await _explanation(call, row)
    await call.out(maui.job_report(row, explanation, now, call.zone, "-v" in arguments))
    return 0


async def showstart(call: Call, arguments: Arguments) -> int:
    row, now = await _named_job(call, arguments)
    explanation = await _explanation(call, row)
    if row.state is JobState.COMPLETE:
        raise Failure(f"job {maui.bare_id(row)} has finished; `torsion why` says how")
    if row.run and row.state in maui.ACTIVE:
        start = row.run.started_at
    elif (
        explanation
        and explanation.estimate
        and explanation.estimate.certainty is not Certainty.OPEN_ENDED
    ):
        start = max(now, explanation.estimate.start_at)
    else:
        reason = (explanation and explanation.reason) or row.reason
        cause = sentence(reason, call.zone).removeprefix("Not Running: ") if reason else "unknown"
        if explanation and explanation.estimate:
            cause = "it waits for jobs that have no walltime"
        raise Failure(f"cannot determine start time for job {maui.bare_id(row)}: {cause}")
    await call.out(maui.start_report(row, start, now, call.zone))
    return 0


async def _named_job(call: Call, arguments: Arguments) -> tuple[JobRow, float]:
    if len(arguments.operands) != 1:
        raise Failure("name one job", 2)
    try:
        ref = JobRef.parse(arguments.operands[0])
    except ValueError as error:
        raise Failure(str(error)) from None
    page = await call.ask(ListJobs((ref,)), JobListing)
    for refusal in page.refusals:
        raise Refused(refusal.code, refusal.detail or f"cannot locate job {ref.full(page.server)}")
    return page.rows[0], page.now


async def _explanation(call: Call, row: JobRow) -> Explanation | None:
    if row.state is not JobState.QUEUED and (row.run or row.job.ended):
        return None
    if row.reason and row.reason.kind == ReasonKind.LINED_UP:
        return None  # The scheduler would describe the next member that it may place.
    try:
        return await call.ask(AskScheduler(Explain(row.job.number)), Explanation)
    except Refused as refusal:
        if refusal.code is not Code.UNAVAILABLE:
            raise
        return None  # the job's own reason says that the scheduler is not running


COMMANDS = (
    Command(
        name="checkjob",
        summary="show a job, and why it cannot run",
        operands="JOB",
        description="""\
Shows a job's state, owner, request, nodes and priority in Maui's layout, and for a waiting job the
reason. `torsion why JOB` says more.""",
        options=(Option("-v", "also say what keeps it off each node"),),
        examples=(("checkjob -v 41", "see why job 41 has not started"),),
        run=checkjob,
    ),
    Command(
        name="showstart",
        summary="estimate when a job will start",
        operands="JOB",
        description="""\
The estimate takes it that every job uses its whole walltime and that no new job overtakes this one.
Most jobs end early, so the start is often sooner. When there is no estimate, showstart says why
and exits with status 1.""",
        options=(),
        examples=(("showstart 41", "see when job 41 should start and end"),),
        run=showstart,
    ),
)
