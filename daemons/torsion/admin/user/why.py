"""`torsion why JOB`: says why a job waits, where it runs, or how it ended."""

import asyncio
import os
from itertools import chain, islice

from msgspec.structs import replace

from torsion.admin.user.remedies import remedies
from torsion.commands.framework.call import Expected, NoAnswer
from torsion.commands.framework.definition import Arguments
from torsion.commands.framework.session import Session
from torsion.commands.job_use import read_use
from torsion.commands.torque.cluster.server_info import refuse_other_server
from torsion.formats.explanations import explain_job
from torsion.formats.job_use import JobUse
from torsion.model.errors import Code, Failure, Refused
from torsion.model.job.ids import JobRef
from torsion.model.job.job import JobState
from torsion.model.reason_kinds import ReasonKind
from torsion.model.reasons import Reason, because
from torsion.protocol.client.replies import Description, JobListing, JobRow
from torsion.protocol.client.requests import AskScheduler, Body, Describe, ListJobs
from torsion.protocol.client.sched_queries import Certainty, Estimate, Explain, Explanation

_SCHEDULER_PATIENCE_SECONDS = 3.0
_SHOWN_FAILURES = 3


def run(arguments: Arguments) -> int:
    try:
        ref = JobRef.parse(arguments.operands[0])
    except ValueError as error:
        raise Failure(f"{error}; write it as qsub or qstat printed it") from None
    page = _page(ref)
    row = page.rows[0]
    reason, explanation = row.reason, None
    if _is_the_schedulers(row):
        reason, explanation = _ask_the_scheduler(row)
    use, advice = asyncio.run(_use_and_remedies(row))
    failures = _first_failures(row)
    print(explain_job(row, reason, explanation, page.now, None, use, advice, failures), end="")
    return 0


def _first_failures(row: JobRow) -> list[JobRow]:
    """A job's own reason only counts its members that failed."""
    job = row.job
    failed = islice(chain.from_iterable(task.failed for task in job.tasks), _SHOWN_FAILURES)
    refs = tuple(JobRef(job.number, member) for member in failed)
    if not (refs and job.has_members and row.member is None):
        return []
    with Session() as session:
        return session.ask(ListJobs(refs), JobListing).rows


async def _use_and_remedies(row: JobRow) -> tuple[JobUse | None, list[str]]:
    """These are shared with the commands that run in trqauthd, and so are asynchronous."""
    with Session() as session:

        async def ask(body: Body, expected: type[Expected]) -> Expected:
            return session.ask(body, expected)

        return await read_use(ask, row), await remedies(ask, row)


def _page(ref: JobRef) -> JobListing:
    with Session() as session:
        if named := os.environ.get("PBS_DEFAULT"):  # on another server, it is another job
            refuse_other_server(session.ask(Describe(), Description), named, "; unset PBS_DEFAULT")
        page = session.ask(ListJobs((ref,)), JobListing)
    for refusal in page.refusals:
        unknown = f"there is no job {ref.full(page.server)}, or it has left the history"
        raise Refused(refusal.code, refusal.detail or unknown)
    return page


def _is_the_schedulers(row: JobRow) -> bool:
    """Whether only the scheduler knows why the job, or more of its members, does not start."""
    whole_array = row.member is None and row.state is JobState.RUNNING
    startable = row.job.eligible and any(task.startable for task in row.job.tasks)
    if row.reason and row.reason.kind == ReasonKind.LINED_UP:
        return False
    return startable and (row.state is JobState.QUEUED or whole_array)


def _ask_the_scheduler(row: JobRow) -> tuple[Reason | None, Explanation | None]:
    if row.reason and row.reason.kind in (
        ReasonKind.SCHEDULER_ABSENT,
        ReasonKind.SCHEDULING_OFF,
        ReasonKind.QUEUE_STOPPED,
    ):
        return row.reason, None
    try:
        with Session(patience=_SCHEDULER_PATIENCE_SECONDS) as session:
            found = session.ask(AskScheduler(Explain(row.job.number)), Explanation)
    except NoAnswer:
        return because(ReasonKind.SCHEDULER_SILENT), None
    except Refused as refusal:
        if refusal.code is not Code.UNAVAILABLE:
            raise
        return (row.reason if row.job.has_members else because(ReasonKind.SCHEDULER_SILENT)), None
    if row.member is not None and row.member != next(iter(row.job.tasks[0].waiting), None):
        return row.reason, _for_a_later_member(found)
    # A whole array's comment has its members' counts besides the cause.
    summed_up = row.member is None and row.job.has_members
    return (row.reason if summed_up else found.reason or row.reason), found


def _for_a_later_member(found: Explanation) -> Explanation:
    """The scheduler explains the array's next member. A later one can start no sooner."""
    if not found.estimate or found.estimate.certainty is Certainty.OPEN_ENDED:
        return found
    return replace(found, estimate=Estimate(Certainty.AT_LEAST, found.estimate.start_at))
