"""sacct: lists jobs and their steps, with what they used, from the history too."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from glob import escape
from math import inf
from typing import NamedTuple

from msgspec.structs import replace

from torsion.commands.framework.call import Call
from torsion.commands.framework.definition import Arguments, Command, Option
from torsion.commands.slurm import conventions
from torsion.commands.slurm.conventions import NO_FEDERATION, SLURM, refused
from torsion.commands.slurm.listings import listing
from torsion.commands.slurm.listings.filters import JobFilters
from torsion.commands.torque.cluster.paging import stream
from torsion.formats.slurm.errors import SlurmError
from torsion.formats.slurm.ids import JobId
from torsion.formats.slurm.listings import sacct_fields, states
from torsion.formats.slurm.listings.job_view import Context, SlurmJob
from torsion.formats.slurm.listings.sacct_fields import FIELDS, SacctLayout
from torsion.formats.slurm.listings.step_view import steps_of
from torsion.formats.slurm.times import parse_time
from torsion.protocol.client.history import FindJobs
from torsion.protocol.client.replies import FoundJobs, JobRow

_NOT_KEPT = "the history does not keep that"


class _Window(NamedTuple):
    start: float
    end: float
    states: set[str]

    def admits(self, view: SlurmJob) -> bool:
        """Whether the job existed in this window, or was in one of the states in it."""
        ended_at, run = view.ended_at or inf, view.run
        if not self.states:
            return view.job.created_at <= self.end and ended_at >= self.start
        periods = {states.PENDING: (view.job.created_at, run.started_at if run else ended_at)}
        if run:
            periods[states.SUSPENDED if run.suspended else states.RUNNING] = (
                run.started_at,
                ended_at,
            )
        if view.ended:
            periods[view.state] = ended_at, ended_at
        chosen = (periods[state] for state in self.states if state in periods)
        return any(start <= self.end and end >= self.start for start, end in chosen)


async def sacct(call: Call, arguments: Arguments) -> int:
    if "--helpformat" in arguments:
        names = [f"{field.name:<20}" for field in FIELDS]
        await call.out(
            "".join("".join(names[at : at + 4]) + "\n" for at in range(0, len(names), 4))
        )
        return 0
    if arguments.operands:
        raise SlurmError(
            f"Unknown arguments: {' '.join(arguments.operands)[:80]}", "see sacct --help"
        )
    conventions.check_clusters(call, arguments.value("--clusters"))
    layout, context = _layout(call, arguments), listing.new_context(call)
    context.converts_sizes = "--noconvert" not in arguments
    context.unit = (arguments.value("--units") or "").upper()[:1]
    if context.unit not in "KMGTP":
        raise SlurmError(f"Invalid unit type '{context.unit}'. Possible options are 'KMGTP'")
    jobs = listing.parse_ids(arguments.values("--jobs"), "Bad job/step specified: {}")
    window, filters = _window(call, arguments, bool(jobs)), JobFilters(call, arguments)
    for name in await filters.unknown_users(call):
        raise SlurmError(f"Invalid user id: {name[:60]}")
    if "--allusers" in arguments:
        filters.lists.pop("--user", None)
    elif not jobs and call.caller.uid:
        filters.lists.setdefault("--user", {call.caller.user})
    views = await (
        listing.named_views(call, context, jobs) if jobs else _found(call, context, window, filters)
    )
    await listing.add_group_ids(context, views)
    views = [view for view in views if window.admits(view) and filters.admits(view)]
    await listing.add_node_size(call, context, views)
    await _add_cancellers(call, context, views)
    if "--array" in arguments:
        views = list(listing.one_by_one(views))
    views.sort(key=lambda view: (view.job.number, view.members is not None, view.row.member or 0))
    await stream(call, _lines(arguments, layout, views, jobs))
    return 0


def _layout(call: Call, arguments: Arguments) -> SacctLayout:
    formats = {"--brief": sacct_fields.BRIEF, "--long": sacct_fields.LONG}
    typed = [
        formats.get(flag, value)
        for flag, value in arguments.options
        if flag in (*formats, "--format")
    ]
    text = ",".join(typed) or conventions.variable(call, "SACCT_FORMAT") or sacct_fields.USUAL
    fields = sacct_fields.parse_format(text)
    forms = [flag for flag, _ in arguments.options if flag.startswith("--parsable")]
    if not forms:
        return SacctLayout(fields)
    delimiter = arguments.value("--delimiter")
    return SacctLayout(fields, "|" if delimiter is None else delimiter, forms[-1] == "--parsable")


def _window(call: Call, arguments: Arguments, by_id: bool) -> _Window:
    now = datetime.now(call.zone)

    def moment(flag: str) -> float | None:
        text = arguments.value(flag)
        try:
            return None if text is None else parse_time(text, now, past=True)
        except ValueError as error:
            raise SlurmError(f"Invalid time specification: {text}", str(error), bare=True) from None

    try:
        wanted = states.parse_states(",".join(arguments.values("--state")))
    except ValueError as error:
        raise SlurmError(f"Unknown job state: {error}") from None
    start, end = moment("--starttime"), moment("--endtime")
    if end is None and wanted and start is not None:
        end = start
    if start is None:
        start = (
            0.0 if by_id else now.timestamp() if wanted else parse_time("midnight", now, past=True)
        )
    # A job that was submitted within this second counts as submitted by now.
    end = inf if end is None else end + 1
    if end < start:
        raise SlurmError("Start time requested is after end time.")
    return _Window(start, end, wanted)


async def _found(
    call: Call, context: Context, window: _Window, filters: JobFilters
) -> list[SlurmJob]:
    query = FindJobs(
        users=filters.users,
        accounts=tuple(filters.lists.get("--account", ())),
        names=tuple(map(escape, filters.lists.get("--name", ()))),
        ended_since=window.start,
        created_before=None if window.end == inf else window.end,
        unfinished=True,
    )
    rows: dict[int, JobRow] = {}
    while True:
        page = await call.ask(query, FoundJobs)
        rows |= {row.job.number: row for row in page.rows}
        context.now = page.now
        if page.cursor is None:
            return await listing.views_of(call, context, list(rows.values()), ended=True)
        query = replace(query, cursor=page.cursor)


async def _add_cancellers(call: Call, context: Context, views: Sequence[SlurmJob]) -> None:
    context.user_ids = {view.job.owner.user: view.job.owner.uid for view in views}
    cancelled = (view for view in views if view.state == states.CANCELLED)
    for name in set(map(sacct_fields.canceller_of, cancelled)) - {"", *context.user_ids}:
        if re.fullmatch(r"\S+", name) and (account := await call.account(name)):
            context.user_ids[name] = account.uid


def _lines(
    arguments: Arguments, layout: SacctLayout, views: Sequence[SlurmJob], jobs: Sequence[JobId]
) -> Iterator[str]:
    if "--noheader" not in arguments:
        yield layout.heading()
    named = {(job.number, job.step) for job in jobs}
    for view in views:
        whole = not jobs or (view.job.number, "") in named
        if whole or "--allocations" in arguments:
            yield layout.of_job(view)
        for step in () if "--allocations" in arguments else steps_of(view):
            if whole or (view.job.number, step.label) in named:
                yield layout.of_step(step)


SACCT = Command(
    name="sacct",
    summary="list jobs and steps with what they used, as on Slurm",
    operands="",
    description="""\
Lists your jobs since midnight, or for root everybody's, whichever command submitted them. Each job
is followed by its steps, of which batch is its script. A job that ran several times is shown with
its last run.

In --format, a field's name may be abbreviated, and JobName%30 gives it a width.""",
    options=(
        Option("--account -A --accounts", "only jobs of these accounts", "LIST"),
        Option("--allclusters -L --local --use-local-uid", "there is one cluster"),
        Option("--allocations -X", "leave out the steps"),
        Option("--allusers -a", "the jobs of every user"),
        Option("--array", "a line for each task of an array that has not run"),
        Option("--brief -b", "only the id, the state and the exit code"),
        conventions.CLUSTERS_OPTION,
        Option("--constraints -C", "only jobs with these constraints", "LIST"),
        Option("--delimiter", "with -p or -P, what to put between the fields", "TEXT"),
        Option("--endtime -E", "only jobs from before this time", "TIME"),
        Option("--format -o --fields", "the fields, such as JobID,State,MaxRSS", "LIST"),
        Option("--group -g --gid", "only jobs of these groups", "LIST"),
        Option("--help -h --usage", "show this help"),
        Option("--helpformat -e --help-fields", "list the fields"),
        Option("--jobs -j", "only these jobs or steps, however old", "LIST"),
        Option("--long -l", "many fields"),
        Option("--name", "only jobs with these names", "LIST"),
        Option("--noconvert", "keep each size in the unit in which it was measured"),
        Option("--nodelist -N", "only jobs that ran on these nodes", "NODES"),
        Option("--noheader -n", "leave out the heading"),
        Option("--parsable -p", "end each field with |, and cut none short"),
        Option("--parsable2 -P", "put | between the fields, and cut none short"),
        Option("--partition -r", "only jobs of these queues", "LIST"),
        Option("--qos -q", "only jobs of these service levels", "LIST"),
        Option("--starttime -S", "only jobs from after this time, such as now-7days", "TIME"),
        Option("--state -s", "only jobs that were in these states between -S and -E", "LIST"),
        Option("--units", "show every size in this unit", "K|M|G|T|P"),
        Option("--user -u --uid", "only jobs of these users", "LIST"),
        Option("--verbose -v", "there is nothing more to report"),
        Option("--wckey -W --wckeys", "only jobs of these projects", "LIST"),
        conventions.VERSION_OPTION,
        refused("--associations -x", "choose with --user and --account", "LIST"),
        refused("--batch-script -B --env-vars", _NOT_KEPT),
        refused("--completion -c --file -f", "there is no log of completions; leave it out"),
        refused("--duplicates -D", "only a job's last run is kept; tracejob shows the others"),
        refused("--federation --whole-hetjob", NO_FEDERATION),
        refused("--flags -F --reason -R", _NOT_KEPT, "LIST"),
        refused("--json --yaml", "use --parsable2"),
        refused(
            "--ncpus -I --nnodes -i --timelimit-min -k --timelimit-max -K",
            "filter the output of --parsable2",
            "RANGE",
        ),
        refused("--truncate -T", "times are shown whole"),
    ),
    examples=(
        ("sacct -j 42 -o JobID,State,Elapsed,MaxRSS", "How job 42 ended, and what it used."),
        ("sacct -X -S now-7days -E now -s FAILED", "Your jobs that failed in the last week."),
    ),
    run=sacct,
    usage_status=1,
    conventions=SLURM,
)
COMMANDS = (SACCT,)
