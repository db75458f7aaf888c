"""The bodies of the REST API's requests. Their docstrings go into the OpenAPI document."""

from dataclasses import dataclass, field

from torsion.client.bodies import Form, flag, whole
from torsion.model.job.task_definition import MAX_BATCH, MAX_DEFINITION_BYTES, MAX_TASKS

_PRIORITY = whole(-1024, 1023)


@dataclass(frozen=True)
class Sweep(Form):
    """From `start` to `end` inclusive, in at most 1,000,000 steps. Subtask 1 has `start`."""

    start: int = field(metadata=whole())
    end: int = field(metadata=whole())
    step: int = field(default=1, metadata=whole(1))


@dataclass(frozen=True)
class NewTask(Form):
    command: str = field(metadata={"min_length": 1, "max_length": MAX_DEFINITION_BYTES})
    """A line for bash. In a sweep, `*` here, in the name and in the paths becomes the value."""
    name: str = ""
    sweep: Sweep | None = None
    depends_on: list[str] = field(default_factory=list)
    """Names of tasks in the job or in this request."""
    cores: int = field(default=0, metadata=whole())
    """On one node; 0 for what the job's resources say, which is 1 by default."""
    runtime: int = field(default=0, metadata=whole())
    """Seconds for each subtask; 0 for the job's."""
    resources: dict[str, str] = field(default_factory=dict)
    """As for `qsub -l`, over the job's."""
    environment: dict[str, str] = field(default_factory=dict)
    """Over the job's; an empty value unsets."""
    workdir: str = ""
    """A relative one starts from the job's. Windows paths go through the site's path map."""
    stdin: str = ""
    stdout: str = ""
    """Without a file, the last 4 KB are kept with the task."""
    stderr: str = ""
    valid_exit_codes: str = ""
    """Such as `0,2..5`; the job's if empty."""


@dataclass(frozen=True, kw_only=True)
class NewTasks(Form):
    tasks: list[NewTask] = field(metadata={"min_length": 1, "max_length": MAX_TASKS})


@dataclass(frozen=True, kw_only=True)
class NewJob(Form):
    name: str = ""
    """If empty, the name or the program of its first task, or `job`."""
    tasks: list[NewTask] = field(default_factory=list, metadata={"max_length": MAX_TASKS})
    submit: bool = flag()
    """Otherwise the job is Configuring until it is submitted."""
    queue: str = ""
    project: str = ""
    account: str = ""
    priority: int = field(default=0, metadata=_PRIORITY)
    max_cores: int = field(default=0, metadata=whole())
    """In use at once by all its tasks; 0 for no cap."""
    runtime: int = field(default=0, metadata=whole())
    """Seconds from its first start until it is stopped; 0 for no limit."""
    resources: dict[str, str] = field(default_factory=dict)
    """For each task, as for `qsub -l`: `mem`, `walltime`, `host`, `feature`, ..."""
    exclusive: bool = flag()
    environment: dict[str, str] = field(default_factory=dict)
    workdir: str = ""
    """Where its tasks start. The home directory if empty; a relative one starts from there."""
    valid_exit_codes: str = ""
    fail_on_task_failure: bool = flag()
    hold: bool = flag()
    depend: str = ""
    """On other jobs, as for `qsub -W depend=`: `afterok:31:32`."""
    check_workdir: bool = flag()
    """Refuse the job if you cannot enter its working directories on the nodes."""


@dataclass(frozen=True, kw_only=True)
class NewJobs(Form):
    jobs: list[NewJob] = field(metadata={"min_length": 1, "max_length": MAX_BATCH})
    """Together they may have as many tasks and dependencies as one job."""


@dataclass(frozen=True, kw_only=True)
class JobChanges(Form):
    """What is null or left out stays as it is."""

    name: str | None = None
    project: str | None = None
    priority: int | None = field(default=None, metadata=_PRIORITY)
    max_cores: int | None = field(default=None, metadata=whole())
    runtime: int | None = field(default=None, metadata=whole())
    account: str | None = None
    resources: dict[str, str] | None = None
    """As for `qalter -l`: others stay, and an empty value unsets."""


@dataclass(frozen=True)
class Rerun(Form):
    resources: dict[str, str] = field(default_factory=dict)
    """As for `qrerun --failed -l`: others stay, and an empty value unsets."""


@dataclass(frozen=True)
class Move(Form):
    queue: str = field(metadata={"min_length": 1})


@dataclass(frozen=True)
class Offline(Form):
    note: str = ""
    """Why, for everyone to read. If it is empty, the node keeps the note that it has."""


@dataclass(frozen=True)
class NewScript(Form):
    """As if given to qsub. Fields that are set win over the script's `#PBS` lines."""

    script: str
    file_name: str = field(default="script", metadata={"min_length": 1, "max_length": 255})
    """For messages, and the job's name if nothing else gives one."""
    workdir: str = ""
    """Where qsub would have been run, perhaps as a Windows path. The home directory if empty."""
    name: str = ""
    queue: str = ""
    resources: str = ""
    """As for `-l`: `nodes=1:ppn=4,walltime=01:00:00`."""
    options: list[str] = field(default_factory=list, metadata={"max_length": 1000})
    """Further words for qsub, such as `["-j", "oe"]`."""
    account: str = ""
    array: str = ""
    """As for `-t`."""
    start_in_workdir: bool = flag()
    """The script starts in `workdir`, as with `-d`, and not in the home directory."""


@dataclass(frozen=True, kw_only=True)
class Cancellation(Form):
    force: bool = flag()
    """SIGKILL at once."""
    graceful: bool = flag()
    """What is running may finish."""
    message: str = ""


@dataclass(frozen=True, kw_only=True)
class SignIn(Form):
    """Give a link, or a user and a password, or `proxy`."""

    link: str = field(default="", metadata={"max_length": 200})
    """What follows `#login=` in the link from `torsion web login`."""
    user: str = ""
    password: str = field(default="", repr=False)
    proxy: bool = flag()
    """Sign in as the user whom the site's proxy names."""
