"""salloc: submits a job that only holds its nodes, and runs a command on the caller's own host."""

import shlex
from typing import NoReturn

import msgspec
from msgspec.structs import replace

from torsion.commands.framework.call import Call
from torsion.commands.framework.definition import Arguments, Command, Option
from torsion.commands.framework.parser import options_of
from torsion.commands.programs import Program
from torsion.commands.slurm.conventions import SLURM, refused
from torsion.commands.slurm.submit import allocation, submission
from torsion.commands.slurm.submit.job_options import JOB_OPTIONS, given_in
from torsion.formats.slurm import values
from torsion.formats.slurm.errors import BAD_OPTION_STATUS, SlurmError
from torsion.formats.slurm.steps import step_options
from torsion.formats.slurm.submission import options
from torsion.formats.slurm.submission.options import Options
from torsion.model.text import one_line
from torsion.protocol.client.replies import Submitted

IMMEDIATE = Option(
    "--immediate -I", "give up unless it starts within this time", "SECONDS", value_optional=True
)
_LONGEST_SUBMIT_ARGS = 4096
_NOT_THE_JOBS = ("input", "output", "error", "open-mode", "export")


async def submit_allocation(call: Call, chosen: Options, arguments: Arguments, failed: str) -> str:
    """Returns the id of a job whose only process waits to be told its exit status.

    A refusal begins with the words in `failed`.
    """
    chosen = {name: value for name, value in chosen.items() if name not in _NOT_THE_JOBS}
    words = one_line(shlex.join(arguments.words))[:_LONGEST_SUBMIT_ARGS]
    is_held = "no-shell" not in chosen
    requests = await submission.requests_of(
        call,
        chosen,
        direct=True,
        interactive=is_held,
        rerunnable=False,
        init_dir="",
        output_path="" if is_held else "/dev/null",
        submit_args=words.encode(errors="backslashreplace").decode(),
    )
    command = allocation.HOLDER if is_held else ("/bin/sleep", "infinity")
    requests = [replace(each, command=command) for each in requests]
    try:
        return (await submission.submit(call, chosen, requests, Submitted)).id
    except SlurmError as error:
        phrase = error.phrase.replace("Batch job submission failed", failed)
        raise SlurmError(phrase, error.cause, error.status, error.bare) from None


async def salloc(call: Call, arguments: Arguments) -> NoReturn:
    known = options_of(SALLOC)
    variables = [
        given
        for given in options.from_variables(call.environment, "SALLOC")
        if f"--{given.name}" in known
    ]
    for given in variables:
        if (option := known[f"--{given.name}"]).refused:
            phrase = f"{given.where}: --{given.name} is not supported"
            raise SlurmError(phrase, option.help, BAD_OPTION_STATUS)
    typed = (step_options.checked(g) if g.name == "immediate" else g for g in given_in(arguments))
    chosen, command = options.read(variables, typed), arguments.operands
    if command[:1] == (":",):
        raise SlurmError("heterogeneous jobs are not supported", "allocate each part as a job")
    if "kill-command" in chosen:
        try:
            chosen["kill-command"] = str(
                values.parse_signal(chosen["kill-command"] or "TERM").value
            )
        except ValueError as error:
            raise SlurmError("Invalid --kill-command specification", str(error)) from None
    name = {"job-name": "no-shell" if "no-shell" in chosen else "interactive"}
    job_id = await submit_allocation(call, name | chosen, arguments, "Job submit/allocate failed")
    kept = {
        k: v for k, v in chosen.items() if k in ("immediate", "kill-command", "no-shell", "quiet")
    }
    words = [job_id, msgspec.json.encode(kept).decode(), chosen.get("chdir", ""), *command]
    await call.exec_program(Program.SALLOC, words)


SALLOC = Command(
    name="salloc",
    summary="hold nodes while a command runs, as on Slurm",
    operands="[COMMAND [ARGUMENT...]]",
    description="""\
Submits a job, waits for it to start, and runs COMMAND or your shell on this host with the job's
SLURM_ variables. Each srun in it starts a step on the job's nodes. The job ends when the command
does, and salloc exits with the command's status.""",
    options=(
        *JOB_OPTIONS,
        Option("--help -h --usage", "show this help"),
        IMMEDIATE,
        Option(
            "--kill-command -K",
            "signal the command if the job ends first (TERM)",
            "SIGNAL",
            value_optional=True,
        ),
        Option("--no-bell", "do not ring the terminal's bell, which is never done"),
        Option("--no-shell", "run nothing, and leave the job for srun --jobid until scancel"),
        refused("--bell", "the terminal's bell is never rung"),
        refused("--x11", "use qsub -I -X"),
    ),
    examples=(
        ("salloc -N 2 -t 30", "A shell in which srun uses two nodes, for half an hour."),
        ("salloc -n 16 make check", "Hold 16 CPUs for the sruns of a Makefile."),
    ),
    run=salloc,
    usage_status=BAD_OPTION_STATUS,
    options_first=True,
    conventions=SLURM,
)
COMMANDS = (SALLOC,)
