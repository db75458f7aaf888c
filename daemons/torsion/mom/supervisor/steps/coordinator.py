"""Numbers a run's steps and decides when each may start. Only the first part does this."""

import signal
from collections.abc import Callable, Iterator
from itertools import chain, count
from typing import NamedTuple, Protocol

from torsion.model.job.step import NUMBERS_PER_PART
from torsion.mom.supervisor.steps.allocation import Allocation
from torsion.protocol.steps import (
    OpenStep,
    SignalStep,
    StepOpened,
    StepRefused,
    StepRequest,
    StepShare,
    StepWaits,
)

# Each waiting step has a connection, and some must be left for the steps that may start.
_MOST_WAITING = 256
# After a million steps the numbers repeat, apart from those that have records of their own.
_FIRST_REUSED = 1000


class Opener(Protocol):
    """The connection of the program that opened a step."""

    def send(self, message: StepOpened | StepRefused | StepWaits | SignalStep) -> None: ...


class _OpenedStep(NamedTuple):
    opener: Opener
    asked: OpenStep
    held: tuple[StepShare, ...]


def step_numbers() -> Iterator[int]:
    again = chain.from_iterable(range(_FIRST_REUSED, NUMBERS_PER_PART) for _ in count())
    return chain(range(_FIRST_REUSED), again)


class StepCoordinator:
    def __init__(
        self,
        allocation: Allocation,
        node: str,
        numbers: Iterator[int],
        signal_here: Callable[[int, int], None],
    ) -> None:
        self.open_steps: dict[int, _OpenedStep] = {}
        self._allocation = allocation
        self._node = node
        self._numbers = numbers
        self._signal_here = signal_here
        self._number_of: dict[Opener, int] = {}
        self._waiting: dict[Opener, OpenStep] = {}

    def open(self, opener: Opener, asked: OpenStep) -> None:
        request, allocation = asked.request, self._allocation
        if not request.processes:
            return self._grant(opener, asked, (), holds=False)
        if refusal := allocation.refusal(request):
            return opener.send(refusal)
        parent = None if asked.parent is None else self.open_steps.get(asked.parent)
        holds = not (request.overlap or (parent and parent.held))
        holds = holds and not allocation.must_overcommit(request)
        shares = allocation.place(request) if holds else allocation.place_overlapping(request)
        if asked.only_here and [share.node for share in shares or ()] != [self._node]:
            return opener.send(StepRefused(f"it cannot start on {self._node} now", for_now=True))
        if shares:
            return self._grant(opener, asked, shares, holds)
        if len(self._waiting) >= _MOST_WAITING:
            return opener.send(StepRefused(f"{_MOST_WAITING} steps are waiting", for_now=True))
        self._waiting[opener] = asked
        return opener.send(StepWaits())

    def close(self, opener: Opener) -> None:
        """Frees what the opener's step held, and starts the waiting steps that then fit."""
        self._waiting.pop(opener, None)
        if (number := self._number_of.pop(opener, None)) is None:
            return
        self._allocation.give_back(self.open_steps.pop(number).held)
        unfit: set[StepRequest] = set()
        for waiter, asked in list(self._waiting.items()):
            if asked.request not in unfit and (shares := self._allocation.place(asked.request)):
                del self._waiting[waiter]
                self._grant(waiter, asked, shares, holds=True)
            else:
                unfit.add(asked.request)

    def refuse_waiting(self, cause: str) -> None:
        for waiter in self._waiting:
            waiter.send(StepRefused(cause))
        self._waiting.clear()

    def signal(self, number: int, signal_number: int) -> None:
        """Has the signal sent to an open step on all of its nodes."""
        step = self.open_steps[number]
        if not step.asked.only_here:
            step.opener.send(SignalStep(number, here=True, signal=signal_number))
        if step.asked.only_here or signal_number == signal.SIGKILL:  # Its opener may be stopped.
            self._signal_here(number, signal_number)

    def _grant(
        self, opener: Opener, asked: OpenStep, shares: tuple[StepShare, ...], holds: bool
    ) -> None:
        number = next(each for each in self._numbers if each not in self.open_steps)
        held = shares if holds else ()
        self._allocation.take(held)
        self._number_of[opener], self.open_steps[number] = number, _OpenedStep(opener, asked, held)
        opener.send(StepOpened(number, shares))
