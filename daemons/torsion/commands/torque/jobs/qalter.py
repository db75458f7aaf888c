"""qalter: changes the options of jobs that have been submitted."""

from datetime import datetime

from torsion.commands.framework.call import Call
from torsion.commands.framework.definition import Arguments, Command, Option
from torsion.commands.framework.parser import UsageError
from torsion.commands.torque.jobs import caller_context
from torsion.commands.torque.jobs.options import with_job_options
from torsion.commands.torque.jobs.per_job import for_each
from torsion.formats.torque.submission.choices import (
    BadOption,
    GivenOption,
    SubmitOptions,
    parsing_option,
)
from torsion.formats.torque.submission.values import parse_letters, split_limit
from torsion.model.text import one_line
from torsion.protocol.client.requests import AlterJob


async def qalter(call: Call, arguments: Arguments) -> int:
    if not arguments.options:
        raise UsageError("say what to change, as in qalter -l walltime=04:00:00 JOB; see --help")
    holds = members = limit = None
    try:
        typed = (GivenOption(flag, value) for flag, value in arguments.options)
        choices = SubmitOptions(typed, lambda: datetime.now(call.zone))
        if choices.block or "interactive" in choices.fields:
            raise BadOption(choices.last["-W"], "block and interactive are for qsub only")
        if "-h" in choices.last:
            with parsing_option(choices.last["-h"]) as text:
                holds = parse_letters(text, "uos", "n").replace("n", "")
        if "-t" in choices.last:
            with parsing_option(choices.last["-t"]) as text:
                members, limit = split_limit(text)
        paths = await caller_context.stream_paths(call, choices, call.directory, call.directory)
        fields = choices.fields | paths
        variables = caller_context.chosen_variables(call, choices)
    except BadOption as error:
        raise UsageError(str(error)) from None
    if choices.resources:
        fields["resources"] = choices.normal_resources(may_unset=True)
    if call.is_terminal(2):
        for warning in choices.warnings:
            await call.err(f"qalter: warning: {one_line(warning)}\n")
    return await for_each(
        call,
        "qalter",
        arguments.operands,
        lambda job: AlterJob(job, members, fields, variables, holds, choices.depend, limit),
    )


COMMANDS = (
    Command(
        name="qalter",
        summary="change jobs",
        operands="JOB...",
        description="""\
Changes what qsub's options set. Resources change one at a time, and '-l NAME=' drops one. The
script cannot be changed.

A running job keeps its nodes: only such things as its name, mail, priority and limits may change,
and raising a limit takes an operator.""",
        options=with_job_options(
            Option("-h", "set the holds to any of u, o and s, or n for none", "HOLDS", ("u", "n")),
            Option("-t", "%LIMIT sets how many tasks of an array may run at once", "%LIMIT"),
            Option(
                "-W", "depend=, stagein=, stageout=, group_list=, umask= or x=, as for qsub", "LIST"
            ),
            Option("-q", "use qmove QUEUE JOB", "QUEUE", refused=True),
            Option("-u", "a job always runs as its owner", "USER", refused=True),
            Option(
                "-x", "to choose a job's nodes, use -l nodes=NAME or qrun -H", "HOSTS", refused=True
            ),
        ),
        examples=(
            ("qalter -l walltime=04:00:00 41", "Change a job's time limit."),
            ("qalter -t %20 42[]", "Let twenty tasks of an array run at once."),
            ("qalter -W depend=afterok:40 41", "Make a job wait for another."),
        ),
        run=qalter,
    ),
)
