"""qdel: deletes waiting jobs and stops running ones."""

from torsion.commands.framework.call import Call, ServerRefused
from torsion.commands.framework.definition import Arguments, Command, Option
from torsion.commands.framework.parser import UsageError
from torsion.commands.torque.cluster.paging import Asker
from torsion.commands.torque.jobs.per_job import TASKS, named_jobs, outcomes, report, tasks
from torsion.model.errors import Code
from torsion.model.job.ids import JobRef
from torsion.model.text import one_line
from torsion.model.units import parse_count
from torsion.protocol.client.replies import Description, JobListing
from torsion.protocol.client.requests import Cursor, DeleteJob, Describe, JobFilter, ListJobs


def _seconds(arguments: Arguments, flag: str) -> int | None:
    text = arguments.value(flag)
    try:
        return None if text is None else parse_count(text)
    except ValueError:
        raise UsageError(f"illegal {flag} value '{text}': write a number of seconds") from None


async def deletable_jobs(call: Asker, user: str) -> list[JobRef]:
    """Returns the jobs that the caller may delete, waiting ones first so that none starts."""
    ordinary = (await call.ask(Describe(), Description)).role == "user"
    where = JobFilter(users=(user,) if ordinary else (), states="QHWRS")
    found: list[tuple[bool, int, bool]] = []
    cursor: Cursor | None = (0, 0)
    while cursor is not None:
        page = await call.ask(ListJobs(where=where, cursor=cursor, outlines=True), JobListing)
        found += ((not row.job.running, row.job.number, bool(row.job.array)) for row in page.rows)
        cursor = page.cursor
    return [JobRef(number, brackets=array) for _, number, array in sorted(found, reverse=True)]


async def qdel(call: Call, arguments: Arguments) -> int:
    force = arguments.value("-W") == "force"
    grace, members = None if force else _seconds(arguments, "-W"), tasks(arguments)
    purge, message = force or "-p" in arguments, arguments.value("-m") or ""
    if (patience := _seconds(arguments, "-b")) is not None:
        call.retry_for(patience)
    everything = any(word.lower() == "all" for word in arguments.operands)
    if everything and (members or len(arguments.operands) > 1):
        raise UsageError("'all' stands alone, with no other job and no -t")
    if everything:
        jobs, status = await deletable_jobs(call, call.caller.user), 0
        order = jobs
    else:
        jobs, status = await named_jobs(call, "qdel", arguments.operands)
        # Later jobs go first, or deleting a job could start or end one that waits for it.
        order = sorted(jobs, key=lambda job: -job.number)
    requests = [DeleteJob(job, members, grace, purge, message) for job in order]
    results = dict(zip(order, await outcomes(call, requests), strict=True))
    for job in jobs:
        outcome = results[job]
        code = outcome.code if isinstance(outcome, ServerRefused) else None
        if everything and code in (Code.UNKNOWN_JOB, Code.BAD_STATE):
            continue  # it has ended since the listing
        if isinstance(outcome, ServerRefused) and code is Code.UNKNOWN_JOB:
            detail = f" ({one_line(outcome.detail)})" if outcome.detail else ""
            await call.err(f"qdel: nonexistent job id: {job.full('')}{detail}\n")
            failure = code.exit_status
        else:
            failure = await report(call, "qdel", job, outcome)
        status = status or failure
    return status


COMMANDS = (
    Command(
        name="qdel",
        summary="delete jobs",
        operands="JOB... | all",
        description="""\
Removes waiting jobs and stops running ones: SIGTERM, then SIGKILL after the kill delay. If a job's
node is down, the deletion is recorded and carried out when the node returns.

'all' means all of your jobs; for an operator or manager, as in Torque, it means everyone's.""",
        options=(
            Option("-a", "do not wait for the jobs to end; qdel never does"),
            Option("-b", "keep trying this long while the server is away (30)", "SECONDS"),
            Option("-m", "a reason, for the job's owner", "TEXT"),
            Option("-p", "purge: end the job without waiting for its node (operators only)"),
            TASKS,
            Option("-W", "seconds between SIGTERM and SIGKILL, or 'force' for -p", "SECONDS"),
            Option("-c", "finished jobs leave the listing by themselves", refused=True),
            Option("-x", "history cannot be deleted; it expires by itself", refused=True),
        ),
        examples=(
            ("qdel 41 42", "Delete two jobs."),
            ("qdel -t 50-100 43[]", "Delete some tasks of an array."),
            ("qdel $(qselect -u $USER -s Q)", "Delete your queued jobs."),
        ),
        run=qdel,
    ),
)
