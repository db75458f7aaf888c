"""Runs pbsdsh's copies of a program as one step, and reports how each one ended."""

import os
import sys
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from msgspec.structs import replace

from torsion.commands.steps.driver import EARLIER_RELEASE, StepDriver
from torsion.commands.torque.node import launcher, remote_exec
from torsion.model.record import Record
from torsion.model.text import one_line
from torsion.protocol.attach import Attach
from torsion.protocol.step_agent import ProcessEnded, StartProcesses, StepProcess
from torsion.protocol.steps import OpenStep, StepMembership

_UNNUMBERED = -1  # A job that an earlier release started has no numbers for its steps.


class FreeSlots(Record, frozen=True):
    """What `pbsdsh -c` or `pbsdsh -f` was asked to do."""

    count: int  # the copies, or with a file, the slots of each command
    gpus: int
    file: bytes
    directory: bytes
    serial: bool
    report: str
    settings: bytes
    targets: tuple[str, ...]  # the first `count` slots, for a job that has no steps


def print_note(text: str) -> None:
    with suppress(OSError):
        sys.stderr.write(f"pbsdsh: {one_line(text)}\n")


def attach_of(program: Sequence[str], settings: bytes) -> Attach:
    given = (setting.partition(b"=") for setting in settings.split(b",") if setting)
    variables = launcher.forwarded_variables() | {name: value for name, _, value in given}
    return Attach(tuple(map(os.fsencode, program)), variables=variables)


def new_driver() -> StepDriver:
    first = os.environ.get("TORSION_FIRST_NODE") or os.environ["TORSION_NODE"]
    return StepDriver(remote_exec.locate_part(first), remote_exec.locate_part)


class Copies:
    def __init__(self, driver: StepDriver, report: str) -> None:
        self._driver = driver
        self._report = report  # as in RemoteExec
        self._statuses: list[int] = []

    @property
    def status(self) -> int:
        """The exit status of the first copy that failed."""
        return next(filter(None, self._statuses), 0)

    def run_on_named_slots(self, attach: Attach, targets: Sequence[str], serial: bool) -> int:
        """Each target is `host:slot,slot`. Other steps are neither waited for nor kept waiting."""
        pairs = (target.rpartition(":")[::2] for target in targets)
        placed = [(host, int(slot)) for host, slots in pairs for slot in slots.split(",")]
        for batch in [[each] for each in placed] if serial else [placed]:
            opened = self._driver.open(OpenStep())
            by_host: dict[str, list[StepProcess]] = {}
            for host, slot in batch:
                by_host.setdefault(host, []).append(StepProcess(slot, slot))
            starts = {}
            for host, processes in by_host.items():
                count = len(processes)
                step = StepMembership(opened.number, count, count) if opened else None
                number = opened.number if opened else _UNNUMBERED
                starts[host] = StartProcesses(number, replace(attach, step=step), tuple(processes))
            self.run(starts)
        return self.status

    def run(self, starts: Mapping[str, StartProcesses]) -> None:
        statuses: dict[int, int] = {}
        with ThreadPoolExecutor(len(starts)) as threads:

            def without_agent(node: str) -> None:
                slots = tuple(process.slot for process in starts[node].processes)
                where, attach = remote_exec.locate_part(node), starts[node].attach
                remote = remote_exec.RemoteExec(where, attach, slots, self._report)
                statuses[slots[0]] = remote_exec.execute(remote)

            def on_ended(node: str, ended: ProcessEnded) -> None:
                if ended.result.trouble != EARLIER_RELEASE:
                    statuses[ended.rank] = ended.result.status
                    remote_exec.report_end(node, ended.rank, ended.result, self._report)
                elif ended.rank == starts[node].processes[0].rank:
                    threads.submit(without_agent, node)

            self._driver.start(starts, on_ended)
            self._driver.wait()
        self._statuses += [statuses[slot] for slot in sorted(statuses)]
