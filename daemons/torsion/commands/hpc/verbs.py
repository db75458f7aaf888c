"""job and task, which do nothing but choose a verb."""

from torsion.commands.framework.definition import Command
from torsion.commands.hpc import cancel, output, submit, view, wait
from torsion.commands.hpc.arguments import with_slashes

_JOB_VERBS = (
    submit.SUBMIT,
    submit.NEW,
    submit.ADD,
    view.JOB_VIEW,
    view.JOB_LIST,
    view.JOB_LISTTASKS,
    wait.WAIT,
    output.OUTPUT,
    submit.MODIFY,
    cancel.JOB_CANCEL,
    cancel.JOB_REQUEUE,
)
_TASK_VERBS = view.TASK_VIEW, cancel.TASK_CANCEL, cancel.TASK_REQUEUE

COMMANDS = (
    Command(
        name="job",
        summary="run command lines and sweeps, with no job script",
        operands="",
        description="""\
A job holds tasks. A task is a command line, run once or, as a sweep, once for each value of a
range. These jobs share their queues, limits and ids with those of qsub.

'job VERB --help' describes a verb. The exit status is 0 on success, 2 for a wrong option, and
otherwise 1.""",
        options=(),
        examples=(
            ("job submit /parametric:0-9 asian_options '1.0*'", "Ten runs, from 1.00 to 1.09."),
            ("job wait 33", "Watch them finish."),
            ("job output 33", "Print their results in order."),
        ),
        slashes=True,
        verbs=tuple(map(with_slashes, _JOB_VERBS)),
        refused_verbs=(
            ("finish", "job cancel /graceful lets the running tasks finish and ends the job"),
            ("clone", "submit it again, or for what failed, use job requeue"),
        ),
    ),
    Command(
        name="task",
        summary="show, stop or rerun a part of a job",
        operands="",
        description="""\
A task's id is JOB.TASK, and that of a sweep's subtask is JOB.TASK.SUB. Both count from 1; job
listtasks shows them. 'task VERB --help' describes a verb.""",
        options=(),
        examples=(("task view 33.1.4", "The fourth subtask of job 33's first task."),),
        slashes=True,
        verbs=tuple(map(with_slashes, _TASK_VERBS)),
    ),
)
