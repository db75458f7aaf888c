"""Requests about jobs of tasks. Each names its reply, which is defined in `task_views.py`.

Such a job also takes these requests of `requests.py`: HoldJob, ReleaseJob, MoveJob, ReadTrace, and
AlterJob with fields of JobSpec. Cancel, Requeue and the queries here also take jobs from qsub.
"""

from msgspec import field

from torsion.model.job.ids import JobRef
from torsion.model.job.spec import Environment, JobSpec
from torsion.model.job.task_definition import TaskDefinition
from torsion.model.record import Message
from torsion.protocol.client.task_views import Phase, Status

MAX_LISTED = 500  # rows in one answer; fewer may come, with a cursor
MAX_COMMAND_NODES = 2000


class CreateJob(Message, frozen=True, tag="CreateJob"):
    """Returns JobAccepted. All of it is created, or nothing.

    The job's name may hold blanks. `spec.resources` are what each task gets unless it says
    otherwise, and `spec.init_dir` is where it starts.
    """

    spec: JobSpec
    tasks: tuple[TaskDefinition, ...] = ()
    submit: bool = False  # otherwise it is Configuring until SubmitJob
    environment: Environment = {}
    queue: str = ""
    hold: bool = False
    depend: str = ""  # on other jobs, as for qsub: `afterok:31:32`


class CreateJobs(Message, frozen=True, tag="CreateJobs"):
    """Returns JobAccepted, with the later jobs in `rest`. All are created, in order, or none.

    At most MAX_BATCH jobs, which together have no more tasks and dependencies than one may.
    """

    batch: tuple[CreateJob, ...]

    @property
    def depend(self) -> str:
        return ",".join(each.depend for each in self.batch if each.depend)


class AddTasks(Message, frozen=True, tag="AddTasks"):
    """Returns JobAccepted. Tasks can be added until the job ends.

    A task may depend on those in the job and in this request.
    """

    job: JobRef
    tasks: tuple[TaskDefinition, ...]


class SubmitJob(Message, frozen=True, tag="SubmitJob"):
    """Returns Done. For a job that is Configuring and has a task."""

    job: JobRef


class Cancel(Message, frozen=True, tag="Cancel"):
    """Returns Done. For the whole job, one task, or one subtask."""

    job: JobRef
    task: int = 0
    sub: int = 0
    force: bool = False  # SIGKILL at once
    graceful: bool = False  # what is running may finish
    message: str = ""


class Requeue(Message, frozen=True, tag="Requeue"):
    """Returns Done. Queues again what failed or was cancelled, also for a job in the history.

    A subtask or basic task that is named and running is stopped and queued again.
    """

    job: JobRef
    task: int = 0
    sub: int = 0


class RunOnNodes(Message, frozen=True, tag="RunOnNodes"):
    """Returns JobAccepted. Runs an operator's command at once, on full and offline nodes too.

    The job runs as the caller. It has one task, with a subtask for each node in the order given,
    which ListSubtasks shows with its node, exit code and output. The subtask of a node that is down
    fails at once.
    """

    nodes: tuple[str, ...]
    # It has no sweep, cores, resources or dependencies.
    definition: TaskDefinition = field(name="recipe")
    environment: Environment = {}


class BrowseJobs(Message, frozen=True, tag="BrowseJobs"):
    """Returns JobList, newest first, with the history. Empty filters admit every job.

    One answer looks at only so many jobs, so it may be short or empty and still have a
    cursor. Ask again with that until there are enough, or it is None.
    """

    users: tuple[str, ...] = ()
    phases: tuple[Phase, ...] = ()
    name: str = ""  # a part of it, in any letter case
    queue: str = ""
    project: str = ""
    since: float = 0.0  # created then or later
    limit: int = 100
    cursor: int = 0  # only jobs with lower numbers; 0 for all
    statuses: tuple[Status, ...] = ()
    owners: bool = False  # also name the users who have had jobs in the listing


class ViewJob(Message, frozen=True, tag="ViewJob"):
    """Returns JobWithTasks."""

    job: JobRef


class ListTasks(Message, frozen=True, tag="ListTasks"):
    """Returns TaskList, in order. Ask again with its cursor until that is None."""

    job: JobRef
    task: int = 0  # this one only
    phases: tuple[Phase, ...] = ()
    limit: int = MAX_LISTED
    cursor: int = 0  # the first task


class ListSubtasks(Message, frozen=True, tag="ListSubtasks"):
    """Returns SubtaskList, in order, with basic tasks. Ask again until its cursor is None."""

    job: JobRef  # with a member, that one only
    task: int = 0  # of this one only
    sub: int = 0  # this one only
    phases: tuple[Phase, ...] = ()
    output: bool = False
    limit: int = MAX_LISTED
    cursor: tuple[int, int] = (0, 0)  # the first (task, sub), so any page can be asked for
    ran: bool = False  # of the Canceled in `phases`, only those that were running then
    statuses: tuple[Status, ...] = ()


TaskChange = AddTasks | SubmitJob | Cancel | Requeue
TaskAction = CreateJob | CreateJobs | RunOnNodes | TaskChange
TaskQuery = BrowseJobs | ViewJob | ListTasks | ListSubtasks
