"""pbsdsh and pbs_tmrsh: running programs on a job's nodes, inside the job."""

import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from typing import NoReturn

from torsion.commands.framework.call import Call
from torsion.commands.framework.definition import Arguments, Command, Option
from torsion.commands.framework.parser import UsageError
from torsion.commands.programs import Program
from torsion.commands.torque.node import launcher, remote_exec
from torsion.model.errors import Failure, listed
from torsion.model.units import parse_count
from torsion.protocol.attach import Attach

_LARGEST_NODE_FILE = 64 << 20


def _job_variable(call: Call, name: bytes) -> str:
    if not (b"TORSION_RUN" in call.environment and name in call.environment):
        raise Failure("this works only inside a job; submit it with qsub, or start with qsub -I")
    return os.fsdecode(call.environment[name])


def _number(arguments: Arguments, flag: str, least: int, most: int) -> int:
    text = arguments.value(flag) or ""
    try:
        if (number := parse_count(text, least)) <= most:
            return number
    except ValueError:
        pass
    raise UsageError(f"illegal {flag} value '{text}': for this job, give {least} to {most}")


def choose_slots(hosts: list[str], arguments: Arguments) -> list[int]:
    """Returns the slots that the options select. `hosts` has each slot's host."""
    if sum(flag in arguments for flag in ("-c", "-n", "-h")) > 1:
        raise UsageError("give only one of -c, -n and -h")
    slots = list(range(len(hosts)))
    if "-c" in arguments:
        slots = slots[: _number(arguments, "-c", 1, len(hosts))]
    elif "-n" in arguments:
        slots = [_number(arguments, "-n", 0, len(hosts) - 1)]
    elif (host := arguments.value("-h")) is not None:
        names = (host.lower(), host.lower().partition(".")[0])
        slots = [slot for slot in slots if hosts[slot].lower() in names][:1]
        if not slots:
            raise Failure(f"the job has no slot on {host}; it has {listed(dict.fromkeys(hosts))}")
    if "-u" in arguments:
        slots = sorted({hosts[slot]: slot for slot in reversed(slots)}.values())
    return slots


async def pbsdsh(call: Call, arguments: Arguments) -> NoReturn:
    if not arguments.operands:
        raise UsageError("name a program to run, as in pbsdsh -u hostname")
    path = _job_variable(call, b"PBS_NODEFILE")
    try:
        hosts = os.fsdecode(await call.read_file(path, _LARGEST_NODE_FILE)).split()
    except OSError as error:
        raise Failure(f"cannot read PBS_NODEFILE {path}: {error.strerror}") from None
    by_host = groupby(choose_slots(hosts, arguments), hosts.__getitem__)
    targets = [f"{host}:{','.join(map(str, slots))}" for host, slots in by_host]
    settings = ",".join(arguments.values("-e")).split(",")
    modes = ["serial" if "-s" in arguments else "", "all" if "-v" in arguments else "failures"]
    modes += [",".join(setting for setting in settings if "=" in setting)]
    await call.exec_program(Program.PBSDSH, [*modes, *targets, "--", *arguments.operands])


async def pbs_tmrsh(call: Call, arguments: Arguments) -> NoReturn:
    if len(arguments.operands) < 2:
        raise UsageError("give a host of the job and a command, as in pbs_tmrsh node2 uptime")
    words = [_job_variable(call, b"TORSION_NODE_HOME"), *(["-n"] if "-n" in arguments else [])]
    if user := arguments.value("-l"):
        words += ["-l", user]
    await call.exec_program(Program.LAUNCHER, [*words, *arguments.operands])


def run_on_slots(serial: str, report: str, settings: str, *words: str) -> int:
    """The program that pbsdsh hands over to. It makes one connection to each node."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    targets, program = words[: words.index("--")], words[words.index("--") + 1 :]
    given = (os.fsencode(setting).partition(b"=") for setting in settings.split(",") if setting)
    variables = launcher.forwarded_variables() | {name: value for name, _, value in given}
    attach, remotes = Attach(tuple(map(os.fsencode, program)), variables=variables), []
    for host, _, numbers in (target.rpartition(":") for target in targets):
        slots = tuple(map(int, numbers.split(",")))
        for batch in [(slot,) for slot in slots] if serial else [slots]:
            remotes.append(
                remote_exec.RemoteExec(remote_exec.locate_part(host), attach, batch, report)
            )
    with ThreadPoolExecutor(1 if serial else len(remotes)) as threads:
        return next(filter(None, list(threads.map(remote_exec.execute, remotes))), 0)


COMMANDS = (
    Command(
        name="pbsdsh",
        summary="run a program on a job's slots",
        operands="PROGRAM [ARGUMENT...]",
        description="""\
Inside a job, runs PROGRAM once for each line of PBS_NODEFILE, on that line's node, with no shell.
Each copy has the caller's variables and its own PBS_VNODENUM, counts in the job's usage and ends
with the job. The exit status is that of the first copy that failed.""",
        options=(
            Option("-c", "only on the first COPIES slots", "COPIES"),
            Option("-E", "pass on all variables, which is always done"),
            Option("-e", "also set these variables", "NAME=VALUE,..."),
            Option("-h", "only once, on this host", "HOST"),
            Option("-n", "only on this slot, counted from 0", "SLOT"),
            Option("-o", "show the copies' output, which is always done"),
            Option("-s", "one after another"),
            Option("-u", "once on each node"),
            Option("-v", "say how each copy ended"),
        ),
        examples=(
            ("pbsdsh -u mkdir /scratch/work", "Make a directory on each node of the job."),
            ("pbsdsh sh -c 'simulate $PBS_VNODENUM'", "Give each slot its own number."),
        ),
        run=pbsdsh,
        options_first=True,
    ),
    Command(
        name="pbs_tmrsh",
        summary="run a command on one of a job's nodes",
        operands="HOST COMMAND...",
        description="""\
Inside a job, a stand-in for rsh and ssh. COMMAND runs in your shell on HOST as part of the job: it
is held to the job's limits, counts in its usage and ends with it. The exit status is the command's,
or 255 if it could not be started.""",
        options=(
            Option("-l", "the job's owner; any other user is refused", "USER"),
            Option("-n", "give the command no input"),
            Option("-x", "do not forward X11, which is never done"),
        ),
        examples=(("pbs_tmrsh node2 'df -h $TMPDIR'", "Look at the job's scratch space there."),),
        run=pbs_tmrsh,
        options_first=True,
    ),
)

if __name__ == "__main__":
    sys.exit(run_on_slots(*sys.argv[1:]))
