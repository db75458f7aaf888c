"""scontrol: shows and changes jobs, nodes and partitions."""

from collections.abc import Awaitable, Callable, Sequence
from datetime import datetime

from torsion.commands.framework.call import Call
from torsion.commands.framework.definition import Arguments, Command, Option
from torsion.commands.slurm import conventions
from torsion.commands.slurm.control import scontrol_show
from torsion.commands.slurm.conventions import NO_FEDERATION, SLURM, refused
from torsion.commands.slurm.listings import listing
from torsion.commands.slurm.listings.filters import hosts_in
from torsion.formats.slurm.errors import SlurmError
from torsion.formats.slurm.ids import JobId
from torsion.formats.slurm.listings import cluster_records, states
from torsion.formats.slurm.listings.job_view import SlurmJob
from torsion.formats.slurm.submission import job_updates
from torsion.formats.slurm.submission.refusals import UNKNOWN_JOB, phrase_of
from torsion.model.errors import Code, Refused
from torsion.model.job.ids import JobRef
from torsion.protocol.client import requests
from torsion.protocol.client.replies import Description, Done
from torsion.protocol.client.requests import Assignment, JobAction, QmgrCommand, QmgrObject

_FINISHED = "Job has already finished"
_NODE_STATES = {"drain": "+=", "resume": "-=", "undrain": "-=", "idle": "-="}
_PARTITION_STATES = {"up": "11", "down": "10", "drain": "01", "inactive": "00"}
_ELSEWHERE = {
    "create": "use setres, or qmgr",
    "delete": "use releaseres, or qmgr",
    "reboot": "drain the node, and restart it yourself",
    "reconfigure": "a change with qmgr takes effect at once",
    "shutdown": "use qterm",
    "top": "use scontrol update Nice=, or qorder",
    "write": "a job's script cannot be read back",
}
# The requests for one job. The text is the rest of the command line.
_Plan = Callable[[Call, JobId, SlurmJob, Sequence[str]], Awaitable[Sequence[JobAction]]]


async def scontrol(call: Call, arguments: Arguments) -> int:
    conventions.check_clusters(call, arguments.value("--clusters"))
    if not arguments.operands:
        raise SlurmError("there is no prompt", "give a command, such as scontrol show job 42")
    typed, *words = arguments.operands
    known = ("show", "update", "ping", "version", *_PLANS, *_ELSEWHERE)
    verb = next((each for each in known if typed and each.startswith(typed.lower())), None)
    if verb is None:
        raise SlurmError(f"invalid keyword: {typed[:60]}", "see scontrol --help", bare=True)
    if verb in _ELSEWHERE:
        raise SlurmError(f"scontrol {verb} is not supported", _ELSEWHERE[verb])
    if verb in ("ping", "version"):
        cluster = await call.ask(requests.Describe(), Description)
        await call.out(cluster_records.ping(cluster) if verb == "ping" else SLURM.version)
        return 0
    if not words:
        raise SlurmError(f"too few arguments for keyword:{typed}", bare=True)
    if verb == "show":
        return await scontrol_show.show(call, words, "--oneliner" in arguments)
    if verb == "update":
        return await _update(call, words)
    named, rest = (words[:1], words[1:]) if verb == "notify" else (words, [])
    return await _for_each(call, await _jobs_named(call, named), _PLANS[verb], rest)


async def _jobs_named(call: Call, words: Sequence[str]) -> list[JobId]:
    jobs = []
    for key, _, value in (word.rpartition("=") for word in words):
        if key.lower() in ("name", "jobname"):
            where = requests.JobFilter(states=listing.UNFINISHED, name=value)
            rows = await listing.rows_of(call, listing.new_context(call), None, where)
            if not (value and rows):
                raise SlurmError(f"{UNKNOWN_JOB} for job {value[:60]}", bare=True)
            jobs += [JobId(row.job.number) for row in rows]
        else:
            jobs += listing.parse_ids([value], f"{UNKNOWN_JOB} for job {{}}")
    return jobs


async def _for_each(call: Call, jobs: Sequence[JobId], plan: _Plan, words: Sequence[str]) -> int:
    status, context = 0, listing.new_context(call)
    for job in jobs:
        rows = await listing.rows_of(call, context, [job.ref])
        view = SlurmJob(context, rows[0]) if rows else None
        try:
            if view is None:
                raise Refused(Code.UNKNOWN_JOB)
            for request in await plan(call, job, view, words):
                await call.ask(request, Done)
        except Refused as refusal:
            phrase, cause = phrase_of(refusal), refusal.detail
            if view and refusal.code is Code.BAD_STATE:
                phrases = {states.PENDING: "Job is pending execution"}
                phrase = (
                    _FINISHED
                    if view.ended
                    else phrases.get(view.state, phrase_of(Refused(Code.JOB_RUNNING)))
                )
                cause = cause.partition("; ")[2] if view.state == states.RUNNING else ""
            await call.err(SlurmError(f"{phrase} for job {job}", cause, bare=True).text("scontrol"))
            status = 1
    return status


async def _hold(call: Call, job: JobId, view: SlurmJob, words: Sequence[str]) -> list[JobAction]:
    """As in Slurm, the owner cannot release the hold that an operator has placed."""
    by_staff = (call.caller.uid == 0 or view.job.owner.user != call.caller.user) and not job.members
    if by_staff:
        by_staff = (await call.ask(requests.Describe(), Description)).role != "user"
    return [requests.HoldJob(JobRef(job.number), job.members, "o" if by_staff else "u")]


async def _uhold(call: Call, job: JobId, view: SlurmJob, words: Sequence[str]) -> list[JobAction]:
    return [requests.HoldJob(JobRef(job.number), job.members)]


async def _release(call: Call, job: JobId, view: SlurmJob, words: Sequence[str]) -> list[JobAction]:
    kinds = "u" if job.members else "".join(sorted({"u", *view.job.holds}))
    return [requests.ReleaseJob(JobRef(job.number), job.members, kinds)]


async def _requeue(call: Call, job: JobId, view: SlurmJob, words: Sequence[str]) -> list[JobAction]:
    if view.ended and not job.members and view.job.owner.user == call.caller.user:
        failed = any(task.failed for task in view.job.tasks) and view.spec.rerunnable
        if failed and not view.job.array:  # Its owner needs no operator for this.
            return [requests.RerunJob(JobRef(job.number), failed_only=True)]
    return [requests.RerunJob(JobRef(job.number), job.members)]


async def _requeue_held(
    call: Call, job: JobId, view: SlurmJob, words: Sequence[str]
) -> list[JobAction]:
    if view.ended or job.members or view.state == states.PENDING:
        raise SlurmError("requeuehold takes a whole job that runs", "use requeue, and then hold")
    return [*await _uhold(call, job, view, words), *await _requeue(call, job, view, words)]


def _signalling(word: str) -> _Plan:
    async def plan(call: Call, job: JobId, view: SlurmJob, words: Sequence[str]) -> list[JobAction]:
        return [requests.SignalJob(JobRef(job.number), job.members, word)]

    return plan


async def _notify(call: Call, job: JobId, view: SlurmJob, words: Sequence[str]) -> list[JobAction]:
    return [requests.MessageJob(JobRef(job.number), job.members, " ".join(words))]


async def _alter(call: Call, job: JobId, view: SlurmJob, words: Sequence[str]) -> list[JobAction]:
    asked = dict(map(job_updates.option_of, words))
    return job_updates.requests_for(view, job, asked, datetime.now(call.zone))


async def _update(call: Call, words: Sequence[str]) -> int:
    if len(words) > 1 and "=" not in words[0]:
        words = [f"{words[0]}={words[1]}", *words[2:]]
    given = {key.lower(): value for key, _, value in (word.partition("=") for word in words)}
    for key in ("jobid", "job"):
        if key in given:
            rest = [word for word in words if not word.lower().startswith(f"{key}=")]
            for word in rest:
                job_updates.option_of(word)
            return await _for_each(call, await _jobs_named(call, [given[key]]), _alter, rest)
    try:
        await call.ask(requests.Configure((_directive(given),)), Done)
    except Refused as refusal:
        phrase = "Invalid user id" if refusal.code is Code.UNAUTHORIZED else phrase_of(refusal)
        raise SlurmError(f"slurm_update error: {phrase}", refusal.detail, bare=True) from None
    return 0


def _directive(given: dict[str, str]) -> QmgrCommand:
    state = given.pop("state", "").lower()
    if nodes := given.pop("nodename", "") or given.pop("node", "") or given.pop("nodes", ""):
        target, names = QmgrObject.NODE, tuple(hosts_in(nodes))
        assignments = _node_changes(state, given.pop("reason", None))
    elif queue := given.pop("partitionname", "") or given.pop("partition", ""):
        if state not in _PARTITION_STATES:
            raise SlurmError("Invalid input: State", "use UP, DOWN, DRAIN or INACTIVE, or qmgr")
        flags = zip(("enabled", "started"), _PARTITION_STATES[state], strict=True)
        target, names = QmgrObject.QUEUE, (queue,)
        assignments = [Assignment(name, "=", str(on == "1")) for name, on in flags]
    else:
        raise SlurmError(
            "No valid entity in update command", "name a JobId, NodeName or PartitionName"
        )
    if given:
        phrase = f"Update of this parameter is not supported: {min(given)[:60]}\nRequest aborted"
        raise SlurmError(phrase, "change it with qmgr", bare=True)
    return QmgrCommand("set", target, names, tuple(assignments))


def _node_changes(state: str, reason: str | None) -> list[Assignment]:
    if state and state not in _NODE_STATES:
        cause = "use DRAIN or RESUME; a node is DOWN only when its pbs_mom is silent"
        raise SlurmError(f"Invalid input: State={state[:40]}\nRequest aborted", cause, bare=True)
    if state == "drain" and not reason:
        phrase = "You must specify a reason when DOWNING or DRAINING a node. Request denied"
        raise SlurmError(phrase, bare=True)
    changes = [Assignment("state", _NODE_STATES[state], "offline")] if state else []
    return (
        [*changes, Assignment("note", "=" if reason else "", (reason or "").strip('"'))]
        if state or reason
        else []
    )


_PLANS: dict[str, _Plan] = {
    "hold": _hold,
    "uhold": _uhold,
    "release": _release,
    "requeue": _requeue,
    "requeuehold": _requeue_held,
    "suspend": _signalling("suspend"),
    "resume": _signalling("resume"),
    "notify": _notify,
}
SCONTROL = Command(
    name="scontrol",
    summary="show and change jobs, nodes and partitions, as on Slurm",
    operands="COMMAND [ARGUMENT...]",
    description="""\
show job, node, partition or reservation prints a record of each, or of the one that is named.
show config prints the cluster's settings. show hostnames expands a list such as n[1-4], by default
that of the current job, and show hostlist shortens one.

hold, uhold, release, requeue, requeuehold, suspend and resume take jobs, and notify takes a job and
a message. An operator's hold can be released only by an operator, unless it is from uhold.

update JobId=JOB takes TimeLimit, Partition, JobName, Comment, Account, QOS, Dependency, Nice,
StartTime, Requeue, NumNodes, NumTasks, NumCPUs, CPUsPerTask, TasksPerNode, MinCPUsNode,
MinMemoryNode, MinMemoryCPU, Gres, Features, Licenses, ReqNodeList, ExcNodeList, ReservationName,
MailType, MailUser, WCKey, WorkDir, StdIn, StdOut, StdErr and ArrayTaskThrottle.

update NodeName=NODES takes State=DRAIN with a Reason, or State=RESUME. update PartitionName=QUEUE
takes State=UP, DOWN, DRAIN or INACTIVE.""",
    options=(
        Option("--all -a --hide --local --details -d", "nothing is hidden"),
        conventions.CLUSTERS_OPTION,
        Option("--help -h --usage", "show this help"),
        Option("--oneliner -o", "print each record on one line"),
        Option("--quiet -Q --verbose -v", "only errors are reported"),
        conventions.VERSION_OPTION,
        refused("--federation --sibling", NO_FEDERATION),
        refused("--json --yaml", "use --oneliner"),
    ),
    examples=(
        ("scontrol show job 42", "All about job 42."),
        ("scontrol update JobId=42 TimeLimit=4:00:00", "Change its time limit."),
        ("scontrol update NodeName=n7 State=DRAIN Reason='bad disk'", "Start no more jobs on n7."),
    ),
    run=scontrol,
    usage_status=1,
    conventions=SLURM,
)
COMMANDS = (SCONTROL,)
