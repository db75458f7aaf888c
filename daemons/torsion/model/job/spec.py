"""What a user asks for in a submission. `job.py` holds the state that it then has."""

from msgspec import field

from torsion.model.job.ranges import SOLE_MEMBER, Ranges
from torsion.model.record import Record
from torsion.model.resources.parsing import parse_request
from torsion.model.resources.request import ResourceRequest

MAX_SCRIPT_BYTES = 16 * 1024 * 1024
MAX_ENVIRONMENT_BYTES = 1024 * 1024
MAX_OPTION_BYTES = 64 * 1024  # a JobSpec
MAX_ARRAY_SIZE = 1_000_000
MAX_DEPENDENCIES = 10_000

# The values of -c that ask for no checkpoint to be taken. `enabled` only allows one.
NO_CHECKPOINTS = r"[nu]|none|enabled|depth=[0-9]+|dir=[^,]+"

Environment = dict[bytes, bytes]


class Identity(Record, frozen=True):
    """A user as the kernel of the submitting host knows them."""

    user: str
    uid: int
    group: str
    groups: tuple[str, ...] = ()


class Array(Record, frozen=True):
    members: Ranges
    limit: int = 0  # the most that may run at once; 0 for no limit
    pro: bool = False  # asked for with -J, so PBS Pro's variables and file names apply

    def __str__(self) -> str:
        return f"{self.members}%{self.limit}" if self.limit else str(self.members)


class TaskSpec(Record, frozen=True):
    script: str = ""  # the hash under which the script is stored
    arguments: str = ""  # -F
    command: tuple[str, ...] = ()  # `qsub -- command`, run with no shell in place of a script
    array: Array | None = None
    # These are for a composed job. The rest of the task is in its TaskDefinition.
    definition: str = field(default="", name="recipe")  # the hash under which that is stored
    name: str = ""
    depends_on: tuple[str, ...] = ()  # names of tasks, in folded case
    swept: bool = False
    resources: dict[str, str] = {}  # these override the job's
    shape: str = ""  # equal for equal resources
    valid_exit_codes: str = ""
    nodes: tuple[str, ...] = ()  # one for each member, which starts there unscheduled

    @property
    def members(self) -> Ranges:
        return self.array.members if self.array else SOLE_MEMBER


class JobSpec(Record, frozen=True):
    name: str = "STDIN"  # -N
    resources: dict[str, str] = {}  # -l
    account: str = ""  # -A
    project: str = ""  # -P
    priority: int = 0  # -p
    rerunnable: bool = True  # -r
    not_before: float = 0.0  # -a
    exclusive: bool = False  # -n
    fault_tolerant: bool = False  # -f
    checkpoint: str = "u"  # -c
    kill_delay: int | None = None  # -K
    workdir: str = "/"  # PBS_O_WORKDIR
    init_dir: str = ""  # -d; the home directory if empty
    # `[host:]path`, absolute unless a host is given. Empty for the default name in `workdir`,
    # ending in a slash for the default name in that directory.
    output_path: str = ""  # -o
    error_path: str = ""  # -e
    join: str = "n"  # -j
    keep: str = "n"  # -k
    umask: int | None = None  # -W umask
    mail_points: str = "a"  # -m
    mail_users: tuple[str, ...] = ()  # -M
    mail_at_percents: tuple[int, ...] = ()  # of its walltime, at which mail is sent
    shells: tuple[str, ...] = ()  # -S, each `path[@host]`
    group: str = ""  # -W group_list
    stage_in: tuple[str, ...] = ()  # -W stagein, each `local@host:remote`
    stage_out: tuple[str, ...] = ()  # -W stageout
    prologue_name: str = ""  # -T
    hints: tuple[str, ...] = ()  # -W x
    interactive: bool = False  # -I
    forward_x11: bool = False  # -X
    submit_args: str = ""
    # The server sets this when it accepts a job. One that is stored without it was accepted with
    # its extensions (hostlist, gres=gpu and so on) ignored, and keeps that meaning.
    strict: bool = False
    comment: str = ""  # the owner's own note
    # The dialect that it was submitted in, if not Torque's, and that dialect's own record of the
    # options. They serve only to render its variables, file names and listings.
    dialect: str = ""
    dialect_options: dict[str, str] = {}
    # The script is executed with no shell around it, and its streams' paths are those of its node.
    direct: bool = False
    login_profile: bool = False  # although `direct`, it is started by its owner's login shell
    input_path: str = ""  # its stdin, if it is `direct`
    output_mode: str = ""  # append or truncate; by default only a rerun appends
    soft_limits: dict[str, int] = {}  # by name, such as NOFILE; -1 for no limit
    any_dependency: bool = False  # one of its dependencies is enough
    # It stays held, and is not ended, when a dependency can no longer hold.
    outlives_broken_dependency: bool = False
    # For jobs of tasks only.
    max_cores: int = 0  # in use at once by all its tasks; 0 for no cap
    runtime: int = 0  # seconds from its first start until it is stopped; 0 for no limit
    valid_exit_codes: str = ""  # `0,2..5`; only 0 if empty
    fail_on_task_failure: bool = False  # the first failure cancels the rest

    @property
    def request(self) -> ResourceRequest:
        return parse_request(self.resources, self.exclusive, self.strict)
