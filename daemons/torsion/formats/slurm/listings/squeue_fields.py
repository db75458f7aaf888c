"""The fields of squeue's listings of jobs and of steps."""

from operator import attrgetter

from torsion.formats.slurm.listings import states
from torsion.formats.slurm.listings.brief_view import BriefView
from torsion.formats.slurm.listings.columns import NULL, Field, FieldTable, Uncut, pairs
from torsion.formats.slurm.listings.job_view import SlurmJob
from torsion.formats.slurm.listings.step_view import StepView
from torsion.formats.slurm.values import UNLIMITED, short_clock

USUAL = "%.18i %.9P %.8j %.8u %.2t %.10M %.6D %R"
LONG = "%.18i %.9P %.8j %.8u %.8T %.10M %.9l %.6D %R"
STARTS = "%.18i %.9P %.8j %.8u %.2t %.19S %.6D %20Y %R"
STEPS = "%.15i %.8j %.9P %.8u %.9M %N"
NONE = "N/A"
_NO_TIME = short_clock(0)
_WITH_A_REASON = (states.PENDING, states.FAILED, states.TIMEOUT, states.OUT_OF_MEMORY)
_HIGHEST_PRIORITY = 2**32 - 1


def _limit(view: SlurmJob, used: int = 0) -> str:
    return Uncut(short_clock(view.time_limit - used)) if view.time_limit else UNLIMITED


def _end(view: SlurmJob) -> str:
    endless = view.run and not view.expected_end
    return "NONE" if endless else view.context.time(view.expected_end, NONE)


def _gid(view: SlurmJob) -> object:
    gid = view.context.group_ids.get(view.job.group)
    return NONE if gid is None else gid


def _wait_status(view: SlurmJob) -> int:
    status, signal = view.exit_code
    return status << 8 | signal


def _by_id(view: SlurmJob) -> tuple[int, int]:
    if isinstance(view, BriefView):
        return view.number, -1
    return view.job.number, -1 if view.row.member is None else view.row.member


def _fixed(letter: str, names: str, heading: str, text: object) -> Field[SlurmJob]:
    """A field of something that Torsion does not have."""
    return Field(letter, names, heading, lambda _: text)


def _option(names: str, heading: str, option: str, default: object) -> Field[SlurmJob]:
    return Field("", names, heading, lambda view: view.options.get(option, default))


def _gpu_option(names: str, heading: str, option: str) -> Field[SlurmJob]:
    def text(view: SlurmJob) -> str:
        return f"gres:gpu:{view.options[option]}" if option in view.options else NONE

    return Field("", names, heading, text)


JOBS = FieldTable[SlurmJob](
    "job",
    Field("a", "account", "ACCOUNT", lambda v: v.spec.account or NULL),
    Field("A", "jobid", "JOBID", lambda v: v.number),
    Field("b", "gres tres-per-node", "TRES_PER_NODE", lambda v: v.gpus("gpus-per-node") or NONE),
    Field("B", "batchhost", "EXEC_HOST", lambda v: v.run.parts[0].node if v.run else "n/a"),
    Field("c", "mincpus", "MIN_CPUS", lambda v: v.cpus_per_node),
    Field("C", "numcpus", "CPUS", lambda v: v.cpus),
    _fixed("d", "mintmpdisk", "MIN_TMP_DISK", 0),
    Field("D", "numnodes", "NODES", attrgetter("nodes")),
    Field("e", "endtime", "END_TIME", _end, order=lambda v: v.expected_end or float("inf")),
    Field("E", "dependency", "DEPENDENCY", lambda v: v.dependency or NULL),
    Field("f", "feature", "FEATURES", lambda v: v.features or NULL),
    Field("F", "arrayjobid", "ARRAY_JOB_ID", lambda v: v.job.number),
    Field("g", "groupname", "GROUP", lambda v: v.job.group),
    Field("G", "groupid", "GROUP", _gid),
    Field(
        "h", "oversubscribe", "OVER_SUBSCRIBE", lambda v: "NO" if v.job.request.exclusive else "OK"
    ),
    _fixed("H", "sockets", "SOCKETS_PER_NODE", "*"),
    Field("i", "jobarrayid", "JOBID", attrgetter("id"), order=_by_id),
    _fixed("I", "cores", "CORES_PER_SOCKET", "*"),
    Field("j", "name", "NAME", attrgetter("name"), order=attrgetter("name")),
    Field("J", "threads", "THREADS_PER_CORE", lambda v: v.options.get("threads-per-core", "*")),
    Field("k", "comment", "COMMENT", lambda v: v.spec.comment or NULL),
    Field("K", "arraytaskid", "ARRAY_TASK_ID", lambda v: v.indices or NONE),
    Field("l", "timelimit", "TIME_LIMIT", _limit, lambda v: v.time_limit or float("inf")),
    Field(
        "L",
        "timeleft",
        "TIME_LEFT",
        lambda v: _limit(v, v.elapsed),
        lambda v: (v.time_limit or float("inf")) - v.elapsed,
    ),
    Field(
        "m",
        "minmemory",
        "MIN_MEMORY",
        lambda v: v.context.size(v.least_memory[0]),
        order=lambda v: v.least_memory,
    ),
    Field(
        "M",
        "timeused",
        "TIME",
        lambda v: Uncut(short_clock(v.elapsed)) if v.run else _NO_TIME,
        lambda v: v.elapsed,
    ),
    Field("n", "reqnodes", "REQ_NODES", lambda v: Uncut(v.hosts("nodelist", "hostlist"))),
    Field("N", "nodelist", Uncut("NODELIST"), lambda v: Uncut(v.nodelist)),
    Field("o", "command", "COMMAND", lambda v: v.command or NULL),
    _fixed("O", "contiguous", "CONTIGUOUS", 0),
    Field(
        "p",
        "priority",
        "PRIORITY",
        lambda v: f"{v.priority / _HIGHEST_PRIORITY:.14f}",
        order=attrgetter("position"),
    ),
    Field("P", "partition", "PARTITION", attrgetter("queue"), order=attrgetter("queue")),
    Field("q", "qos", "QOS", lambda v: v.spec.resources.get("qos", NULL)),
    Field("Q", "prioritylong", "PRIORITY", lambda v: v.priority, order=attrgetter("position")),
    Field("r", "reason", "REASON", lambda v: v.reason),
    Field(
        "R",
        "reasonlist",
        Uncut("NODELIST(REASON)"),
        lambda v: f"({v.reason})" if v.state in _WITH_A_REASON else Uncut(v.nodelist),
    ),
    _fixed("s", "selectjobinfo", "", ""),
    Field(
        "S",
        "starttime",
        "START_TIME",
        lambda v: v.context.time(v.expected_start, NONE),
        order=lambda v: v.expected_start or float("inf"),
    ),
    Field(
        "t",
        "statecompact",
        "ST",
        lambda v: states.CODES[v.state],
        order=lambda v: states.CODES[v.state],
    ),
    Field("T", "state", "STATE", lambda v: v.state),
    Field("u", "username", "USER", attrgetter("user")),
    Field("U", "userid", "UID", lambda v: v.job.owner.uid),
    Field("v", "reservation", "RESERVATION", lambda v: v.job.request.reservation or NULL),
    Field(
        "V",
        "submittime",
        "SUBMIT_TIME",
        lambda v: v.context.time(v.job.created_at),
        order=lambda v: v.job.created_at,
    ),
    Field("w", "wckey", "WCKEY", lambda v: v.spec.project or NULL),
    Field("W", "licenses", "LICENSES", lambda v: v.licenses or NULL),
    Field("x", "excnodes", "EXC_NODES", lambda v: Uncut(v.hosts("exclude", "excludenodes"))),
    _fixed("X", "corespec", "CORE_SPEC", NONE),
    Field("y", "nice", "NICE", attrgetter("nice"), order=attrgetter("nice")),
    _fixed("Y", "schednodes", Uncut("SCHEDNODES"), NULL),
    Field("z", "sct", "S:C:T", lambda v: f"*:*:{v.options.get('threads-per-core', '*')}"),
    Field("Z", "workdir", "WORK_DIR", lambda v: v.directory),
    Field("", "accruetime", "ACCRUE_TIME", lambda v: v.context.time(v.accrues_from, NONE)),
    Field("", "eligibletime", "ELIGIBLE_TIME", lambda v: v.context.time(v.eligible_at, NONE)),
    Field("", "allocnodes", "ALLOC_NODES", lambda v: v.job.submit_host),
    Field("", "batchflag", "BATCH_FLAG", lambda v: int(v.is_batch)),
    Field("", "cluster", "CLUSTER", lambda v: v.context.cluster),
    Field("", "cpus-per-task cpuspertask", "CPUS_PER_TASK", lambda v: v.cpus_per_task),
    Field("", "exit_code", "EXIT_CODE", _wait_status),
    Field("", "numtasks", "TASKS", lambda v: v.tasks),
    Field(
        "",
        "pendingtime",
        "PENDING_TIME",
        lambda v: int(v.started_at or v.context.now) - int(v.job.created_at),
    ),
    Field("", "requeue", "REQUEUE", lambda v: int(v.spec.rerunnable)),
    Field("", "restartcnt", "RESTART_COUNT", lambda v: v.restarts),
    Field("", "stderr", "STDERR", lambda v: v.path("e")),
    Field("", "stdin", "STDIN", lambda v: v.path("i")),
    Field("", "stdout", "STDOUT", lambda v: v.path("o")),
    Field("", "tres tres-alloc", "TRES_ALLOC", lambda v: pairs(v.resources(), ",")),
    _gpu_option("tres-per-job", "TRES_PER_JOB", "gpus"),
    _gpu_option("tres-per-task", "TRES_PER_TASK", "gpus-per-task"),
    _gpu_option("cpus-per-tres", "CPUS_PER_TRES", "cpus-per-gpu"),
    _gpu_option("mem-per-tres", "MEM_PER_TRES", "mem-per-gpu"),
    _option("ntpernode", "NTASKS_PER_NODE", "ntasks-per-node", 0),
    _option("ntpercore", "NTASKS_PER_CORE", "ntasks-per-core", NONE),
    _option("mintime", "TIME_MIN", "time-min", 0),
    *(
        _fixed("", names, heading, NONE)
        for names, heading in {
            "deadline": "DEADLINE",
            "hetjobid packjobid": "HET_JOB_ID",
            "hetjoboffset packjoboffset": "HET_JOB_OFFSET",
            "preempttime": "PREEMPT_TIME",
            "resizetime": "RESIZE_TIME",
            "tres-bind": "TRES_BIND",
            "tres-freq": "TRES_FREQ",
            "tres-per-socket": "TRES_PER_SOCKET",
        }.items()
    ),
    *(
        _fixed("", name, name.upper(), NULL)
        for name in ("admin_comment", "system_comment", "container", "network", "prefer")
    ),
)

STEP_FIELDS = FieldTable[StepView](
    "job step",
    Field("A", "numtasks", "TASKS", lambda s: s.step.processes),
    Field("b", "gres tres-per-node", "TRES_PER_JOB", lambda s: s.job.gpus("gpus-per-node") or NONE),
    Field("i", "stepid", "STEPID", lambda s: s.id, order=lambda s: (_by_id(s.job), s.step.number)),
    Field("j", "stepname", "NAME", lambda s: s.step.name),
    Field("l", "timelimit", "TIME_LIMIT", lambda s: UNLIMITED),
    Field("M", "timeused", "TIME", lambda s: Uncut(short_clock(s.elapsed))),
    Field("N", "nodes", Uncut("NODELIST"), lambda s: Uncut(s.nodelist)),
    Field("P", "partition", "PARTITION", lambda s: s.job.job.queue),
    Field("S", "starttime", "START_TIME", lambda s: s.job.context.time(s.step.started_at)),
    Field("u", "username", "USER", lambda s: s.job.job.owner.user),
    Field("U", "userid", "UID", lambda s: s.job.job.owner.uid),
    Field("", "jobid", "JOB_ID", lambda s: s.job.number),
    Field("", "numcpus", "NUM_CPUS", lambda s: s.step.slots),
    Field("", "stepstate", "STATE", lambda s: s.state),
)
