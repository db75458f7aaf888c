"""qsig, qmsg and qrerun: the commands for jobs that have started."""

from collections.abc import Callable, Sequence
from datetime import datetime
from itertools import chain

from torsion.commands.framework.call import Call, ServerRefused, cause
from torsion.commands.framework.definition import Arguments, Command, Option
from torsion.commands.framework.parser import UsageError
from torsion.commands.repair import Left, Repair, repair
from torsion.commands.torque.jobs.per_job import TASKS, for_each, named_jobs, report, tasks
from torsion.formats.torque.submission.choices import BadOption, GivenOption, SubmitOptions
from torsion.model.errors import Code
from torsion.model.job.ids import JobRef
from torsion.model.text import one_line
from torsion.protocol.client.replies import Done
from torsion.protocol.client.requests import AlterJob, MessageJob, RerunJob, SignalJob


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
    resources = await _resources(call, arguments)

    def request(job: JobRef) -> RerunJob:
        return RerunJob(job, members, force, failed_only, resources=resources)

    if failed_only:
        return await _repair_each(call, arguments.operands, request)
    return await for_each(call, "qrerun", arguments.operands, request)


async def _repair_each(
    call: Call, words: Sequence[str], request: Callable[[JobRef], RerunJob]
) -> int:
    jobs, status = await named_jobs(call, "qrerun", words)
    revived: set[int] = set()
    left: dict[int, Left] = {}
    for job in sorted(jobs, key=lambda each: each.number):  # parents come first
        try:
            outcome = await _repair(call, request(job), job.number in revived)
        except ServerRefused as refusal:
            failure = await report(call, "qrerun", job, refusal)
            status = status or failure
            continue
        revived.update(each.job for each in outcome.revived)
        left |= {each.job: each for each in outcome.left}
        lines = chain(outcome.rerun, *(each.lines for each in outcome.revived))
        await call.out("".join(f"{one_line(line)}\n" for line in lines))
    for each in left.values():
        if each.job not in revived:
            await call.err(
                one_line(f"qrerun: {each.id} is not revived: {cause(each.refusal)}") + "\n"
            )
            status = status or each.is_error * each.refusal.code.exit_status
    return status


async def _repair(call: Call, request: RerunJob, just_revived: bool) -> Repair:
    """A job that came back with an earlier one on the command line needs only its resources."""
    try:
        return await repair(call.ask, request)
    except ServerRefused as refusal:
        if not just_revived or refusal.code is not Code.BAD_STATE:
            raise
    if request.resources:
        change = AlterJob(JobRef(request.job.number), fields={"resources": request.resources})
        await call.ask(change, Done)
    return Repair()


async def _resources(call: Call, arguments: Arguments) -> dict[str, str]:
    given = (GivenOption("-l", value) for value in arguments.values("-l"))
    try:
        choices = SubmitOptions(given, lambda: datetime.now(call.zone))
        if choices.depend:
            raise UsageError("a rerun keeps its dependencies; change them afterwards, with qalter")
        resources = choices.normal_resources(may_unset=True)
    except BadOption as error:
        raise UsageError(str(error)) from None
    for warning in choices.warnings if call.is_terminal(2) else ():
        await call.err(f"qrerun: warning: {one_line(warning)}\n")
    return resources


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
Stops running jobs and puts them back in the queue, under the same id, unless they were submitted
with -r n. A script can requeue itself with 'qrerun $PBS_JOBID'. To repeat work that has finished
takes an operator.

With --failed, a job's owner repairs a pipeline. The job runs again if it failed, or those of its
tasks that did, even if it has left qstat. Every job that ended only because of that failure is
revived, with its dependencies, and work that succeeded is not repeated. qrerun prints what runs
again, and says on stderr why any job is not revived.""",
        options=(
            Option("--failed", "only what failed, and what was ended because of it"),
            Option("-f", "even if the job's node is down (for operators)"),
            Option(
                "-l",
                "new resources for the named jobs, as for qalter",
                "LIST",
                ("mem=", "walltime="),
            ),
            TASKS,
            Option("-W", "the same as -f", "force", ("force",)),
        ),
        examples=(
            ("qrerun --failed 42[]", "Rerun the failed tasks, and revive their dependants."),
            ("qrerun --failed -l mem=8gb 42", "The same, with more memory."),
            ("qrerun 41", "Stop a job and queue it again."),
        ),
        run=qrerun,
    ),
)
