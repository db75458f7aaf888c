"""scancel: ends or signals jobs, tasks of arrays and steps."""

import asyncio
import signal
from collections import defaultdict
from collections.abc import Sequence

from torsion.commands.framework.call import Call
from torsion.commands.framework.definition import Arguments, Command, Option
from torsion.commands.slurm import conventions
from torsion.commands.slurm.conventions import NO_FEDERATION, SLURM, refused
from torsion.commands.slurm.listings import listing
from torsion.commands.slurm.listings.filters import JobFilters, with_variables
from torsion.formats.slurm import values
from torsion.formats.slurm.errors import SlurmError
from torsion.formats.slurm.ids import JobId
from torsion.formats.slurm.listings import states
from torsion.formats.slurm.submission.refusals import UNKNOWN_JOB, phrase_of
from torsion.model.errors import Code, Refused
from torsion.model.job.ids import JobRef
from torsion.model.job.ranges import Ranges
from torsion.model.job.step import SignalTarget
from torsion.protocol.client.replies import Done
from torsion.protocol.client.requests import DeleteJob, JobFilter, SignalJob

_VARIABLES = {
    f"SCANCEL_{name.upper()}": f"--{name}"
    for name in ("account", "name", "partition", "qos", "state", "user", "wckey")
}
_AT_ONCE = 32
_FINISHED = "Job/step already completing or completed"


async def scancel(call: Call, arguments: Arguments) -> int:
    arguments = with_variables(call, arguments, _VARIABLES)
    conventions.check_clusters(call, arguments.value("--clusters"))
    jobs, filters = (
        listing.parse_ids(arguments.operands, "Invalid job id {}"),
        JobFilters(call, arguments),
    )
    if arguments.operands and not jobs:  # An unset variable must not stand for every job.
        raise SlurmError(f"Invalid job id {arguments.operands[0][:60]}", "the id is empty")
    number = _signal(arguments)
    for name in await filters.unknown_users(call):
        raise SlurmError(f"Invalid user name: {name[:60]}")
    by_filter = bool(filters.lists) or "--state" in arguments
    if not (jobs or by_filter):
        raise SlurmError("No job identification provided")
    unasked = not jobs and "--user" not in filters.lists
    if by_filter:
        jobs = await _selected(call, arguments, jobs, filters)
    status = 0
    for first in range(0, len(jobs), _AT_ONCE):
        batch = jobs[first : first + _AT_ONCE]
        refusals = await asyncio.gather(*(_act(call, arguments, job, number) for job in batch))
        for job, refusal in zip(batch, refusals, strict=True):
            if refusal and not (unasked and refusal.code is Code.UNAUTHORIZED):
                status |= await _report(call, arguments, job, number, refusal)
    return status


def _signal(arguments: Arguments) -> signal.Signals | None:
    """None stands for ending the job."""
    typed = arguments.value("--signal")
    try:
        number = values.parse_signal(typed) if typed is not None else None
    except ValueError as error:
        raise SlurmError(f"Unknown job signal: {typed}", str(error), bare=True) from None
    return None if number is signal.SIGKILL else number


async def _selected(
    call: Call, arguments: Arguments, jobs: Sequence[JobId], filters: JobFilters
) -> list[JobId]:
    try:
        typed = arguments.value("--state")
        if not (wanted := states.UNFINISHED if typed is None else states.parse_states(typed)):
            raise ValueError(typed)
    except ValueError as error:
        phrase = f"Invalid job state specified: {error}"
        raise SlurmError(phrase, "use PENDING, RUNNING or SUSPENDED", bare=True) from None
    context = listing.new_context(call)
    if jobs:
        views = await listing.named_views(call, context, jobs, ended=False)
    else:
        where = JobFilter(users=filters.users, states=listing.UNFINISHED)
        views = await listing.listed_views(call, context, where, ended=False)
    views = [
        view for view in views if view.state in wanted and not view.ended and filters.admits(view)
    ]
    # Waiting jobs go first, or they would start in the place of those that are ended.
    views.sort(key=lambda view: view.state != states.PENDING)
    steps = defaultdict(list)
    for job in jobs:
        steps[job.number].append(job.step)
    in_part = (
        "--state" in arguments or "--nodelist" in arguments or any(job.members for job in jobs)
    )
    found: list[JobId] = []
    for view in views:
        member = view.row.member
        members = view.members or (None if member is None else Ranges.of([(member, member)]))
        found += (
            JobId(view.job.number, members if in_part else None, step)
            for step in steps.get(view.job.number, [""])
        )
    return list(dict.fromkeys(found))


async def _act(
    call: Call, arguments: Arguments, job: JobId, number: signal.Signals | None
) -> Refused | None:
    ref, request = JobRef(job.number), None
    if job.step.isdigit():
        request = SignalJob(ref, job.members, (number or signal.SIGKILL).name, step=int(job.step))
    elif number:
        target = SignalTarget.STEPS
        if "--full" in arguments:
            target = SignalTarget.JOB
        elif "--batch" in arguments or job.step:
            target = SignalTarget.SCRIPT
        request = SignalJob(ref, job.members, number.name, target=target)
    if "--verbose" in arguments:
        doing = f"Signal {number.value} to" if number else "Terminating"
        await call.err(f"scancel: {doing} job {job}\n")
    try:
        await call.ask(request or DeleteJob(ref, job.members), Done)
    except Refused as refusal:
        return refusal
    return None


async def _report(
    call: Call, arguments: Arguments, job: JobId, number: signal.Signals | None, refusal: Refused
) -> int:
    """As in Slurm, it is no error to end a job that has ended or does not exist."""
    gone = refusal.code in (Code.UNKNOWN_JOB, Code.BAD_STATE, Code.BAD_ARRAY)
    harmless = gone and not (number or job.step)
    if not gone or "--verbose" in arguments or not (harmless or "--quiet" in arguments):
        phrase = UNKNOWN_JOB if gone else phrase_of(refusal)
        phrase = _FINISHED if harmless and refusal.code is Code.BAD_STATE else phrase
        subject = f"job step id {job}.{job.step}" if job.step else f"job id {job}"
        error = SlurmError(
            f"Kill job error on {subject}: {phrase}", "" if harmless else refusal.detail
        )
        await call.err(error.text("scancel"))
    return int(not harmless)


SCANCEL = Command(
    name="scancel",
    summary="end or signal jobs, as on Slurm",
    operands="[JOB...]",
    description="""\
Ends the jobs that are named, or that the options choose, whichever command submitted them. 42_7 is
a task of an array, 42_[1-5] is several, and 42.0 is a step. It is no error to end a job that has
ended already.

With --signal, the job's steps get that signal and the job goes on.""",
    options=(
        Option("--account -A", "only jobs of this account", "NAME"),
        Option("--batch -b", "signal only the script"),
        conventions.CLUSTERS_OPTION,
        Option("--ctld --hurry -H", "there is only one way to end a job"),
        Option("--full -f", "signal the script and all that it has started"),
        Option("--me", "only your own jobs"),
        Option("--name -n --jobname", "only jobs with this name", "NAME"),
        Option("--nodelist -w", "only jobs on these nodes", "NODES"),
        Option("--partition -p", "only jobs in this queue", "NAME"),
        Option("--qos -q", "only jobs of this service level", "NAME"),
        Option("--quiet -Q", "say nothing of a job that has ended"),
        Option("--reservation -R", "only jobs that ask for this reservation", "NAME"),
        Option("--signal -s", "send this signal, by name or number", "SIGNAL"),
        Option("--state -t", "only jobs that are PENDING, RUNNING or SUSPENDED", "STATE"),
        Option("--user -u", "only jobs of this user", "NAME"),
        Option("--verbose -v", "say what is done to each job"),
        Option("--wckey", "only jobs of this project", "NAME"),
        conventions.USAGE_OPTION,
        conventions.VERSION_OPTION,
        refused("--interactive -i", "give squeue the same options to see the jobs first"),
        refused("--sibling", NO_FEDERATION, "NAME"),
    ),
    examples=(
        ("scancel 42", "End job 42."),
        ("scancel --me -t PENDING", "End all of your jobs that have not started."),
        ("scancel -b -s USR1 42", "Send SIGUSR1 to the script of job 42."),
    ),
    run=scancel,
    usage_status=1,
    conventions=SLURM,
)
COMMANDS = (SCANCEL,)
