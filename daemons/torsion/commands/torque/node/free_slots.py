"""The program behind `pbsdsh -c` and `pbsdsh -f`, which run their work on the job's free slots."""

import codecs
import os
import sys
from collections.abc import Iterator
from functools import partial

import msgspec
from msgspec.structs import replace

from torsion.commands.steps.driver import Interrupted, StepDriver
from torsion.commands.torque.node import copies
from torsion.commands.torque.node.copies import Copies, FreeSlots
from torsion.model.errors import Failure
from torsion.model.text import one_line
from torsion.protocol.attach import Attach
from torsion.protocol.step_agent import ProcessEnded, StartProcesses, StepProcess
from torsion.protocol.steps import OpenStep, StepMembership, StepOpened, StepRequest, StepShare

_SHOWN_CHARACTERS = 200


def commands_in(data: bytes) -> Iterator[tuple[int, bytes]]:
    """Yields each command with the number of its first line. A backslash continues a line."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        data = data.decode("utf-16", errors="replace").encode()
    if b"\0" in data:
        raise Failure("the list of commands is not text; give a file with one command on each line")
    lines = enumerate(data.removeprefix(codecs.BOM_UTF8).splitlines(), 1)
    for number, line in lines:
        if not line.strip() or line.lstrip().startswith(b"#"):
            continue
        while (len(line) - len(line.rstrip(b"\\"))) % 2:
            line = line[:-1] + next(lines, (0, b""))[1]
        yield number, line.strip()


def _processes(share: StepShare, gpus_each: int) -> Iterator[StepProcess]:
    """A process's rank is its line of the node file."""
    slots = tuple(share.slots)
    for index in range(share.processes):
        own = slots[index * share.slots_each :][: share.slots_each]
        line = share.first_line + own[0] // share.slots_per_line
        gpus = share.gpus[index * gpus_each :][:gpus_each] if gpus_each else None
        yield StepProcess(line, line, own, gpus)


def _starts(opened: StepOpened, attach: Attach, gpus_each: int) -> dict[str, StartProcesses]:
    starts = {}
    for share in opened.shares:
        size = share.processes, len(share.slots), len(share.gpus)
        step = StepMembership(opened.number, *size, only_gpus=share.gpus or None)
        processes = tuple(_processes(share, gpus_each))
        starts[share.node] = StartProcesses(opened.number, replace(attach, step=step), processes)
    return starts


def _asking_for(processes: int, slots_each: int, gpus_each: int) -> OpenStep:
    parent = os.environ.get("TORSION_STEP", "")
    request = StepRequest(processes, slots_each, gpus_each=gpus_each)
    return OpenStep(request, int(parent) if parent.isdecimal() else None)


def _run_copies(driver: StepDriver, asked: FreeSlots, attach: Attach) -> int:
    runner = Copies(driver, asked.report)
    for batch in [1] * asked.count if asked.serial else [asked.count]:
        if not (opened := driver.open(_asking_for(batch, 0, asked.gpus))):
            return runner.run_on_named_slots(attach, asked.targets, asked.serial)
        runner.run(_starts(opened, attach, asked.gpus))
    return runner.status


def _run_list(driver: StepDriver, asked: FreeSlots, attach: Attach) -> int:
    try:
        with open(
            0 if asked.file == b"-" else asked.file, "rb", closefd=asked.file != b"-"
        ) as file:
            commands = list(commands_in(file.read()))
    except OSError as error:
        raise Failure(f"cannot read {os.fsdecode(asked.file)}: {error.strerror}") from None
    statuses: dict[int, int] = {}

    def on_ended(line: int, command: bytes, node: str, ended: ProcessEnded) -> None:
        statuses[line] = status = ended.result.status
        if ended.result.trouble:
            copies.print_note(f"{node}: {ended.result.trouble}")
        shown = one_line(command.decode(errors="replace"))[:_SHOWN_CHARACTERS]
        copies.print_note(
            f"line {line} (step {ended.step}) on {node} exit status {status}: {shown}"
        )

    try:
        for line, command in commands:
            if not (opened := driver.open(_asking_for(1, asked.count, asked.gpus))):
                raise Failure("-f needs steps, and this job was started by an earlier release")
            one = replace(attach, argv=(command,), by_shell=True)
            starts = {
                node: replace(start, by_line=True)
                for node, start in _starts(opened, one, asked.gpus).items()
            }
            driver.start(starts, partial(on_ended, line, command))
            if asked.serial:
                driver.wait()
    finally:
        driver.wait()
        failed = [line for line in sorted(statuses) if statuses[line]]
        if failed or len(statuses) < len(commands):
            counts = f"{len(failed)} failed and {len(commands) - len(statuses)} did not start"
            copies.print_note(f"of {len(commands)} commands, {counts}")
    return statuses[failed[0]] if failed else 0


def main(packed: str, *program: str) -> int:
    asked = msgspec.msgpack.decode(bytes.fromhex(packed), type=FreeSlots)
    attach = replace(copies.attach_of(program, asked.settings), directory=asked.directory)
    driver = copies.new_driver()
    try:
        return (_run_list if asked.file else _run_copies)(driver, asked, attach)
    except Interrupted:
        return 128 + driver.ending_signal
    except Failure as error:
        copies.print_note(str(error))
        return 1
    finally:
        driver.close()


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
