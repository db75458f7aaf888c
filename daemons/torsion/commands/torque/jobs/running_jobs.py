"""qsig, qmsg and qrerun: the commands for jobs that have started."""

from torsion.commands.framework.call import Call
from torsion.commands.framework.definition import Arguments, Command, Option
from torsion.commands.framework.parser import UsageError
from torsion.commands.torque.jobs.per_job import TASKS, for_each, tasks
from torsion.protocol.client.requests import MessageJob, RerunJob, SignalJob


async def qsig(call: Call, arguments: Arguments) -> int:
    members, name = tasks(arguments), arguments.value("-s")
    signal = "TERM" if name is None else name
    return await for_each(
        call, "qsig", arguments.operands, lambda job: SignalJob(job, members, signal)
    )


async def qmsg(call: Call, arguments: Arguments) -> int:
    if len(arguments.operands) < 2:
        raise UsageError("give the text and then the jobs, as in qmsg 'disk was full' 41")
    text, *jobs = arguments.operands
    streams = "o" * ("-O" in arguments) + "e" * ("-E" in arguments) or "e"
    return await for_each(call, "qmsg", jobs, lambda job: MessageJob(job, None, text, streams))


async def qrerun(call: Call, arguments: Arguments) -> int:
    if (how := arguments.value("-W")) not in (None, "force"):
        raise UsageError(f"illegal -W value '{how}': it takes only force")
    members, failed_only = tasks(arguments), "--failed" in arguments
    force = "-f" in arguments or "-W" in arguments
    return await for_each(
        call, "qrerun", arguments.operands, lambda job: RerunJob(job, members, force, failed_only)
    )


COMMANDS = (
    Command(
        name="qsig",
        summary="signal running jobs",
        operands="JOB...",
        description="Sends a signal to running jobs, or to every running task of an array.",
        options=(
            Option("-a", "do not wait for the signal to arrive; qsig never does"),
            Option(
                "-s",
                "a name or number (TERM); operators may also suspend and resume",
                "SIGNAL",
                ("TERM", "INT", "HUP", "KILL", "USR1", "USR2", "suspend", "resume"),
            ),
            TASKS,
        ),
        examples=(
            ("qsig -s USR1 41", "Send SIGUSR1, say to make a program save its state."),
            ("qsig -s suspend 41", "Stop a job's processes until qsig -s resume."),
        ),
        run=qsig,
    ),
    Command(
        name="qmsg",
        summary="add a line to running jobs' output",
        operands="TEXT JOB...",
        description="Appends TEXT to the error file of running jobs, to their output, or to both.",
        options=(Option("-E", "to stderr (the default)"), Option("-O", "to stdout")),
        examples=(("qmsg 'the file server was down from 14:00' 41", "Leave a note for later."),),
        run=qmsg,
    ),
    Command(
        name="qrerun",
        summary="run jobs again",
        operands="JOB...",
        description="""\
Stops running jobs and puts them back in the queue, under the same id. This takes an operator, and a
job that was not submitted with -r n.

With --failed, an array's owner queues its failed tasks again, during the array or after it. Tasks
that succeeded are left alone.""",
        options=(
            Option("--failed", "only the tasks of an array that failed"),
            Option("-f", "even if the job's node is down"),
            TASKS,
            Option("-W", "the same as -f", "force", ("force",)),
        ),
        examples=(
            ("qrerun --failed 42[]", "Run the failed tasks of an array again."),
            ("qrerun 41", "Stop a job and queue it again."),
        ),
        run=qrerun,
    ),
)
