"""Fitting a job's chunks onto nodes. The caller says which nodes it prefers, by their order."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from torsion.model.cluster.node import Node
from torsion.model.record import Record
from torsion.model.resources.labels import suits
from torsion.model.resources.request import Arrangement, Chunk, ResourceRequest

UNKNOWN_MEMORY = 2**62  # a node that has never reported may have any amount
_MOST_SEARCHED_PIECES = 16
_MOST_TRIALS = 1000


class NodeAllocation(Record, frozen=True):
    """What a run takes of one node."""

    node: str
    slots: int
    gpus: int = 0
    memory: int = 0
    ranks: int = 1


@dataclass(slots=True)
class FreeResources:
    """What is free on one node."""

    node: Node
    slots: int
    gpus: int
    memory: int

    @staticmethod
    def whole(node: Node) -> "FreeResources":
        return FreeResources(
            node, node.np, node.usable_gpus, node.hardware.memory or UNKNOWN_MEMORY
        )

    def holds(self, chunk: Chunk) -> int:
        """How many pieces of `chunk` fit."""
        most = self.slots // chunk.slots
        if chunk.gpus:
            most = min(most, self.gpus // chunk.gpus)
        if chunk.memory:
            most = min(most, self.memory // chunk.memory)
        return most if most > 0 and all(suits(self.node, each) for each in chunk.labels) else 0

    def less(self, chunk: Chunk, pieces: int) -> "FreeResources":
        return FreeResources(
            self.node,
            self.slots - chunk.slots * pieces,
            self.gpus - chunk.gpus * pieces,
            self.memory - chunk.memory * pieces,
        )


# (position of the chunk in the request, node, pieces)
_Picks = list[tuple[int, str, int]]


def place(
    need: ResourceRequest, rooms: Iterable[FreeResources]
) -> tuple[NodeAllocation, ...] | None:
    """One share for each node, first chunk first; None if the job does not fit.

    A request of one kind of chunk reads no more of `rooms` than it needs.
    """
    if need.exclusive:
        rooms = (room for room in rooms if room.slots == room.node.np)
    if need.arrangement is Arrangement.PACK:
        picks = next(filter(None, (_fill(need.chunks, [room]) for room in rooms)), None)
    elif len(need.chunks) == 1:
        picks = _first_fit(need.chunks[0], rooms, need.arrangement is Arrangement.SCATTER)
    elif need.arrangement is Arrangement.SCATTER:
        picks = _match(need.chunks, list(rooms))
    else:
        every = list(rooms)
        picks = _fill(need.chunks, every) or _search(need.chunks, every)
    return None if picks is None else _shares(need.chunks, picks)


def _first_fit(chunk: Chunk, rooms: Iterable[FreeResources], one_each: bool) -> _Picks | None:
    picks, wanted = [], chunk.count
    for room in rooms:
        if pieces := min(room.holds(chunk), 1 if one_each else wanted):
            picks.append((0, room.node.name, pieces))
            wanted -= pieces
            if not wanted:
                return picks
    return None


def _fill(chunks: Sequence[Chunk], rooms: list[FreeResources]) -> _Picks | None:
    """Chunks that may share hosts, each on the first that has room."""
    left = {room.node.name: room for room in rooms}
    picks = []
    for position in _hardest_first(chunks):
        found = _first_fit(chunks[position], left.values(), one_each=False)
        if found is None:
            return None
        for _, node, pieces in found:
            left[node] = left[node].less(chunks[position], pieces)
            picks.append((position, node, pieces))
    return picks


def _search(chunks: Sequence[Chunk], rooms: list[FreeResources]) -> _Picks | None:
    """Greed can spoil the one host that a later chunk needs, so try the other ways.

    This is bin packing: the search is for small requests, and gives up after a while.
    """
    if sum(chunk.count for chunk in chunks) > _MOST_SEARCHED_PIECES:
        return None
    pieces = [
        position for position in _hardest_first(chunks) for _ in range(chunks[position].count)
    ]
    alike: dict[object, list[FreeResources]] = {}
    for room in rooms:
        if any(holds := tuple(room.holds(chunk) for chunk in chunks)):
            alike.setdefault((holds, room.slots, room.gpus, room.memory), []).append(room)
    left = [room for same in alike.values() for room in same[: len(pieces)]]
    trials = iter(range(_MOST_TRIALS))

    def from_piece(index: int, first_room: int) -> _Picks | None:
        if index == len(pieces):
            return []
        position = pieces[index]
        repeats = pieces[index + 1 : index + 2] == [position]
        for at, _ in zip(range(first_room, len(left)), trials, strict=False):
            if (room := left[at]).holds(chunks[position]):
                left[at] = room.less(chunks[position], 1)
                rest = from_piece(index + 1, at if repeats else 0)
                left[at] = room
                if rest is not None:
                    return [(position, room.node.name, 1), *rest]
        return None

    return from_piece(0, 0)


def _hardest_first(chunks: Sequence[Chunk]) -> list[int]:
    def difficulty(position: int) -> tuple[int, ...]:
        chunk = chunks[position]
        return len(chunk.labels), chunk.gpus, chunk.slots, chunk.memory

    return sorted(range(len(chunks)), key=difficulty, reverse=True)


def _match(chunks: Sequence[Chunk], rooms: list[FreeResources]) -> _Picks | None:
    """Unlike chunks on a host each. Greed would refuse `1+c01` after giving c01 to the 1."""
    if sum(chunk.count for chunk in chunks) > len(rooms):
        return None
    suits = [[room.node.name for room in rooms if room.holds(chunk)] for chunk in chunks]
    untried = [iter(nodes) for nodes in suits]
    holder: dict[str, int] = {}

    def give_a_node_to(position: int) -> bool:
        # A breadth-first search for a chain of chunks that can each hand a node to the one before.
        hands_over: dict[int, tuple[str, int] | None] = {position: None}
        frontier = [position]
        for taker in frontier:
            free = next((node for node in untried[taker] if node not in holder), None)
            if free is not None:
                holder[free] = taker
                while step := hands_over[taker]:
                    node, taker = step
                    holder[node] = taker
                return True
            for node in suits[taker]:
                if holder[node] not in hands_over:
                    hands_over[holder[node]] = node, taker
                    frontier.append(holder[node])
        return False

    for position, chunk in enumerate(chunks):
        if not all(give_a_node_to(position) for _ in range(chunk.count)):
            return None
    return [(position, node, 1) for node, position in holder.items()]


def _shares(chunks: Sequence[Chunk], picks: _Picks) -> tuple[NodeAllocation, ...]:
    shares: dict[str, NodeAllocation] = {}
    for position, node, pieces in sorted(picks, key=lambda pick: pick[0]):
        chunk, had = chunks[position], shares.get(node, NodeAllocation(node, 0, ranks=0))
        shares[node] = NodeAllocation(
            node,
            had.slots + chunk.slots * pieces,
            had.gpus + chunk.gpus * pieces,
            had.memory + chunk.memory * pieces,
            had.ranks + chunk.ranks * pieces,
        )
    return tuple(shares.values())
