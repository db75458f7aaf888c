"""The queue of incoming messages. Senders are served in rotation, so a flood delays its sender."""

from collections import deque
from itertools import count

import msgspec

from torsion.model.job.spec import MAX_SCRIPT_BYTES
from torsion.protocol.client.requests import Request
from torsion.protocol.envelopes import Incoming

# Past any of these limits a message is dropped. It is not refused, since that would be untrue if
# another copy got through, and every sender repeats a message that is not answered.
MAX_WAITING = 50_000
MAX_WAITING_PER_SENDER = 5_000
MAX_BYTES_PER_SENDER = 8 * MAX_SCRIPT_BYTES

Sender = tuple[str, str]  # a host and a user, who is empty for a daemon's own messages


class _Waiting(msgspec.Struct, gc=False):
    """One sender's messages, each with its size."""

    messages: dict[str | int, tuple[Incoming, int]]
    bytes: int


class Inbox:
    """Each sender's messages leave in the order in which they came."""

    def __init__(self) -> None:
        self._by_sender: dict[Sender, _Waiting] = {}
        self._turns = deque[Sender]()
        self._count = 0
        self._serials = count()

    def __len__(self) -> int:
        return self._count

    def add(self, sender: Sender, incoming: Incoming, size: int) -> None:
        """A repeated request replaces the waiting copy, since it may want the reply elsewhere."""
        message, waiting = incoming.message, self._by_sender.get(sender)
        key = message.id if isinstance(message, Request) else next(self._serials)
        if waiting is None:
            waiting = self._by_sender[sender] = _Waiting({}, 0)
            self._turns.append(sender)
        elif key in waiting.messages:
            waiting.bytes -= waiting.messages[key][1]
            self._count -= 1
        elif (
            self._count >= MAX_WAITING
            or len(waiting.messages) >= MAX_WAITING_PER_SENDER
            or waiting.bytes + size > MAX_BYTES_PER_SENDER
        ):
            return
        waiting.messages[key] = incoming, size
        waiting.bytes += size
        self._count += 1

    def take(self) -> Incoming:
        waiting = self._by_sender[sender := self._turns.popleft()]
        incoming, size = waiting.messages.pop(next(iter(waiting.messages)))
        self._count -= 1
        if waiting.messages:
            self._turns.append(sender)
            waiting.bytes -= size
        else:
            del self._by_sender[sender]
        return incoming
