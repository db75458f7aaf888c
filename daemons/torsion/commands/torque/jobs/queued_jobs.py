"""qhold, qrls, qmove, qorder and qrun: the commands for jobs that have yet to start."""

from torsion.commands.framework.call import Call
from torsion.commands.framework.definition import Arguments, Command, Option
from torsion.commands.framework.parser import UsageError
from torsion.commands.torque.jobs.per_job import TASKS, for_each, named_jobs, tasks
from torsion.formats.node_ranges import expand_nodes
from torsion.formats.torque.submission.values import parse_letters
from torsion.protocol.client.requests import HoldJob, MoveJob, OrderJob, ReleaseJob, RunJob

_KINDS = Option(
    "-h", "which holds: u (the default), o for operators, s for managers", "HOLDS", ("u", "o", "s")
)
_QRUN_REFUSED = 2


def _kinds(arguments: Arguments) -> str:
    text = arguments.value("-h")
    try:
        return "u" if text is None else parse_letters(text, "uos", "u")
    except ValueError:
        raise UsageError(f"illegal -h value '{text}': write any of the letters uos") from None


async def qhold(call: Call, arguments: Arguments) -> int:
    members, kinds = tasks(arguments), _kinds(arguments)
    return await for_each(
        call, "qhold", arguments.operands, lambda job: HoldJob(job, members, kinds)
    )


async def qrls(call: Call, arguments: Arguments) -> int:
    members, kinds = tasks(arguments), _kinds(arguments)
    return await for_each(
        call, "qrls", arguments.operands, lambda job: ReleaseJob(job, members, kinds)
    )


async def qmove(call: Call, arguments: Arguments) -> int:
    if len(arguments.operands) < 2:
        raise UsageError("name a queue and then the jobs, as in qmove long 41")
    queue, *jobs = arguments.operands
    return await for_each(call, "qmove", jobs, lambda job: MoveJob(job, queue=queue.rstrip("@")))


async def qorder(call: Call, arguments: Arguments) -> int:
    if len(arguments.operands) != 2:
        raise UsageError("name two jobs, as in qorder 41 42")
    jobs, status = await named_jobs(call, "qorder", arguments.operands)
    first = arguments.operands[:1]
    return status or await for_each(
        call, "qorder", first, lambda job: OrderJob(job, other=jobs[-1])
    )


async def qrun(call: Call, arguments: Arguments) -> int:
    hosts = "+".join(expand_nodes((arguments.value("-H") or "").split("+")))
    status = await for_each(call, "qrun", arguments.operands, lambda job: RunJob(job, hosts=hosts))
    return min(status, _QRUN_REFUSED)


COMMANDS = (
    Command(
        name="qhold",
        summary="hold jobs",
        operands="JOB...",
        description="""\
Keeps jobs from starting until qrls. A running job goes on, and is held if it is requeued.""",
        options=(_KINDS, TASKS),
        examples=(
            ("qhold 41", "Hold a job."),
            ("qhold -t 50-100 42[]", "Hold some tasks of an array."),
        ),
        run=qhold,
    ),
    Command(
        name="qrls",
        summary="release held jobs",
        operands="JOB...",
        description="Takes off the holds that qhold or qsub -h put on.",
        options=(_KINDS, TASKS),
        examples=(
            ("qrls 41", "Release a job."),
            ("qrls $(qselect -u $USER -s H)", "Release all of your held jobs."),
        ),
        run=qrls,
    ),
    Command(
        name="qmove",
        summary="move jobs to another queue",
        operands="QUEUE JOB...",
        description="Moves waiting jobs to QUEUE, whose limits they must meet. Their ids stay.",
        options=(),
        examples=(("qmove long 41 42", "Move two jobs to the queue long."),),
        run=qmove,
    ),
    Command(
        name="qorder",
        summary="swap two jobs' places in line",
        operands="JOB JOB",
        description="Swaps the places of two waiting jobs. Priority and fair share still apply.",
        options=(),
        examples=(("qorder 41 45", "Let job 45 go where 41 was."),),
        run=qorder,
    ),
    Command(
        name="qrun",
        summary="start jobs now",
        operands="JOB...",
        description="Starts waiting jobs on free slots, ahead of the scheduler. For operators.",
        options=(
            Option("-a", "do not wait for the job to start; qrun never does"),
            Option("-H", "on these nodes: NODE, NODE+NODE... or node[1-4]", "NODES"),
        ),
        examples=(
            ("qrun 41", "Start a job wherever it fits."),
            ("qrun -H node3 41", "Start it on node3."),
        ),
        run=qrun,
        usage_status=1,
        section=8,
    ),
)
