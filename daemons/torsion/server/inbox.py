"""What waits for the server. Senders take turns, so that a flood delays only whoever makes it."""

from collections import Counter, OrderedDict
from itertools import count

from torsion.model.job.spec import MAX_SCRIPT_BYTES
from torsion.protocol.client.requests import Request
from torsion.protocol.envelopes import Incoming

# Past any of these a message is dropped. It is not refused: a refusal of one copy would be untrue
# if another copy got through, and every sender repeats what is not answered.
MAX_WAITING = 50_000
MAX_WAITING_PER_SENDER = 5_000
MAX_BYTES_PER_SENDER = 8 * MAX_SCRIPT_BYTES

Sender = tuple[str, str]  # a host and a user, who is empty for a daemon's own messages


class Inbox:
    """Each sender's messages leave in the order in which they came."""

    def __init__(self) -> None:
        self._lanes: OrderedDict[Sender, OrderedDict[str | int, tuple[Incoming, int]]]
        self._lanes = OrderedDict()
        self._bytes: Counter[Sender] = Counter()
        self._count = 0
        self._serials = count()

    def __len__(self) -> int:
        return self._count

    def add(self, sender: Sender, incoming: Incoming, size: int) -> None:
        """A repeat takes the place of a waiting request, since it may want the reply elsewhere."""
        message, lane = incoming.message, self._lanes.get(sender) or OrderedDict()
        key = message.id if isinstance(message, Request) else next(self._serials)
        if key in lane:
            self._bytes[sender] -= lane[key][1]
        elif lane and (
            self._count >= MAX_WAITING
            or len(lane) >= MAX_WAITING_PER_SENDER
            or self._bytes[sender] + size > MAX_BYTES_PER_SENDER
        ):
            return
        else:
            self._count += 1
        lane[key] = incoming, size
        self._lanes[sender] = lane
        self._bytes[sender] += size

    def take(self) -> Incoming:
        sender, lane = self._lanes.popitem(last=False)
        incoming, size = lane.popitem(last=False)[1]
        self._count -= 1
        if lane:
            self._lanes[sender] = lane
            self._bytes[sender] -= size
        else:
            del self._bytes[sender]
        return incoming
