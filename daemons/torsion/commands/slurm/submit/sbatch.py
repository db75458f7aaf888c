"""sbatch: turns a script, its directives, SBATCH_ variables and the command line into a job."""

import os.path
import shlex
from collections.abc import Iterator
from functools import partial

from msgspec.structs import astuple, replace

from torsion.commands.framework.call import Call
from torsion.commands.framework.definition import Arguments, Command, Option
from torsion.commands.framework.parser import MAX_OPTIONS, UsageError, options_of, parse
from torsion.commands.programs import Program
from torsion.commands.slurm.conventions import SLURM, refused
from torsion.commands.slurm.submit import submission
from torsion.commands.slurm.submit.job_options import JOB_OPTIONS, given_in
from torsion.commands.torque.jobs.script_source import parse_without_blocking
from torsion.formats.slurm import hostlists
from torsion.formats.slurm.errors import BAD_OPTION_STATUS, SlurmError
from torsion.formats.slurm.submission import directives, options
from torsion.formats.slurm.submission.conditions import FAILED
from torsion.formats.slurm.submission.directives import SbatchScript
from torsion.formats.slurm.submission.options import Given, Options
from torsion.formats.slurm.times import TimeFormat
from torsion.model.job.ids import JobRef
from torsion.model.job.spec import MAX_SCRIPT_BYTES
from torsion.model.text import one_line
from torsion.protocol.client.replies import Forecast, Submitted
from torsion.protocol.client.requests import Submit, TrySubmit

_LONGEST_SUBMIT_ARGS = 4096
_MOST_WARNINGS = 20
_WRAPPER = b"#!/bin/sh\n# The command of sbatch --wrap follows.\n\n%b\n"


async def sbatch(call: Call, arguments: Arguments) -> int:
    path, *script_arguments = arguments.operands or ("",)
    if ":" in arguments.operands[:1]:
        raise SlurmError("heterogeneous jobs are not supported", "submit each part as a job")
    typed = [*_from_variables(call)], [*given_in(arguments)]
    options.read(*typed)  # A wrong option must not leave a terminal waiting for a script.
    script, in_script = await _script(call, arguments, path)
    chosen = options.read(in_script, *typed)
    if script.is_for_qsub and "ignore-pbs" not in chosen:
        cause = "submit it with qsub, or add --ignore-pbs to leave those lines unread"
        raise SlurmError(f"{path or 'the script'} has #PBS lines and no #SBATCH line", cause)
    if not chosen.get("job-name", "").strip():
        chosen["job-name"] = "wrap" if "wrap" in chosen else os.path.basename(path) or "sbatch"
    if path:
        chosen["command"] = os.path.join(call.directory, path.removeprefix("./"))
    words = one_line(shlex.join(arguments.words))[:_LONGEST_SUBMIT_ARGS]
    submit_args = words.encode(errors="backslashreplace").decode()
    warnings = tuple(
        each.encode(errors="backslashreplace").decode() for each in script.warnings[:_MOST_WARNINGS]
    )
    requests = [
        replace(
            each, script=script.content, arguments=shlex.join(script_arguments), warnings=warnings
        )
        for each in await submission.requests_of(call, chosen, direct=True, submit_args=submit_args)
    ]
    if "test-only" in chosen:
        return await _test_only(call, chosen, requests)
    submitted = await submission.submit(call, chosen, requests, Submitted)
    await _announce(call, chosen, submitted, warnings)
    return 0


async def _test_only(call: Call, chosen: Options, requests: list[Submit]) -> int:
    trials = [TrySubmit(*astuple(request)) for request in requests]
    try:
        forecast = await submission.submit(call, chosen, trials, Forecast)
    except SlurmError as error:
        phrase = error.phrase.rpartition("\n")[2].removeprefix(FAILED)
        raise SlurmError(f"allocation failure: {phrase}", error.cause, bare=True) from None
    start = TimeFormat(call.zone, call.environment)(forecast.start_at)
    nodes = hostlists.compress(forecast.nodes)
    where = f"using {forecast.slots} processors on nodes {nodes} in partition {forecast.queue}"
    await call.err(f"sbatch: Job {forecast.number} to start at {start} {where}\n")
    return 0


async def _announce(
    call: Call, chosen: Options, submitted: Submitted, warnings: tuple[str, ...]
) -> None:
    if "quiet" not in chosen and (call.is_terminal(2) or "verbose" in chosen):
        for warning in (*warnings, *submitted.warnings):
            await call.err(f"sbatch: warning: {one_line(warning)}\n")
    number, cluster = JobRef.parse(submitted.id).number, call.server_name * ("clusters" in chosen)
    if "parsable" in chosen:
        await call.out(f"{number}{cluster and ';'}{cluster}\n")
    elif "quiet" not in chosen:
        await call.out(f"Submitted batch job {number}{cluster and ' on cluster '}{cluster}\n")
    if "wait" in chosen:
        await call.exec_program(Program.WAITING_SBATCH, [str(number)])


def _from_variables(call: Call) -> Iterator[Given]:
    for given in options.from_variables(call.environment, "SBATCH"):
        if (option := options_of(SBATCH)[f"--{given.name}"]).refused:
            phrase = f"{given.where}: --{given.name} is not supported"
            raise SlurmError(phrase, option.help, BAD_OPTION_STATUS)
        yield given


async def _script(call: Call, arguments: Arguments, path: str) -> tuple[SbatchScript, list[Given]]:
    if (command := arguments.value("--wrap")) is not None:
        if path:
            raise SlurmError("Script arguments not permitted with --wrap option")
        return SbatchScript(_WRAPPER % command.encode(errors="surrogateescape"), [], [], False), []
    try:
        most = MAX_SCRIPT_BYTES + 1
        saved = await (call.read_file(path, most) if path else call.read_stdin(most))
    except OSError as error:
        raise SlurmError(f"Unable to open file {path}", error.strerror or "") from None
    if len(saved) > MAX_SCRIPT_BYTES:
        phrase = f"the script is over the limit of {MAX_SCRIPT_BYTES >> 20} MB"
        raise SlurmError(phrase, "keep its data in a file of its own")
    return await parse_without_blocking(call, partial(_read_script, path or "script"), saved)


def _read_script(name: str, saved: bytes) -> tuple[SbatchScript, list[Given]]:
    script, found = directives.read_script(saved, name, options_of(SBATCH)), list[Given]()
    for where, words in script.directives:
        try:
            arguments = parse(SBATCH, words)
        except UsageError as error:
            error.add_note(f"that is in {where}")
            raise
        if arguments.operands:
            raise directives.stray_word(where, arguments.operands[0])
        if "--wrap" in arguments:
            raise UsageError(f"--wrap cannot be in a script ({where})")
        found += given_in(arguments, where)
        if len(found) > MAX_OPTIONS:
            raise UsageError(f"directives may give at most {MAX_OPTIONS} options")
    return script, found


SBATCH = Command(
    name="sbatch",
    summary="submit a script, as on Slurm",
    operands="[SCRIPT [ARGUMENT...]]",
    description="""\
Submits SCRIPT, or standard input, and prints the job's id. The job shares its queues, ids and
limits with those of qsub. It starts in the current directory with your variables, and writes both
streams to slurm-JOB.out.

Lines such as '#SBATCH --time=30' before the script's first command give options too. Variables
such as SBATCH_PARTITION win over those, and the command line wins over both. A long option may be
abbreviated.

In the name of a file, %j is the job's id, %x its name, %u its user and %N its first node. In an
array, %A is the array's id and %a the index. A number pads with zeros, as in %4a.

The exit status is 0 once the job is stored, 255 for a wrong option, and 1 for any other error.""",
    options=(
        *JOB_OPTIONS,
        Option("--array -a", "an array, such as 0-99%4 for at most 4 at once", "INDICES"),
        Option("--error -e", "the file for stderr, if it is not that for stdout", "PATTERN"),
        Option("--export", "ALL, NONE, or [ALL,]NAME[=VALUE],...", "VARIABLES"),
        Option("--export-file", "take the variables from a file, with a NUL after each", "FILE"),
        Option("--get-user-env", "read your login profile first", "MODE", value_optional=True),
        Option("--help -h --usage", "show this help"),
        Option("--ignore-pbs", "submit a script that has only #PBS lines, and ignore them"),
        Option("--input -i", "the file for stdin", "PATTERN"),
        Option("--no-requeue", "never run the job a second time"),
        Option("--open-mode", "what to do with an output file that exists", "append|truncate"),
        Option("--output -o", "the file for stdout", "PATTERN"),
        Option("--parsable", "print only the job's id"),
        Option(
            "--propagate",
            "which of your resource limits the job gets (ALL), such as STACK,NOFILE",
            "LIMITS",
            value_optional=True,
        ),
        Option("--requeue", "let the job run again after a node's failure, as is the default"),
        Option("--test-only", "check the job and estimate its start, but do not submit it"),
        Option("--wait -W", "wait for the job's end, and exit as it does"),
        Option("--wrap", "run this shell command in place of a script", "COMMAND"),
        refused("--batch", "the script runs on the first node; use --constraint", "FEATURES"),
    ),
    examples=(
        ("sbatch -c 4 --mem=8G -t 2:00:00 run.sh", "Four cores for two hours."),
        ("sbatch --array=1-100%10 task.sh", "A hundred tasks, ten at a time."),
        ("sbatch -d afterok:41 --wrap 'make report'", "Run a command if job 41 succeeds."),
    ),
    run=sbatch,
    usage_status=BAD_OPTION_STATUS,
    options_first=True,
    conventions=SLURM,
)
COMMANDS = (SBATCH,)
