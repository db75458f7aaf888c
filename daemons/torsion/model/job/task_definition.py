"""A task as its owner writes it. It is stored once, by hash, and kept out of the job's row."""

from msgspec.structs import replace

from torsion.model.job.sweeps import Sweep, expand
from torsion.model.record import Record

MAX_TASKS = 1000  # in one job
MAX_BATCH = 100  # jobs in one request, which the server takes without a break
MAX_TASK_SIZES = 32  # different requests for cores, run time and resources in one job
MAX_TASK_DEPENDENCIES = 4000  # names in all the `depends_on` of one job
MAX_TASK_NAME = 80
MAX_DEFINITION_BYTES = 32 * 1024  # one task's command line, paths and variables together
KEPT_OUTPUT_BYTES = 4096
KEPT_COMMAND_OUTPUT_BYTES = 64 * 1024  # from each node, for RunOnNodes
# Without --norc, bash reads ~/.bashrc if the environment suggests an ssh session.
TASK_SHELL = "/bin/bash", "--norc"


class TaskDefinition(Record, frozen=True):
    """The server maps Windows paths in the command line and the four paths, by its `path_map`."""

    command: str  # a line for bash, which reads no profile; the workdir is last on its PATH
    name: str = ""
    sweep: Sweep | None = None  # without one the task runs once, and `*` is left to the shell
    depends_on: tuple[str, ...] = ()  # names, in any letter case; each means all tasks of that name
    cores: int = 0  # on one node; 0 for what the job's resources say, which is 1 by default
    runtime: int = 0  # seconds for each subtask; 0 for the job's
    resources: dict[str, str] = {}  # as for `qsub -l`, over the job's
    environment: dict[str, str] = {}  # over the job's; an empty value unsets
    # The job's init_dir if empty, or else the home directory. A relative one starts from there.
    workdir: str = ""
    # From the workdir. Files are overwritten. A stream with no file is kept with the task.
    stdin: str = ""
    stdout: str = ""
    stderr: str = ""
    valid_exit_codes: str = ""  # `0,2..5`; the job's if empty

    def of_subtask(self, sub: int) -> "TaskDefinition":
        """With every `*` expanded. `sub` counts from 1."""
        if self.sweep is None:
            return self
        value = self.sweep.value(sub)
        starred = "command", "name", "workdir", "stdin", "stdout", "stderr"
        return replace(self, **{name: expand(getattr(self, name), value) for name in starred})
