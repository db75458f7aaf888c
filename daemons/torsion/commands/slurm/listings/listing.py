"""Fetches jobs and nodes from the server as the views that Slurm's listings lay out."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence

from torsion.commands.framework.call import Call
from torsion.commands.framework.threads import thread_of
from torsion.commands.slurm.groups import group_id
from torsion.commands.torque.cluster.paging import job_pages, node_pages
from torsion.formats.slurm import ids
from torsion.formats.slurm.errors import SlurmError
from torsion.formats.slurm.ids import JobId
from torsion.formats.slurm.listings import states
from torsion.formats.slurm.listings.brief_view import BriefView
from torsion.formats.slurm.listings.cluster_records import is_maintenance
from torsion.formats.slurm.listings.job_view import Context, SlurmJob, views_of_idle_members
from torsion.formats.slurm.listings.node_view import NodeView
from torsion.formats.slurm.times import TimeFormat
from torsion.model.cluster.hostnames import natural_order
from torsion.model.errors import Refused
from torsion.model.job.ids import JobRef
from torsion.model.job.ranges import Ranges
from torsion.protocol.client.replies import Description, JobRow
from torsion.protocol.client.requests import MAX_NAMED_JOBS, AskScheduler, JobFilter, ListJobs
from torsion.protocol.client.sched_queries import MAX_RANKED_JOBS, Rank, Ranking

UNFINISHED = "EHQRSW"
_LIVE = "ERS"
_QUICK_SIZE = 2000


def new_context(call: Call) -> Context:
    return Context(TimeFormat(call.zone, call.environment), call.server_name)


def parse_ids(words: Iterable[str], phrase: str) -> list[JobId]:
    """`phrase` is Slurm's for a word that is not an id, with {} for the word."""
    found = []
    for word in (each for text in words for each in ids.split_list(text)):
        try:
            found.append(ids.parse(word))
        except ValueError as error:
            cause = "heterogeneous jobs are not supported" if "+" in word else ""
            raise SlurmError(phrase.format(word[:60]), cause) from error
    return found


async def rows_of(
    call: Call,
    context: Context,
    jobs: Sequence[JobRef] | None,
    where: JobFilter = JobFilter(),  # noqa: B008 (it is frozen)
    members: bool = False,
) -> list[JobRow]:
    """Returns the rows of these jobs, or of all for None. Unknown jobs are left out."""
    queries = (
        [ListJobs((), where, members)]
        if jobs is None
        else [
            ListJobs(tuple(jobs[first : first + MAX_NAMED_JOBS]), where, members)
            for first in range(0, len(jobs), MAX_NAMED_JOBS)
        ]
    )
    rows = []
    for query in queries:
        async for page in job_pages(call, query):
            context.now = page.now
            rows += page.rows
    return rows


async def listed_views(
    call: Call, context: Context, where: JobFilter, ended: bool, brief: bool = False
) -> list[SlurmJob]:
    """Returns every listed job that the filter admits. With `brief`, some may be BriefViews."""
    views: list[SlurmJob] = []
    async for page in job_pages(call, ListJobs(where=where, waiting_lines=brief)):
        context.now = page.now
        views += [BriefView(context, line) for line in page.waiting]
        views += await views_of(call, context, page.rows, ended)
    return views


async def without_blocking(call: Call, size: int, work: Callable[[], None]) -> None:
    """Other users' commands share this event loop, so work on a long list goes to a thread."""
    if size <= _QUICK_SIZE:
        return work()
    return await asyncio.get_running_loop().run_in_executor(thread_of(call.caller.uid), work)


async def named_views(
    call: Call, context: Context, jobs: Sequence[JobId], ended: bool = True
) -> list[SlurmJob]:
    """Unless `ended` is set, an array's tasks that have ended may be left out."""
    whole: dict[int, Ranges | None] = {}
    for job in jobs:
        if job.member is None:
            had = whole.get(job.number, job.members)
            both = had and job.members and Ranges.of((n, n) for n in (*had, *job.members))
            whole[job.number] = both or None
    single = dict.fromkeys(
        job.ref for job in jobs if whole.get(job.number, True) and job.member is not None
    )
    rows = await rows_of(call, context, [*map(JobRef, whole), *single])
    return await views_of(call, context, rows, ended, whole)


async def views_of(
    call: Call,
    context: Context,
    rows: Sequence[JobRow],
    ended: bool,
    among: dict[int, Ranges | None] | None = None,
) -> list[SlurmJob]:
    """Spreads each array into its tasks that have run, and the groups of those that have not."""
    arrays = [row for row in rows if row.job.has_members and row.member is None]
    begun = [JobRef(row.job.number) for row in arrays if _has_run(row, ended)]
    members = defaultdict(list)
    where = JobFilter(states=_LIVE + "C" * ended)
    for row in await rows_of(call, context, begun, where, members=True):
        members[row.job.number].append(row)
    views = []
    for row in rows:
        if row.member is not None or not row.job.has_members:
            views.append(SlurmJob(context, row))
            continue
        job, chosen = row.job, (among or {}).get(row.job.number)
        ran = [
            each
            for each in members[job.number]
            if each.member is not None
            and (chosen is None or each.member in chosen)
            and each.member not in job.task_of(each.member).never_run
        ]
        # A task may have started since the array's own row was read.
        started = Ranges.of(((each.member or 0,) * 2 for each in ran), job.members.step)
        rest = (job.members if chosen is None else job.members & chosen) - started
        views += views_of_idle_members(context, row, rest)
        views += (SlurmJob(context, each) for each in ran)
    return views


def _has_run(row: JobRow, ended: bool) -> bool:
    tasks = row.job.tasks
    return any(t.running or (ended and (t.succeeded or t.failed or t.interrupted)) for t in tasks)


def one_by_one(views: Iterable[SlurmJob]) -> Iterable[SlurmJob]:
    """Gives each of an array's waiting tasks a view of its own."""
    for view in views:
        if view.members is None:
            yield view
        else:
            yield from (view.of_member(member) for member in view.members)


async def add_node_size(call: Call, context: Context, views: Sequence[SlurmJob]) -> None:
    """How many nodes a job needs for tasks that may lie anywhere depends on their size."""
    if any(view.may_spread for view in views):
        sizes = [row.node.np async for page in node_pages(call) for row in page.rows]
        context.widest_node = max(sizes, default=0)


async def add_group_ids(context: Context, views: Sequence[SlurmJob]) -> None:
    for group in {view.job.group for view in views}:
        context.group_ids[group] = await group_id(group)


async def add_positions(
    call: Call, context: Context, views: Sequence[SlurmJob], estimates: bool
) -> None:
    waiting = list({v.job.number for v in views if v.state == states.PENDING and v.job.eligible})
    for first in range(0, len(waiting), MAX_RANKED_JOBS):
        question = Rank(tuple(waiting[first : first + MAX_RANKED_JOBS]), context.now, estimates)
        try:
            context.positions |= (await call.ask(AskScheduler(question), Ranking)).positions
        except Refused:  # With no scheduler there are no estimates, which the listing shows.
            return


async def node_views(
    call: Call, cluster: Description, names: Collection[str] = ()
) -> list[NodeView]:
    reserved = {
        node: "maint" if is_maintenance(each) else "reserved"
        for each in (reservation.occurrence(cluster.now) for reservation in cluster.reservations)
        if each.start <= cluster.now and not each.partial
        for node in each.nodes
    }
    rows = [row async for page in node_pages(call, names) for row in page.rows]
    rows.sort(key=lambda row: natural_order(row.node.name))
    return [NodeView(row, call.zone, reserved.get(row.node.name, "")) for row in rows]
