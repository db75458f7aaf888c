"""The queue of incoming messages. Senders are served in rotation, so a flood delays its sender."""

from collections import OrderedDict
from itertools import count

from torsion.model.job.spec import MAX_SCRIPT_BYTES
from torsion.protocol.client.requests import Request
from torsion.protocol.envelopes import Incoming

# Past any of these limits a message is dropped. It is not refused, since that would be untrue if
# another copy got through, and every sender repeats a message that is not answered.
MAX_WAITING = 50_000
MAX_WAITING_PER_SENDER = 5_000
MAX_BYTES_PER_SENDER = 8 * MAX_SCRIPT_BYTES

Sender = tuple[str, str]  # a host and a user, who is empty for a daemon's own messages


class _Waiting(OrderedDict[str | int, tuple[Incoming, int]]):
    """One sender's messages, each with its size."""

    bytes = 0


class Inbox:
    """Each sender's messages leave in the order in which they came."""

    def __init__(self) -> None:
        self._by_sender: OrderedDict[Sender, _Waiting] = OrderedDict()
        self._count = 0
        self._serials = count()

    def __len__(self) -> int:
        return self._count

    def add(self, sender: Sender, incoming: Incoming, size: int) -> None:
        """A repeated request replaces the waiting copy, since it may want the reply elsewhere."""
        message, waiting = incoming.message, self._by_sender.get(sender)
        key = message.id if isinstance(message, Request) else next(self._serials)
        if waiting is None:
            waiting = self._by_sender[sender] = _Waiting()
        elif key in waiting:
            waiting.bytes -= waiting[key][1]
            self._count -= 1
        elif (
            self._count >= MAX_WAITING
            or len(waiting) >= MAX_WAITING_PER_SENDER
            or waiting.bytes + size > MAX_BYTES_PER_SENDER
        ):
            return
        waiting[key] = incoming, size
        waiting.bytes += size
        self._count += 1

    def take(self) -> Incoming:
        sender, waiting = self._by_sender.popitem(last=False)
        incoming, size = waiting.popitem(last=False)[1]
        self._count -= 1
        if waiting:
            self._by_sender[sender] = waiting
            waiting.bytes -= size
        return incoming
