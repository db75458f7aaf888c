"""All steps of one part. Every process that joins a job, but for its leader, starts here."""

import os
import signal
import time
from collections.abc import Callable
from functools import partial
from math import inf

from msgspec.structs import replace

from torsion.model.job.step import NUMBERS_PER_PART, Step, StepEnd
from torsion.mom.supervisor.containment.process_tracker import ProcessTracker
from torsion.mom.supervisor.containment.step_tracker import StepTracker
from torsion.mom.supervisor.control_socket import ControlConnection
from torsion.mom.supervisor.loop import EventLoop
from torsion.mom.supervisor.processes.children import ChildProcess, describe
from torsion.mom.supervisor.steps.allocation import Allocation
from torsion.mom.supervisor.steps.coordinator import StepCoordinator, step_numbers
from torsion.mom.supervisor.steps.gpus import denied_devices
from torsion.mom.supervisor.steps.records import StepRecords
from torsion.mom.supervisor.steps.share import RunningShare
from torsion.protocol.attach import Attach, AttachResult
from torsion.protocol.steps import OpenStep, SignalStep, StepMembership, StepRefused
from torsion.protocol.supervisor import LaunchSpec

_LONGEST_NAME = 40
# An opener that is part of the job gets the job's signals too, and asks for them to be passed on.
_REPEAT_SECONDS = 2.0


class PartSteps:
    def __init__(self, loop: EventLoop, spec: LaunchSpec, tracker: ProcessTracker) -> None:
        self.on_change: Callable[[], None] = lambda: None  # A step has started or ended.
        self._loop = loop
        self._spec = spec
        self._tracker = tracker
        self._numbers = step_numbers()
        self._records = StepRecords(spec.part_count)
        self._shares: dict[int, RunningShare] = {}
        self._coordinator: StepCoordinator | None = None
        self._next_check = inf
        self._job_signals: dict[int, float] = {}  # when each was last sent to the whole job
        self._ending = False

    def records(self) -> tuple[Step, ...]:
        return self._records.with_running(share.record for share in self._shares.values())

    def pids(self) -> set[int]:
        return {pid for share in self._shares.values() for pid in share.tracker.pids()}

    def open(self, client: ControlConnection, asked: OpenStep) -> None:
        spec = self._spec
        if not spec.first:
            return client.send(StepRefused("steps are opened on the job's first node"))
        if not self._coordinator:
            allocation = Allocation(spec.parts, spec.exclusive)
            node = spec.parts[0].node
            self._coordinator = StepCoordinator(allocation, node, self._numbers, self._signal_here)
        client.on_hangup = partial(self._coordinator.close, client)
        return self._coordinator.open(client, asked)

    def start(
        self,
        client: ControlConnection,
        attach: Attach,
        run: Callable[[StepTracker, int], None],
        result_of: Callable[[ChildProcess], AttachResult],
    ) -> None:
        """Forks a process that calls `run` with its step's tracker and number."""
        try:
            share = self._share_for(attach)
            child = ChildProcess(
                self._loop,
                lambda _: run(share.tracker, share.record.number),
                helper=False,
                on_end=lambda _: self._settle(share),
            )
        except OSError as error:
            return client.send(AttachResult(1, f"cannot start a process: {describe(error)}"))
        share.has_terminal |= attach.terminal
        share.add(child, lambda: client.send(replace(result_of(child), end=share.record.end)))
        client.on_hangup = partial(self._on_hangup, share, child, attach)
        return None

    def on_owners_signal(self, asked: SignalStep) -> None:
        if self._ending:  # The step has been told, and is to have all of the job's grace time.
            return
        if asked.here:
            self._signal_here(asked.step, asked.signal)
            return
        if time.monotonic() - self._job_signals.get(asked.signal, -inf) > _REPEAT_SECONDS:
            step = self._coordinator.open_steps.get(asked.step) if self._coordinator else None
            is_fatal = step is not None and asked.signal in step.asked.fatal_signals
            self.signal(asked.step, signal.SIGKILL if is_fatal else asked.signal)

    def signal(self, step: int, number: int) -> None:
        if self._coordinator and step in self._coordinator.open_steps:
            self._coordinator.signal(step, number)
        else:
            self._signal_here(step, number)

    def signal_all(self, number: int) -> None:
        self._job_signals[number] = time.monotonic()
        for step in {*self._shares, *(self._coordinator.open_steps if self._coordinator else ())}:
            self.signal(step, number)

    def stop_all(self, number: int) -> None:
        """The part is ending. Each node signals its own shares, and the part's SIGKILL follows."""
        self._ending = True
        if self._coordinator:
            self._coordinator.refuse_waiting("the job is ending")
        for share in self._shares.values():
            share.stop(StepEnd.CANCELLED, number)
        self._schedule()

    def finish_all(self) -> None:
        for share in list(self._shares.values()):
            self._settle(share, at_once=True)

    def _share_for(self, attach: Attach) -> RunningShare:
        spec = self._spec
        membership = attach.step or StepMembership(
            spec.part_index * NUMBERS_PER_PART + next(self._numbers)
        )
        number = membership.number
        if number not in self._shares:
            record = Step(
                number=number,
                name=_name_of(attach),
                started_at=time.time(),
                processes=membership.processes,
                slots=membership.slots,
                gpus=membership.gpus,
            )
            denied = denied_devices(spec.given_gpus, membership)
            tracker = StepTracker(self._loop, self._tracker, number, denied)
            share = self._shares[number] = RunningShare(
                record, membership, tracker, spec.kill_delay
            )
            self._schedule(share)
            self.on_change()
        return self._shares[number]

    def _on_hangup(self, share: RunningShare, child: ChildProcess, attach: Attach) -> None:
        if child.code is None and not self._ending:
            if attach.step:  # Its slots are about to go to another step.
                share.stop(StepEnd.CANCELLED, signal.SIGTERM, self._spec.kill_delay)
                self._schedule(share)
            else:
                child.signal(signal.SIGHUP)

    def _signal_here(self, step: int, number: int) -> None:
        if share := self._shares.get(step):
            share.signal(number)
            self._schedule(share)

    def _settle(self, share: RunningShare, at_once: bool = False) -> None:
        """The end is reported before the callers hear of it, since they may look it up at once."""
        tell_callers = share.settle()
        if self._shares.get(share.record.number) is share:
            if at_once or share.is_over():
                del self._shares[share.record.number]
                self._records.add(share.finish())
                self.on_change()
            else:
                self._schedule(share)
        tell_callers()

    def _schedule(self, *shares: RunningShare) -> None:
        pauses = (share.seconds_until_check() for share in shares or self._shares.values())
        due = time.monotonic() + (pause := min(pauses, default=inf))
        if due < self._next_check - pause / 2:
            self._next_check = due
            self._loop.after(pause, partial(self._check, due))

    def _check(self, due: float) -> None:
        if due == self._next_check:  # Otherwise an earlier check has replaced this one.
            self._next_check = inf
            for share in list(self._shares.values()):
                share.check()
                self._settle(share)


def _name_of(attach: Attach) -> str:
    words = attach.argv[0].split() if attach.argv else []
    name = attach.name or os.path.basename(words[0] if words else b"shell").decode(errors="replace")
    return "".join(each if each.isprintable() else "?" for each in name[:_LONGEST_NAME])
