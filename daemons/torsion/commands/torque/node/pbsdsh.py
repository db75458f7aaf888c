"""pbsdsh and pbs_tmrsh: running programs on a job's nodes, inside the job."""

import os
import sys
from itertools import groupby
from typing import NoReturn

import msgspec

from torsion.commands.framework.call import Call
from torsion.commands.framework.definition import Arguments, Command, Option
from torsion.commands.framework.parser import UsageError
from torsion.commands.programs import Program
from torsion.commands.steps.driver import Interrupted
from torsion.commands.torque.node import copies, remote_exec
from torsion.model.errors import Failure, listed
from torsion.model.units import parse_count

_LARGEST_NODE_FILE = 64 << 20
_MOST_EACH = 1_000_000


def _job_variable(call: Call, name: bytes) -> str:
    if b"TORSION_RUN" not in call.environment:
        raise Failure("this works only inside a job; submit it with qsub, or start with qsub -I")
    if name not in call.environment:
        raise Failure(f"this job has no {name.decode()}; in a job from sbatch, use srun")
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
    file = arguments.value("-f")
    if file is None and not arguments.operands:
        raise UsageError("name a program to run, as in pbsdsh -u hostname")
    if file is not None and (arguments.operands or not file):
        raise UsageError("-f takes a file of commands and no program, as in pbsdsh -f list.txt")
    names_slots = any(flag in arguments for flag in ("-n", "-h", "-u"))
    takes_free_slots = (file is not None or "-c" in arguments) and not names_slots
    if not takes_free_slots and (file or "-g" in arguments):
        raise UsageError("-f and -g take free slots: give -g with -c or -f, and no -n, -h or -u")
    path = _job_variable(call, b"PBS_NODEFILE")
    try:
        hosts = os.fsdecode(await call.read_file(path, _LARGEST_NODE_FILE)).split()
    except OSError as error:
        raise Failure(f"cannot read PBS_NODEFILE {path}: {error.strerror}") from None
    slots = [] if file else choose_slots(hosts, arguments)
    by_host = groupby(slots, hosts.__getitem__)
    targets = [f"{host}:{','.join(map(str, each))}" for host, each in by_host]
    serial, report = "-s" in arguments, "all" if "-v" in arguments else "failures"
    given = ",".join(arguments.values("-e")).split(",")
    settings = ",".join(setting for setting in given if "=" in setting)
    if not takes_free_slots:
        words = ["serial" if serial else "", report, settings, *targets, "--", *arguments.operands]
        await call.exec_program(Program.PBSDSH, words)
    slots_each = _number(arguments, "-c", 1, _MOST_EACH) if "-c" in arguments else 0
    asked = copies.FreeSlots(
        count=slots_each if file else len(slots),
        gpus=_number(arguments, "-g", 1, _MOST_EACH) if "-g" in arguments else 0,
        file=os.fsencode(file or ""),
        directory=os.fsencode(call.directory),
        serial=serial,
        report=report,
        settings=os.fsencode(settings),
        targets=tuple(targets),
    )
    packed = msgspec.msgpack.encode(asked).hex()
    await call.exec_program(Program.FREE_SLOTS, [packed, *arguments.operands])


async def pbs_tmrsh(call: Call, arguments: Arguments) -> NoReturn:
    if len(arguments.operands) < 2:
        raise UsageError("give a host of the job and a command, as in pbs_tmrsh node2 uptime")
    words = [_job_variable(call, b"TORSION_NODE_HOME"), *(["-n"] if "-n" in arguments else [])]
    if user := arguments.value("-l"):
        words += ["-l", user]
    await call.exec_program(Program.LAUNCHER, [*words, *arguments.operands])


def run_on_slots(serial: str, report: str, settings: str, *words: str) -> int:
    """The program that pbsdsh hands over to, when its options name the slots."""
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    targets, program = words[: words.index("--")], words[words.index("--") + 1 :]
    driver, attach = copies.new_driver(), copies.attach_of(program, os.fsencode(settings))
    try:
        return copies.Copies(driver, report).run_on_named_slots(attach, targets, bool(serial))
    except Interrupted:
        return 128 + driver.ending_signal
    except Failure as error:
        return remote_exec.print_error(str(error))
    finally:
        driver.close()


COMMANDS = (
    Command(
        name="pbsdsh",
        summary="run a program on a job's slots",
        operands="[PROGRAM [ARGUMENT...]]",
        description="""\
Inside a job, runs PROGRAM once for each line of PBS_NODEFILE, on that line's node, with no shell.
Each copy has the caller's variables and its own PBS_VNODENUM, counts in the job's usage and ends
with the job. The exit status is that of the first copy that failed.

With -c or -f, the work goes to slots that no other step holds, and waits until enough are free. It
runs in the current directory, on the cores of its own slots. -f runs each line of a file in your
shell, on the next free slot, and prints each one's exit status on stderr.""",
        options=(
            Option(
                "-c", "only on this many free slots; with -f, the slots of each command", "COUNT"
            ),
            Option("-E", "pass on all variables, which is always done"),
            Option("-e", "also set these variables", "NAME=VALUE,..."),
            Option("-f", "run each line of this file, or of stdin for -, as a command", "FILE"),
            Option("-g", "give each copy or command this many free GPUs; needs -c or -f", "GPUS"),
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
            ("pbsdsh -f commands.txt", "Work through a list of commands on all of the slots."),
            ("pbsdsh -c 1 -g 1 ./train &", "Start a program on the next free slot and GPU."),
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
