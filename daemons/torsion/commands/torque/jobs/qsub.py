"""qsub: turns a script, its directives and the command line into a Submit request.

This code runs inside trqauthd. The installed qsub is only a relay (commands/relay.py). A new flag
is defined in QSUB below, or in options.py if qalter has it too, and its value is parsed by
`SubmitOptions`.
"""

import re
import shlex
from datetime import datetime

import msgspec

from torsion.commands.framework.call import Call
from torsion.commands.framework.definition import Arguments, Command, Option
from torsion.commands.framework.parser import UsageError, options_of
from torsion.commands.programs import Program
from torsion.commands.torque.jobs import caller_context
from torsion.commands.torque.jobs.options import with_job_options
from torsion.commands.torque.jobs.script_source import (
    Source,
    load_script,
    site_options,
    site_settings,
)
from torsion.formats.torque.submission import values
from torsion.formats.torque.submission.choices import (
    BadOption,
    GivenOption,
    SubmitOptions,
    parsing_option,
)
from torsion.formats.typography import unquoted
from torsion.model.cluster.account_names import possible_names, same_name
from torsion.model.cluster.hostnames import HostNames
from torsion.model.cluster.pro_attributes import QSUB_DEFAULTS
from torsion.model.errors import Code, Failure, Refused
from torsion.model.job.spec import Array, Identity, JobSpec
from torsion.model.resources.parsing import parse_request
from torsion.model.resources.resource_names import WIDTHS
from torsion.model.text import one_line
from torsion.model.units import parse_count
from torsion.protocol.client.replies import Submitted
from torsion.protocol.client.requests import Submit

_CONFLICT_STATUS = 4
_MOST_WARNINGS = 20
_LONGEST_SUBMIT_ARGS = 4096


async def qsub(call: Call, arguments: Arguments) -> int:
    site = site_settings(call)
    if site.get("CLIENTRETRY", "").isdecimal() and b"PBS_CLIENTRETRY" not in call.environment:
        call.retry_for(float(site["CLIENTRETRY"]))
    path, command = _script_or_command(arguments)
    source = await load_script(call, arguments, path, site.get("SUBMITFILTER", ""), _KNOWN)
    typed = [GivenOption(flag, value) for flag, value in arguments.options]

    async def submit_with(defaults: str) -> tuple[SubmitOptions, Submit, Submitted]:
        options = [*(site_options(defaults, _KNOWN) if defaults else ()), *source.options, *typed]
        choices = SubmitOptions(options, lambda: datetime.now(call.zone))
        choices.fields.setdefault("name", _default_name(path, arguments.after_dashes))
        request = await _request(call, arguments, choices, source, command)
        request = msgspec.structs.replace(request, site_options=defaults)
        try:
            return choices, request, await _submit(call, choices, request)
        except Refused as error:
            if error.field != QSUB_DEFAULTS:
                raise choices.with_script_lines(error) from None
            return await submit_with(error.detail)

    try:
        choices, request, submitted = await submit_with("")
    except BadOption as error:
        if error.given.flag in ("-w", "-v"):
            raise Failure(str(error), caller_context.BAD_CONTEXT_STATUS) from None
        raise UsageError(str(error)) from None
    except Refused as error:
        raise Failure(f"submit error ({error})", error.code.exit_status) from None
    # Programs take anything on stderr for a failure; the job's trace has the warnings too.
    if call.is_terminal(2):
        for warning in (*request.warnings, *submitted.warnings):
            await call.err(f"qsub: warning: {one_line(warning)}\n")
    if request.spec.interactive:
        await call.exec_program(Program.INTERACTIVE_JOB, [submitted.id])
    if "-z" not in choices.last:
        await call.out(f"{submitted.id}\n")
    if choices.block:
        await call.exec_program(Program.BLOCKING_QSUB, [submitted.id])
    return 0


def _script_or_command(arguments: Arguments) -> tuple[str | None, tuple[str, ...]]:
    """Returns the script's path, and the command that takes a script's place."""
    operands, command = arguments.operands, arguments.after_dashes
    if command is not None:
        if operands or not command:
            raise UsageError("give either a script, or -- and then a program with its arguments")
        return None, command
    if "-x" in arguments:
        if not operands:
            raise UsageError("-x needs a command, as in qsub -I -x 'make test'")
        return None, ("/bin/sh", "-c", operands[0]) if len(operands) == 1 else operands
    if len(operands) > 1:
        extra = operands[1][:60]
        advice = (
            "join resources with commas" if "=" in operands[0] + extra else 'use -F "ARGUMENTS"'
        )
        raise UsageError(f"one script at a time, not '{operands[0][:60]}' and '{extra}'; {advice}")
    attributes = re.sub("['\"]", "", "".join(arguments.values("-W")).lower())
    interactive = "-I" in arguments or "interactive=t" in attributes
    return next(map(unquoted, operands), None if interactive else "-"), ()


def _default_name(path: str | None, command: tuple[str, ...] | None) -> str:
    return values.name_from(command[0] if command else path if path and path != "-" else "")


async def _request(
    call: Call,
    arguments: Arguments,
    choices: SubmitOptions,
    source: Source,
    command: tuple[str, ...],
) -> Submit:
    last = choices.last
    init_dir = await caller_context.directory(call, last["-d"]) if "-d" in last else ""
    base = init_dir or call.directory
    workdir = await caller_context.directory(call, last["-w"]) if "-w" in last else base
    typed = shlex.join(arguments.words).replace("'\"'\"'", "'\\''")[:_LONGEST_SUBMIT_ARGS]
    fields = choices.fields | await caller_context.stream_paths(call, choices, base, workdir)
    fields |= {"resources": _resources(choices), "workdir": workdir, "init_dir": init_dir}
    fields |= {"submit_args": one_line(typed).encode(errors="backslashreplace").decode()}
    spec, array = msgspec.structs.replace(JobSpec(), **fields), _array(choices)
    _check_interactive(call, choices, spec, bool(command), bool(array))
    await _check_project(call, choices)
    if command and "-F" in last:
        raise UsageError("-F is for a script; put a program's arguments after it")
    if command and command[0].startswith(("./", "../")) and not init_dir:
        command = (f"{base}/{command[0].removeprefix('./')}", *command[1:])  # it starts in HOME
    environment = caller_context.job_environment(call, choices, workdir, init_dir)
    warnings = [*source.warnings, *choices.warnings][:_MOST_WARNINGS]
    return Submit(
        spec=msgspec.structs.replace(spec, rerunnable=False) if spec.interactive else spec,
        script=b"" if spec.interactive or command else source.script,
        environment=environment,
        queue=last["-q"].value.rstrip("@") if "-q" in last else "",
        arguments=last["-F"].value if "-F" in last else "",
        command=command,
        array=array,
        hold="-h" in last,
        depend=choices.depend or "",
        run_as=await _run_as(call, last["-u"]) if "-u" in last else None,
        warnings=tuple(each.encode(errors="backslashreplace").decode() for each in warnings),
    )


def _resources(choices: SubmitOptions) -> dict[str, str]:
    resources = choices.normal_resources()
    widths = {name: resources[name] for name in WIDTHS if name in resources}
    try:
        for name, value in widths.items():
            parse_request({name: value}, strict=True)
    except Refused as error:
        raise Refused(error.code, choices.resources[name].located(error.detail)) from None
    try:
        parse_request(widths, strict=True)
    except Refused as error:
        raise Failure(choices.with_script_lines(error).detail, _CONFLICT_STATUS) from None
    return resources


def _array(choices: SubmitOptions) -> Array | None:
    asked = [choices.last[flag] for flag in ("-t", "-J") if flag in choices.last]
    typed = [given for given in asked if not given.where] or asked
    if len(typed) > 1:
        raise UsageError(typed[1].located("-t and -J both ask for an array; keep one of them"))
    if not typed:
        return None
    given = typed[0]
    try:
        return values.parse_array(given.value, pro=given.flag == "-J")
    except ValueError as error:
        detail = f"{given.flag} {given.value[:60]}: {error}"
        raise Refused(Code.BAD_ARRAY, given.located(detail)) from None


def _check_interactive(
    call: Call, choices: SubmitOptions, spec: JobSpec, has_command: bool, is_array: bool
) -> None:
    if not spec.interactive:
        for flag in ("-x", "-X"):
            if flag in choices.last:
                raise UsageError(choices.last[flag].located(f"{flag} needs -I"))
    elif is_array:
        raise UsageError("an interactive job cannot be an array; leave out -I or the range")
    elif not has_command and not (call.is_terminal(0) and call.is_terminal(1)):
        raise Failure(
            "standard input and output must be a terminal for interactive job submission; "
            "to run one command, use qsub -I -x COMMAND"
        )
    elif spec.forward_x11 and not call.environment.get(b"DISPLAY"):
        raise Failure("-X needs DISPLAY, which is not set; log in with ssh -X")


async def _check_project(call: Call, choices: SubmitOptions) -> None:
    """In Torque, root's -P names the user to run as. Here that job would run as root."""
    given = choices.last.get("-P")
    if given and call.caller.uid == 0 and "-u" not in choices.last:
        user = given.value.partition(":")[0]
        if user and await call.account(user):
            advice = f"here -P is the project, and the job would run as root; write -u {user}"
            raise BadOption(given, f"{advice}, or add -u root")


async def _run_as(call: Call, given: GivenOption) -> Identity | None:
    with parsing_option(given) as text:
        entries = values.parse_items(text, values.ACCOUNT_AT_HOST, "USER[@HOST],...")
    accounts = [await _account(call, given, entry) for entry in entries]
    if any(account.user == call.caller.user for account in accounts):
        return None
    if len({account.user for account in accounts}) > 1:
        raise BadOption(given, "a job runs as one user on every host")
    return accounts[0]


async def _account(call: Call, given: GivenOption, entry: str) -> Identity:
    def is_host(typed: str) -> bool:
        return any(HostNames().means(typed, host) for host in (call.host, call.server_name))

    for name in possible_names(entry, is_host):
        if same_name(name, call.caller.user):
            return call.caller
        if account := await call.account(name):
            return account
    advice = "; if what follows the @ is a host, leave it out" if "@" in entry else ""
    raise Refused(Code.BAD_USER, given.located(f"there is no user {entry} on {call.host}{advice}"))


async def _submit(call: Call, choices: SubmitOptions, request: Submit) -> Submitted:
    if "-b" in choices.last:
        with parsing_option(choices.last["-b"]) as seconds:
            call.retry_for(parse_count(seconds))
    return await call.ask(request, Submitted)


QSUB = Command(
    name="qsub",
    summary="submit a job",
    operands="[SCRIPT | -- PROGRAM [ARGUMENT...]]",
    description="""\
Submits SCRIPT, or standard input, and prints the job's id. By then the job is stored and the script
has been copied. The job starts in your home directory; $PBS_O_WORKDIR is where you ran qsub.

Lines such as '#PBS -l walltime=01:00:00' before the script's first command give options too. A
later line wins over an earlier one and the command line wins over both, one resource at a time.

A script whose only directives are another scheduler's, such as #SBATCH, is refused unless -C ''
says that the command line asks for all that the job needs.

Warnings appear only on a terminal; tracejob shows them later. The exit status is 0 once the job is
stored. It is 1 for a script that is refused, 2 for a wrong option, 3 for a wrong directory or
variable, 4 for resources that contradict one another, and Torque's error number modulo 256 when the
server refuses.""",
    options=with_job_options(
        Option("-b", "keep trying this long while the server is away (30)", "SECONDS"),
        Option("-C", "what directives start with (#PBS); empty to read none", "PREFIX"),
        Option("-d", "start the job in this directory, and put its output there", "DIRECTORY"),
        Option("-F", "arguments for the script, which the job's shell splits", "ARGUMENTS"),
        Option("-f", "let the job go on if it loses a node other than its first"),
        Option("-h", "hold the job until qrls"),
        Option("-I", "an interactive job: a shell on the first node"),
        Option(
            "-J", "an array as in PBS Pro, FIRST-LAST[:STEP][%LIMIT]; sets PBS_ARRAY_INDEX", "RANGE"
        ),
        Option("-q", "the queue, as [QUEUE][@SERVER]", "QUEUE"),
        Option(
            "-t", "an array, such as 1-10,15%4 for at most 4 at once; sets PBS_ARRAYID", "RANGE"
        ),
        Option("-u", "submit for this user (root on a server host only)", "USER"),
        Option("-V", "give the job all of your variables; those of -v win"),
        Option(
            "-W",
            "depend=afterok:JOB[:JOB...] (or after, afternotok, afterany, aftercorr, before...), "
            "block=true to wait and exit as the job does, stagein= and stageout=LOCAL@HOST:REMOTE, "
            "group_list=GROUP, umask=022, x=HOSTLIST:NODE+NODE",
            "LIST",
            ("depend=afterok:", "depend=afterany:", "depend=afternotok:", "block=true", "umask="),
        ),
        Option("-w", "set PBS_O_WORKDIR, where output goes by default", "DIRECTORY"),
        Option("-X", "with -I, forward X11"),
        Option("-x", "with -I, run the operand as a command in place of a shell"),
        Option("-z", "do not print the id"),
        Option("-D", "jobs are not run under chroot; use a container", "DIRECTORY", refused=True),
        Option(
            "-i", "waiting tasks cost nothing here; %N limits running ones", "COUNT", refused=True
        ),
        Option(
            "-R", "to discard output, use -o /dev/null or -e /dev/null", "STREAMS", refused=True
        ),
    ),
    examples=(
        ("qsub -l nodes=1:ppn=4,mem=8gb,walltime=02:00:00 run.sh", "Four cores for two hours."),
        ("qsub -t 1-100%10 task.sh", "A hundred tasks, ten at a time."),
        (
            "qsub -W depend=afterok:$(qsub first.sh) second.sh",
            "Run second.sh if first.sh succeeds.",
        ),
        ("qsub -W block=true -d . -- make test", "Run one program here, and wait for its status."),
        ("qsub -I -l nodes=1:gpus=1", "A shell on a node, with a GPU."),
    ),
    run=qsub,
    dashes_apart=True,
)
_KNOWN = options_of(QSUB)
COMMANDS = (QSUB,)
