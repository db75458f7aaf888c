"""What pbs_mom and a supervisor say to each other.

A supervisor may be older than the daemon that adopts it, so the rules of `Record` apply.
"""

from msgspec import field

from torsion.model.job.ids import RunId
from torsion.model.job.spec import Environment
from torsion.model.reasons import Reason
from torsion.model.record import Message, Record
from torsion.protocol.client.node_queries import Peek, Peeked
from torsion.protocol.mom import PartReport

START = b"start"  # asks the fork server for a supervisor


class ForkServerReady(Record, frozen=True):
    """The fork server's first word."""

    containment: str = ""
    memory: int = 0  # for all jobs together
    error: str = ""  # why it ends at once


class RunLimits(Record, frozen=True):
    """Of the whole job, in seconds and bytes; 0 for none."""

    walltime: int = 0
    cput: int = 0
    mem: int = 0
    vmem: int = 0


class FileLocation(Record, frozen=True):
    """A file on some host, whose path may still hold the job's variables."""

    host: str
    path: str
    mounts: tuple[tuple[str, str], ...] = ()  # that host's folders, and where this node sees them


class StagedFile(Record, frozen=True):
    local: str
    remote: FileLocation


class Hooks(Record, frozen=True):
    """Paths of the scripts around a job. Those of the site may be absent."""

    root: tuple[str, ...] = ()
    user: tuple[str, ...] = ()
    own: str = ""  # the job's, from `-l prologue=`
    chosen: str = ""  # the one of `root` that `qsub -T` names


class LaunchSpec(Record, frozen=True):
    """A Start order, worked out for this node."""

    run: RunId
    spool: str
    home: str
    job_id: str
    stem: str  # the name of its files on the node
    first: bool  # the script runs here
    user: str
    uid: int
    group: str  # empty for the account's own
    variables: Environment  # the site's, then the user's
    imposed: Environment  # the node's, which win
    files: dict[str, bytes]  # written before the start, by path; only the owner may read them
    resources: dict[str, str]
    limits: RunLimits
    ignored: tuple[str, ...]  # limits that the site does not enforce
    memory: int  # this part's share of the limit
    share: float  # this part's fraction of the job's slots
    cores: int  # how many to pin it to; 0 for no pinning
    cores_file: str
    kill_delay: int
    tmpdir: str  # the same on each node, unless that name is taken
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
    streams: tuple[FileLocation, ...] = ()  # stdout and stderr, or one for both
    stage_in: tuple[StagedFile, ...] = ()
    stage_out: tuple[StagedFile, ...] = ()
    copier: tuple[str, ...] = ()
    prologues: Hooks = Hooks()
    epilogues: Hooks = Hooks()
    hook_seconds: int = 300
    job_name: str = ""
    queue: str = ""
    account: str = ""
    is_task: bool = False  # of a composed job
    stdin: str = ""
    kept_bytes: int = 0  # of a stream whose path is empty
    slots: tuple[int, ...] = ()
    gpus: tuple[int, ...] = ()
    is_trial: bool = False  # the node's own job, which tests that jobs can start


class WatchPart(Message, frozen=True, tag="Watch"):
    """The daemon's first word on a connection. The supervisor then keeps it told."""


class KillPart(Message, frozen=True, tag="Stop"):
    grace: int
    stale: bool = False
    reason: Reason | None = None  # if the node, not the server, wants it ended
    cause: Reason | None = None  # as in Halt


class EvictPart(Message, frozen=True, tag="Evict"):
    """The node is going down: end the job as lost."""


class SignalPart(Message, frozen=True, tag="Kill"):
    signal: int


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
    """The server has the end, so a supervisor that could not record it may go."""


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
)


class PartStatus(Message, frozen=True, tag="Status"):
    report: PartReport
    job_id: str = ""
    wants_to_deliver: bool = field(default=False, name="awaits_release")
    # Of a start that failed:
    failed_prologue: str = ""  # the path of the site's script, if that was the cause
    system_error: bool = False  # the cause may lie outside the job, and may have passed


class PeekReply(Message, frozen=True, tag="Excerpt"):
    ticket: str
    peeked: Peeked | None = None
    failure: Reason | None = field(default=None, name="trouble")


class LogMessage(Message, frozen=True, tag="Remark"):
    """For the daemon's log."""

    text: str


SupervisorMessage = PartStatus | PeekReply | LogMessage
