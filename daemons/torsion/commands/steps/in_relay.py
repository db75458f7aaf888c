"""trqauthd's side of `relay_step`: it prepares a step of one process for the caller's relay."""

import marshal
import os
from collections.abc import Sequence
from typing import NoReturn, Protocol, runtime_checkable

import msgspec
from msgspec.structs import replace

from torsion.commands.programs import Program
from torsion.commands.steps.job_socket import socket_path
from torsion.commands.steps.poller import FORWARDED_SIGNALS
from torsion.protocol.attach import Attach, AttachResult
from torsion.protocol.client.node_queries import RunLocation
from torsion.protocol.steps import OpenStep, SignalStep, StepOpened

_encode = msgspec.msgpack.encode


@runtime_checkable
class StepRelay(Protocol):
    """A Call that has a relay at its other end."""

    async def ask_job(self, socket: str, packet: bytes) -> bytes:
        """Asks a job's supervisor as the caller, who keeps the connection. Raises OSError."""

    async def run_step(self, data: bytes) -> NoReturn:
        """Has the relay run a step, and ends the command."""


async def open_at_once(call: StepRelay, first: RunLocation, asked: OpenStep) -> StepOpened | None:
    """Returns None unless the step can start now on the first node, which is the caller's."""
    packet = _encode(replace(asked, only_here=True))
    try:
        answer = await call.ask_job(socket_path(first.home, first.run), packet)
        opened = msgspec.msgpack.decode(answer, type=StepOpened)
    except (OSError, msgspec.DecodeError):
        return None
    # The answer has come through the caller, whose figures must not cost trqauthd anything.
    shares = opened.shares
    is_small = len(shares) == 1 and shares[0].processes == 1 and shares[0].slots.is_sound(1 << 14)
    return opened if is_small else None


async def run(
    call: StepRelay, first: RunLocation, attach: Attach, on_failure: Program, words: Sequence[str]
) -> NoReturn:
    """If the process fails, that program gets the words and then the AttachResult, in hex."""
    assert attach.step
    step = attach.step.number
    signals = {int(each): _encode(SignalStep(step, signal=each)) for each in FORWARDED_SIGNALS}
    path = os.fsencode(socket_path(first.home, first.run))
    report = [os.fsencode(word) for word in (on_failure, *words)]
    await call.run_step(
        marshal.dumps((path, _encode(attach), signals, _encode(AttachResult(0)), report), 2)
    )
