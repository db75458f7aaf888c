"""The messages between pbs_mom and a supervisor.

A supervisor may be older than the pbs_mom that adopts it, so the rules of `Record` apply.
"""

from msgspec import field
from msgspec.structs import replace

from torsion.model.job.ids import RunId
from torsion.model.job.run import Part
from torsion.model.job.spec import Environment
from torsion.model.reasons import Reason
from torsion.model.record import Message, Record
from torsion.protocol.client.node_queries import Peek, Peeked
from torsion.protocol.mom import PartReport

START = b"start"  # This request asks the fork server for a supervisor.
READ = b"read"  # This one asks it for a reader of a user's files.
Device = tuple[int, int]  # These are the major and minor numbers of a character device.


class ForkServerReady(Record, frozen=True):
    """The fork server's first message."""

    containment: str = ""
    memory: int = 0  # The memory that all jobs together may use, in bytes.
    error: str = ""  # If this is set, the fork server could not start and exits.
    can_fence: bool = False  # Whether a job can be kept from opening a device.


class RunLimits(Record, frozen=True):
    """The limits of the whole job, in seconds and bytes. 0 means that there is no limit."""

    walltime: int = 0
    cput: int = 0
    mem: int = 0
    vmem: int = 0


class FileLocation(Record, frozen=True):
    """A file on some host. Its path may still hold the job's environment variables."""

    host: str
    path: str
    # Each pair is a directory on that host and the path at which this node mounts it.
    mounts: tuple[tuple[str, str], ...] = ()


class StagedFile(Record, frozen=True):
    local: str
    remote: FileLocation


class Hooks(Record, frozen=True):
    """The paths of a job's prologues or of its epilogues. The site's scripts need not exist."""

    root: tuple[str, ...] = ()
    user: tuple[str, ...] = ()
    own: str = ""  # This is the job's own script, from `-l prologue=`.
    chosen: str = ""  # This is the script in `root` that `qsub -T` names.


class GivenGpu(Record, frozen=True):
    number: int
    variable: str  # This variable lists it, under `name`.
    name: str
    numa_node: int = -1
    address: str = ""  # the card's, on the PCI bus
    devices: tuple[Device, ...] = ()  # This is empty if the node cannot fence them.
    groups: tuple[int, ...] = ()  # Only the members of these may open its device files.


class LimitRule(Record, frozen=True):
    """A line of limits.conf."""

    domain: str
    name: str = ""  # Such as NOFILE. If it is empty, the domain is exempt from every rule.
    value: int = -1  # This is in the kernel's units. -1 means that there is no limit.
    soft: bool = True
    hard: bool = True


class MemberSpec(Record, frozen=True):
    """The fields of a LaunchSpec in which the members of one task differ."""

    member: int
    job_id: str
    job_name: str
    stem: str
    tmpdir: str
    imposed: Environment  # These are added to those that all members have.
    streams: tuple[FileLocation, ...] = ()
    stdin: str = ""
    directory: str = ""
    command: tuple[str, ...] = ()  # This is empty if it is the same for all.


class SeriesSpec(Record, frozen=True):
    members: tuple[MemberSpec, ...]  # Those that may follow the first.
    until: float  # None starts after this time on the monotonic clock.
    report_seconds: float


class LaunchSpec(Record, frozen=True):
    """All that a supervisor needs to run one part: a StartRun order, worked out for this node."""

    run: RunId
    spool: str
    home: str
    job_id: str
    stem: str  # The base name of the part's files on the node.
    first: bool  # Whether this is the first part (the mother superior), which runs the script.
    user: str
    uid: int
    group: str  # It is empty for the account's primary group.
    variables: Environment  # The site's environment variables, overridden by the user's.
    imposed: Environment  # The node's environment variables, which override all others.
    files: dict[str, bytes]  # The script and the node files, by path, to write before the start.
    resources: dict[str, str]
    limits: RunLimits
    ignored: tuple[str, ...]  # The names of the limits that the site does not enforce.
    memory: int  # This part's share of the memory limit, in bytes.
    share: float  # This part's fraction of the job's slots.
    cores: int  # The number of cores to pin the part to, or 0 for no pinning.
    cores_file: str
    kill_delay: int
    tmpdir: str  # It is the same on each node, unless that name is taken.
    script: str = ""
    arguments: str = ""
    command: tuple[str, ...] = ()
    shell: str = ""
    login: bool = True
    interactive: bool = False
    rerunnable: bool = True
    directory: str = ""
    command_dir: str = ""
    umask: int | None = None
    output_umask: int = 0o077
    nice: int = 0
    rlimits: tuple[tuple[int, int], ...] = ()
    streams: tuple[FileLocation, ...] = ()  # These are stdout and stderr, or one file for both.
    stage_in: tuple[StagedFile, ...] = ()
    stage_out: tuple[StagedFile, ...] = ()
    copier: tuple[str, ...] = ()
    prologues: Hooks = Hooks()
    epilogues: Hooks = Hooks()
    hook_seconds: int = 300
    job_name: str = ""
    queue: str = ""
    account: str = ""
    is_task: bool = False  # Whether this is a task with its own definition, not a script.
    stdin: str = ""
    kept_bytes: int = 0  # How much is kept of a stream whose path is empty.
    slots: tuple[int, ...] = ()
    gpus: tuple[int, ...] = ()
    is_trial: bool = False  # Whether this is the node's trial job.
    parts: tuple[Part, ...] = ()  # All of the run's, for the first part to share out among steps.
    part_index: int = 0
    part_count: int = 1
    first_node: str = ""
    exclusive: bool = False
    gpu_variables: tuple[str, ...] = ()  # The variables that list the GPUs which a process may use.
    direct: bool = False  # As in JobSpec: no shell, the caller's variables, and literal paths.
    dialect: str = ""
    output_mode: str = ""  # As in JobSpec.
    soft_limits: dict[str, int] = {}  # By name, such as NOFILE. -1 means that there is no limit.
    given_gpus: tuple[GivenGpu, ...] = ()
    denied_devices: tuple[Device, ...] = ()  # These belong to the GPUs that it was not given.
    node_slots: int = 0  # As in StartRun.
    hardware_root: str = "/"
    limit_rules: tuple[LimitRule, ...] = ()
    series: SeriesSpec | None = None

    def for_member(self, own: MemberSpec) -> "LaunchSpec":
        return replace(
            self,
            run=self.run.of_member(own.member),
            job_id=own.job_id,
            job_name=own.job_name,
            stem=own.stem,
            tmpdir=own.tmpdir,
            imposed=self.imposed | own.imposed,
            streams=own.streams,
            stdin=own.stdin,
            directory=own.directory,
            command=own.command or self.command,
        )


class WatchPart(Message, frozen=True, tag="Watch"):
    """pbs_mom's first message on a connection. It subscribes to the part's status."""


class KillPart(Message, frozen=True, tag="Stop"):
    grace: int
    stale: bool = False
    reason: Reason | None = None  # This is set if pbs_mom, not the server, wants the part ended.
    cause: Reason | None = None  # This is KillRun.cause: the run has failed on another node.
    signal: int = 0  # This is sent in place of SIGTERM.


class EvictPart(Message, frozen=True, tag="Evict"):
    """The node is going down: end the job as lost."""


class SignalPart(Message, frozen=True, tag="Kill"):
    signal: int
    target: str = ""  # This and `step` are as in SignalRun.
    step: int | None = None


class ModifyPart(Message, frozen=True, tag="Retune"):
    suspended: bool
    resources: dict[str, str]
    limits: RunLimits


class MessagePart(Message, frozen=True, tag="Append"):
    text: str
    streams: str


class PeekOutput(Message, frozen=True, tag="Read"):
    ticket: str
    peek: Peek


class AllowDelivery(Message, frozen=True, tag="Release"):
    """The run is still the current attempt, so its output may be copied back."""


class AckPartEnd(Message, frozen=True, tag="Dismiss"):
    """The server has the obit, so a supervisor that could not record it may exit."""


class CloseSeries(Message, frozen=True, tag="CloseSeries"):
    """Start no further member of the series, and report."""


MemberCommand = KillPart | SignalPart | ModifyPart | MessagePart | PeekOutput


class ForMember(Message, frozen=True, tag="ForMember"):
    """A command for one member of a series, which must not reach the next if that has ended."""

    member: int
    command: MemberCommand


SupervisorCommand = (
    WatchPart
    | KillPart
    | EvictPart
    | SignalPart
    | ModifyPart
    | MessagePart
    | PeekOutput
    | AllowDelivery
    | AckPartEnd
    | CloseSeries
    | ForMember
)


class PartStatus(Message, frozen=True, tag="Status"):
    report: PartReport
    job_id: str = ""
    wants_to_deliver: bool = field(default=False, name="awaits_release")
    # These two fields describe a start that failed.
    failed_prologue: str = ""  # The path of the site's prologue, if that was the cause.
    system_error: bool = False  # The cause may lie outside the job, and may have passed.


class PeekReply(Message, frozen=True, tag="Excerpt"):
    ticket: str
    peeked: Peeked | None = None
    failure: Reason | None = field(default=None, name="trouble")


class LogMessage(Message, frozen=True, tag="Remark"):
    """A line for pbs_mom's log."""

    text: str


SupervisorMessage = PartStatus | PeekReply | LogMessage
