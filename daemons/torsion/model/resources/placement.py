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
    request: ResourceRequest, candidates: Iterable[FreeResources]
) -> tuple[NodeAllocation, ...] | None:
    """One allocation for each node, first chunk first; None if the job does not fit.

    A request of one kind of chunk reads no more of `candidates` than it needs.
    """
    if request.exclusive:
        candidates = (free for free in candidates if free.slots == free.node.np)
    if request.arrangement is Arrangement.PACK:
        picks = next(filter(None, (_fill(request.chunks, [free]) for free in candidates)), None)
    elif len(request.chunks) == 1:
        picks = _first_fit(
            request.chunks[0], candidates, request.arrangement is Arrangement.SCATTER
        )
    elif request.arrangement is Arrangement.SCATTER:
        picks = _match(request.chunks, list(candidates))
    else:
        every = list(candidates)
        picks = _fill(request.chunks, every) or _search(request.chunks, every)
    return None if picks is None else _allocations(request.chunks, picks)


def _first_fit(chunk: Chunk, candidates: Iterable[FreeResources], one_each: bool) -> _Picks | None:
    picks, wanted = [], chunk.count
    for free in candidates:
        if pieces := min(free.holds(chunk), 1 if one_each else wanted):
            picks.append((0, free.node.name, pieces))
            wanted -= pieces
            if not wanted:
                return picks
    return None


def _fill(chunks: Sequence[Chunk], candidates: list[FreeResources]) -> _Picks | None:
    """Chunks that may share hosts, each on the first that has room."""
    left = {free.node.name: free for free in candidates}
    picks = []
    for position in _hardest_first(chunks):
        found = _first_fit(chunks[position], left.values(), one_each=False)
        if found is None:
            return None
        for _, node, pieces in found:
            left[node] = left[node].less(chunks[position], pieces)
            picks.append((position, node, pieces))
    return picks


def _search(chunks: Sequence[Chunk], candidates: list[FreeResources]) -> _Picks | None:
    """Tries other assignments, since first fit may take the one host that a later chunk needs.

    This is bin packing: the search is for small requests, and gives up after a while.
    """
    if sum(chunk.count for chunk in chunks) > _MOST_SEARCHED_PIECES:
        return None
    pieces = [
        position for position in _hardest_first(chunks) for _ in range(chunks[position].count)
    ]
    alike: dict[object, list[FreeResources]] = {}
    for free in candidates:
        if any(holds := tuple(free.holds(chunk) for chunk in chunks)):
            alike.setdefault((holds, free.slots, free.gpus, free.memory), []).append(free)
    left = [free for same in alike.values() for free in same[: len(pieces)]]
    trials = iter(range(_MOST_TRIALS))

    def from_piece(index: int, first_candidate: int) -> _Picks | None:
        if index == len(pieces):
            return []
        position = pieces[index]
        repeats = pieces[index + 1 : index + 2] == [position]
        for at, _ in zip(range(first_candidate, len(left)), trials, strict=False):
            if (free := left[at]).holds(chunks[position]):
                left[at] = free.less(chunks[position], 1)
                rest = from_piece(index + 1, at if repeats else 0)
                left[at] = free
                if rest is not None:
                    return [(position, free.node.name, 1), *rest]
        return None

    return from_piece(0, 0)


def _hardest_first(chunks: Sequence[Chunk]) -> list[int]:
    def difficulty(position: int) -> tuple[int, ...]:
        chunk = chunks[position]
        return len(chunk.labels), chunk.gpus, chunk.slots, chunk.memory

    return sorted(range(len(chunks)), key=difficulty, reverse=True)


def _match(chunks: Sequence[Chunk], candidates: list[FreeResources]) -> _Picks | None:
    """Matches different chunks to a host each. First fit would give c01 to the 1 of `1+c01`."""
    if sum(chunk.count for chunk in chunks) > len(candidates):
        return None
    suits = [[free.node.name for free in candidates if free.holds(chunk)] for chunk in chunks]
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


def _allocations(chunks: Sequence[Chunk], picks: _Picks) -> tuple[NodeAllocation, ...]:
    allocations: dict[str, NodeAllocation] = {}
    for position, node, pieces in sorted(picks, key=lambda pick: pick[0]):
        chunk, had = chunks[position], allocations.get(node, NodeAllocation(node, 0, ranks=0))
        allocations[node] = NodeAllocation(
            node,
            had.slots + chunk.slots * pieces,
            had.gpus + chunk.gpus * pieces,
            had.memory + chunk.memory * pieces,
            had.ranks + chunk.ranks * pieces,
        )
    return tuple(allocations.values())
