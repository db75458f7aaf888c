"""squeue: lists the jobs that wait or run, whichever command submitted them."""

from collections.abc import Sequence
from functools import partial
from itertools import chain

from torsion.commands.framework.call import Call
from torsion.commands.framework.definition import Arguments, Command, Option
from torsion.commands.slurm import conventions
from torsion.commands.slurm.conventions import NO_FEDERATION, SLURM, refused
from torsion.commands.slurm.listings import listing
from torsion.commands.slurm.listings.filters import JobFilters, with_variables
from torsion.commands.slurm.listings.repeating import ITERATE, repeated
from torsion.commands.torque.cluster.paging import node_pages, stream
from torsion.formats.slurm.errors import SlurmError
from torsion.formats.slurm.ids import JobId
from torsion.formats.slurm.listings import columns, squeue_fields, states
from torsion.formats.slurm.listings.brief_view import BRIEF_FIELDS
from torsion.formats.slurm.listings.columns import Column, FieldTable, Item
from torsion.formats.slurm.listings.job_view import Context, SlurmJob
from torsion.formats.slurm.listings.squeue_fields import JOBS, STEP_FIELDS
from torsion.formats.slurm.listings.step_view import steps_of
from torsion.formats.slurm.submission.refusals import UNKNOWN_JOB
from torsion.model.errors import Code, Refused
from torsion.protocol.client.requests import JobFilter

_VARIABLES = {
    "SQUEUE_ACCOUNT": "--account", "SQUEUE_ARRAY": "--array", "SQUEUE_LICENSES": "--licenses",
    "SQUEUE_NAMES": "--name", "SQUEUE_PARTITION": "--partition", "SQUEUE_QOS": "--qos",
    "SQUEUE_SORT": "--sort", "SQUEUE_STATES": "--states", "SQUEUE_USERS": "--user",
}  # fmt: skip
_USUAL_ORDER = "P,t,-p"


async def squeue(call: Call, arguments: Arguments) -> int:
    arguments = with_variables(call, arguments, _VARIABLES)
    conventions.check_clusters(call, arguments.value("--clusters"))
    named = [*arguments.values("--jobs")[-1:], *arguments.values("--steps")[-1:]]
    if arguments.operands and (not named or any(named) or len(arguments.operands) > 1):
        raise SlurmError(f"Unrecognized option: {arguments.operands[-1][:60]}", "see squeue --help")
    jobs = listing.parse_ids([*named, *arguments.operands], "Invalid job id: {}")
    filters = JobFilters(call, arguments)
    for name in await filters.unknown_users(call):
        await call.err(SlurmError(f"Invalid user: {name[:60]}").text("squeue"))
    await _check_nodes(call, filters)
    show = _show_steps if "--steps" in arguments else _show_jobs
    return await repeated(call, arguments, partial(show, call, arguments, jobs, filters))


async def _check_nodes(call: Call, filters: JobFilters) -> None:
    if names := filters.lists.get("--nodelist"):
        try:
            pages = node_pages(call, names)
            filters.lists["--nodelist"] = {
                row.node.name async for page in pages for row in page.rows
            }
        except Refused as error:
            raise SlurmError(f"Invalid node name {min(names)}", error.detail) from None


def _wanted_states(arguments: Arguments) -> set[str]:
    typed = arguments.value("--states")
    try:
        usual = {states.PENDING} if "--start" in arguments else set(states.UNFINISHED)
        return states.parse_states(typed or "") or usual
    except ValueError as error:
        cause = f"use all, or some of {','.join(list(states.CODES)[:11])}"
        raise SlurmError(f"Invalid job state specified: {error}", cause) from None


async def _views(
    call: Call,
    context: Context,
    jobs: Sequence[JobId],
    filters: JobFilters,
    wanted: set[str],
    brief: bool = False,
) -> list[SlurmJob]:
    ended = not wanted.isdisjoint(states.ENDED)
    if jobs:
        views = await listing.named_views(call, context, jobs, ended)
        if len(jobs) == 1 and not views and not await listing.rows_of(call, context, [jobs[0].ref]):
            raise SlurmError(f"slurm_load_jobs error: {UNKNOWN_JOB}", bare=True)
    else:
        letters = "" if ended else listing.UNFINISHED if states.PENDING in wanted else "ERS"
        queues = filters.lists.get("--partition", set())
        where = JobFilter(min(queues) if len(queues) == 1 else "", filters.users, letters)
        try:
            views = await listing.listed_views(call, context, where, ended, brief)
        except Refused as error:
            if error.code is not Code.UNKNOWN_QUEUE:
                raise
            views = []
    views = [view for view in views if view.state in wanted]
    return list(filter(filters.admits, views)) if filters.lists else views


def _columns(
    call: Call, arguments: Arguments, fields: FieldTable[Item], usual: str
) -> list[Column[Item]]:
    chosen = [each for each in arguments.options if each[0] in ("--format", "--Format")]
    if not chosen and usual == squeue_fields.USUAL:
        names = {"--Format": "SQUEUE_FORMAT2", "--format": "SQUEUE_FORMAT"}
        chosen = [
            (flag, text) for flag in names if (text := conventions.variable(call, names[flag]))
        ]
    flag, text = chosen[-1] if chosen else ("--format", usual)
    return fields.short_format(text) if flag == "--format" else fields.long_format(text)


async def _show_jobs(
    call: Call, arguments: Arguments, jobs: Sequence[JobId], filters: JobFilters
) -> None:
    usual = squeue_fields.LONG if "--long" in arguments else squeue_fields.USUAL
    shown = _columns(
        call, arguments, JOBS, squeue_fields.STARTS if "--start" in arguments else usual
    )
    order = arguments.value("--sort") or ("S" if "--start" in arguments else "")
    context, letters = listing.new_context(call), columns.letters_in(shown, order)
    context.converts_sizes = "--noconvert" not in arguments
    brief = letters <= BRIEF_FIELDS | set(",+-") and filters.reads_only_lines
    views = await _views(call, context, jobs, filters, _wanted_states(arguments), brief)
    await listing.add_node_size(call, context, views)
    if "G" in letters:
        await listing.add_group_ids(context, views)
    if letters & set("SepQ"):
        await listing.add_positions(call, context, views, estimates=bool(letters & set("Se")))
    if "--array" in arguments:
        views = list(listing.one_by_one(views))
    await listing.without_blocking(
        call, len(views), partial(JOBS.sort, views, order or _USUAL_ORDER)
    )
    await _print(call, arguments, context, shown, views)


async def _show_steps(
    call: Call, arguments: Arguments, jobs: Sequence[JobId], filters: JobFilters
) -> None:
    shown, context = (
        _columns(call, arguments, STEP_FIELDS, squeue_fields.STEPS),
        listing.new_context(call),
    )
    labels = {(job.number, job.step) for job in jobs}
    steps = [
        step
        for view in await _views(call, context, jobs, filters, set(states.UNFINISHED))
        for step in steps_of(view)
        if not step.ended_at
        and (
            not jobs or not labels.isdisjoint((view.job.number, each) for each in ("", step.label))
        )
    ]
    STEP_FIELDS.sort(steps, arguments.value("--sort") or "P,i")
    await _print(call, arguments, context, shown, steps)


async def _print(
    call: Call,
    arguments: Arguments,
    context: Context,
    shown: list[Column[Item]],
    items: Sequence[Item],
) -> None:
    heading = []
    if "--noheader" not in arguments:
        if "--long" in arguments or "--iterate" in arguments:
            heading.append(context.time.heading(context.now))
        heading.append(columns.heading(shown))
    await stream(call, chain(heading, columns.lines(shown, items)))


SQUEUE = Command(
    name="squeue",
    summary="list waiting and running jobs, as on Slurm",
    operands="",
    description="""\
Lists the jobs of sbatch and of qsub alike. The tasks of an array that have not started share one
line. The last column has a job's nodes, or Slurm's name for the reason that it waits; torsion why
JOB gives that reason in full.

In a format, %i is the id, %j the name, %u the user, %P the partition, %T or %t the state, %M the
time used, %l the limit, %D and %C the numbers of nodes and CPUs, %N the nodes and %r the reason.
%9j gives a field a width, and %.9j aligns it on the right. %all shows every field.""",
    options=(
        Option("--account -A", "only jobs of these accounts", "LIST"),
        Option("--all -a --hide --local --priority -P", "no partition is hidden"),
        Option("--array -r --array-unique", "a line for each task of an array"),
        conventions.CLUSTERS_OPTION,
        Option("--format -o", "the fields by their letters, such as '%i %.9T %j'", "FORMAT"),
        Option("--Format -O", "the fields by their names, such as jobid,state:12", "FORMAT"),
        ITERATE,
        Option("--jobs -j", "only these jobs", "LIST", value_optional=True),
        Option("--licenses -L", "only jobs that ask for one of these licences", "LIST"),
        Option("--long -l", "also the time limit, and the state in full"),
        Option("--me", "only your own jobs"),
        Option("--name -n", "only jobs with these names", "LIST"),
        Option("--noconvert", "show memory in megabytes"),
        Option("--nodelist -w --nodes --node", "only jobs on these nodes", "NODES"),
        Option("--noheader -h", "leave out the heading"),
        Option("--partition -p --partitions", "only jobs in these queues", "LIST"),
        Option("--qos -q", "only jobs of these service levels", "LIST"),
        Option("--reservation -R", "only jobs that ask for this reservation", "NAME"),
        Option("--sort -S", "the letters of the fields to sort by, such as P,-t", "LIST"),
        Option("--start", "when each waiting job is expected to start"),
        Option("--states -t", "only jobs in these states, such as PD,R or all", "LIST"),
        Option("--steps -s", "list running steps in place of jobs", "LIST", value_optional=True),
        Option("--user -u --users", "only jobs of these users", "LIST"),
        Option("--verbose -v", "there is nothing more to report"),
        conventions.USAGE_OPTION,
        conventions.VERSION_OPTION,
        refused("--federation --sibling", NO_FEDERATION),
        refused("--json --yaml", "use --format, or qstat -f -F json"),
    ),
    examples=(
        ("squeue --me", "Your own jobs."),
        ("squeue -h -j 42 -o %T", "The state of job 42, for a script."),
    ),
    run=squeue,
    usage_status=1,
    conventions=SLURM,
)
COMMANDS = (SQUEUE,)
