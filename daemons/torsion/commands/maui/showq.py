"""showq: lists running jobs, then waiting jobs in order of priority, then blocked jobs."""

from dataclasses import dataclass, field

from torsion.commands.framework.call import Call
from torsion.commands.framework.definition import Arguments, Command, Option
from torsion.commands.torque.cluster.paging import job_pages, node_pages, stream
from torsion.formats import maui
from torsion.formats.torque.listings.jobs import is_summary
from torsion.model.cluster.attributes import split_list
from torsion.model.errors import Code, Failure, Refused
from torsion.model.job.job import JobState
from torsion.model.text import one_line
from torsion.protocol.client.replies import JobRow
from torsion.protocol.client.requests import AskScheduler, JobFilter, ListJobs
from torsion.protocol.client.sched_queries import MAX_RANKED_JOBS, QueuePosition, Rank, Ranking

_UNFINISHED = "".join(state for state in JobState if state is not JobState.COMPLETE)


@dataclass
class _Listing:
    """Holds printed lines, not rows, to keep memory low. An array counts by its members."""

    active: list[tuple[float, str]] = field(default_factory=list)
    idle: list[tuple[float, int, str]] = field(default_factory=list)
    blocked: list[str] = field(default_factory=list)
    idle_count: int = 0
    blocked_count: int = 0
    now: float = 0.0
    unranked: str = ""  # why the scheduler could not be asked


async def showq(call: Call, arguments: Arguments) -> int:
    if arguments.operands:
        raise Failure(f"takes only options, not '{one_line(arguments.operands[0])}'", 2)
    shown = [flag for flag in ("-r", "-i", "-b") if flag in arguments] or ["-r", "-i", "-b"]
    users, listing = tuple(split_list(",".join(arguments.values("-u")))), _Listing()
    if "-u" in arguments and not users:
        raise Failure("-u needs the name of a user", 2)
    if "-r" in shown:
        await _list_active(call, users, listing)
        await call.out(maui.section("ACTIVE JOBS" + "-" * 20, ("REMAINING", "STARTTIME")))
        await stream(call, (line for _, line in sorted(listing.active)))
        await call.out(maui.activity(len(listing.active), *await _use_of_nodes(call)) + "\n")
    if shown != ["-r"]:
        await _list_waiting(call, users, listing)
    if "-i" in shown:
        await call.out(maui.section("IDLE JOBS" + "-" * 22, ("WCLIMIT", "QUEUETIME")))
        await stream(call, (line for _, _, line in sorted(listing.idle)))
        await call.out(f"\n{listing.idle_count} Idle Job{'s' * (listing.idle_count != 1)}\n\n")
    if "-b" in shown:
        await call.out(maui.section("BLOCKED JOBS" + "-" * 16, ("WCLIMIT", "QUEUETIME")))
        await stream(call, listing.blocked)
        await call.out("\n")
    if len(shown) == 3:
        counts = len(listing.active), listing.idle_count, listing.blocked_count
        totals = "Total Jobs: {}   Active Jobs: {}   Idle Jobs: {}   Blocked Jobs: {}\n"
        await call.out(totals.format(sum(counts), *counts))
    if listing.unranked:
        await call.err(f"showq: {listing.unranked}, so waiting jobs are shown as blocked\n")
    return 0


async def _list_active(call: Call, users: tuple[str, ...], listing: _Listing) -> None:
    query = ListJobs(where=JobFilter(users=users, states="".join(maui.ACTIVE)), members=True)
    async for page in job_pages(call, query):
        for row in page.rows:
            ends = (row.run.started_at if row.run else 0) + (
                row.job.request.walltime or float("inf")
            )
            listing.active.append((ends, maui.active_line(row, page.now, call.zone)))


async def _list_waiting(call: Call, users: tuple[str, ...], listing: _Listing) -> None:
    async for page in job_pages(call, ListJobs(where=JobFilter(users=users, states=_UNFINISHED))):
        listing.now = listing.now or page.now
        rows = [row for row in page.rows if _unstarted(row)]
        for first in range(0, len(rows), MAX_RANKED_JOBS):
            some = rows[first : first + MAX_RANKED_JOBS]
            positions = await _positions(call, some, listing)
            for row in some:
                line = maui.waiting_line(row, row.job.waiting_state, call.zone)
                position = positions.get(row.job.number)
                if position and not position.blocked:
                    listing.idle.append((-position.priority, row.job.rank, line))
                    listing.idle_count += _unstarted(row)
                else:
                    listing.blocked.append(line)
                    listing.blocked_count += _unstarted(row)


def _unstarted(row: JobRow) -> int:
    if is_summary(row):
        return sum(task.unfinished - task.running for task in row.job.tasks)
    return row.state not in maui.ACTIVE


async def _positions(call: Call, rows: list[JobRow], listing: _Listing) -> dict[int, QueuePosition]:
    question = Rank(tuple(row.job.number for row in rows), listing.now)
    try:
        return (await call.ask(AskScheduler(question), Ranking)).positions
    except Refused as refusal:
        if refusal.code is not Code.UNAVAILABLE:
            raise
        listing.unranked = refusal.detail
        return {}


async def _use_of_nodes(call: Call) -> tuple[tuple[int, int], tuple[int, int]]:
    busy_slots = slots = busy_nodes = nodes = 0
    async for page in node_pages(call):
        for row in page.rows:
            if row.node.in_service or row.jobs:
                busy_slots += sum(len(job.slots) for job in row.jobs)
                slots += row.node.np
                busy_nodes += bool(row.jobs)
                nodes += 1
    return (busy_slots, slots), (busy_nodes, nodes)


COMMANDS = (
    Command(
        name="showq",
        summary="list running jobs, and waiting jobs in order of priority",
        operands="",
        description="""\
Lists the jobs that you may see, in Maui's layout. Active jobs come in the order in which their
walltimes end, and idle jobs in the order in which the scheduler considers them. Blocked jobs are
held, deferred, in a stopped queue or over a limit; `torsion why JOB` says which.

The waiting members of an array share one line, and count one by one in the totals.""",
        options=(
            Option("-r", "show the active jobs"),
            Option("-i", "show the idle jobs"),
            Option("-b", "show the blocked jobs"),
            Option("-u", "only the jobs of these users", "USER[,USER]..."),
        ),
        examples=(("showq -i", "see who is next"),),
        run=showq,
    ),
)
