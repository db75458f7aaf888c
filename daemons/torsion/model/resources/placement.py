"""Fitting a job's chunks onto nodes. The caller says which nodes it prefers, by their order."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from heapq import heappop, heappush
from itertools import chain

from msgspec.structs import replace

from torsion.model.cluster.node import RUNS, Node
from torsion.model.record import Record
from torsion.model.resources.labels import suits
from torsion.model.resources.request import (
    ALL_MEMORY,
    Arrangement,
    Chunk,
    Counted,
    HostRules,
    ResourceRequest,
)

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
    counted: Counted = ()

    @staticmethod
    def of(node: str, chunk: Chunk, pieces: int) -> "NodeAllocation":
        return NodeAllocation(
            node,
            chunk.slots * pieces,
            chunk.gpus * pieces,
            chunk.memory * pieces,
            chunk.ranks * pieces,
            chunk.counted and tuple((name, amount * pieces) for name, amount in chunk.counted),
        )


@dataclass(slots=True)
class FreeResources:
    """What is free on one node."""

    node: Node
    slots: int
    gpus: int
    memory: int
    stock: Mapping[str, int] | None = None  # what is left of the node's; None for all of it

    @staticmethod
    def whole(node: Node) -> "FreeResources":
        return FreeResources(node, node.np, node.usable_gpus, node.memory or UNKNOWN_MEMORY)

    def left(self, name: str) -> int:
        return (self.node.stock if self.stock is None else self.stock).get(name, 0)

    def stock_after(self, taken: Iterable[tuple[str, int]]) -> dict[str, int]:
        stock = dict(self.node.stock if self.stock is None else self.stock)
        for name, amount in taken:
            stock[name] = stock.get(name, 0) - amount
        return stock

    def has_stock_for(self, counted: Counted) -> bool:
        """Whether one more run may start here, and take these amounts."""
        if RUNS in self.node.stock and self.left(RUNS) <= 0:
            return False
        return all(amount <= self.left(name) for name, amount in counted)

    def holds(self, chunk: Chunk) -> int:
        """How many pieces of `chunk` fit."""
        most = self.slots // chunk.slots
        if chunk.gpus:
            most = min(most, self.gpus // chunk.gpus)
        if chunk.memory:
            most = min(most, self.memory // chunk.memory)
        if self.stock and not self.has_stock_for(()):
            return 0
        for name, amount in chunk.counted:
            most = min(most, self.left(name) // amount)
        return most if most > 0 and all(suits(self.node, each) for each in chunk.labels) else 0

    def less(self, chunk: Chunk, pieces: int) -> "FreeResources":
        return FreeResources(
            self.node,
            self.slots - chunk.slots * pieces,
            self.gpus - chunk.gpus * pieces,
            self.memory - chunk.memory * pieces,
            self.stock_after((name, amount * pieces) for name, amount in chunk.counted)
            if chunk.counted
            else self.stock,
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
    if request.hosts is None:
        return _place_chunks(request, candidates)
    if request.hosts.group:
        return _in_one_group(request, request.hosts, candidates)
    return _by_host_rules(request, request.hosts, candidates)


def _in_one_group(
    request: ResourceRequest, hosts: HostRules, candidates: Iterable[FreeResources]
) -> tuple[NodeAllocation, ...] | None:
    """Takes the group that is the first to have enough, in the order of the candidates."""
    groups: dict[str, list[FreeResources]] = {}
    slots: dict[str, int] = {}
    tried: dict[str, int] = {}  # how many candidates a group had when it was last tried
    wanted = request.largest
    needed = wanted.slots
    for free in candidates:
        is_host = hosts.group in ("host", "vnode")
        values = (free.node.name,) if is_host else free.node.values(hosts.group)
        for value in values or ("",) * hosts.ungrouped_too:
            (members := groups.setdefault(value, [])).append(free)
            slots[value] = slots.get(value, 0) + free.slots
            if slots[value] >= needed and len(members) >= 2 * tried.get(value, 0):
                tried[value] = len(members)
                if found := _by_host_rules(wanted, wanted.hosts or hosts, members):
                    return found
    rest = (_by_host_rules(request, hosts, members) for members in groups.values())
    return max(filter(None, rest), key=len, default=None)


def _by_host_rules(
    request: ResourceRequest, hosts: HostRules, candidates: Iterable[FreeResources]
) -> tuple[NodeAllocation, ...] | None:
    seen: dict[str, FreeResources] = {}
    rooms = _less_own_share(hosts, candidates, seen)
    required: dict[str, FreeResources] = {}
    if hosts.required:
        every = list(rooms)
        for name in hosts.required:
            if not (room := next((free for free in every if free.node.has(name)), None)):
                return None
            required[room.node.name] = room
        rooms = chain(required.values(), (x for x in every if x.node.name not in required))
    if len(request.chunks) == 1 and request.arrangement is not Arrangement.PACK:
        one_each = request.arrangement is Arrangement.SCATTER
        picks = _spread(request.chunks[0], hosts, one_each, rooms, len(required))
        found = picks and _allocations(request.chunks, picks)
    else:
        found = _place_chunks(request, rooms)
    if not found or not required.keys() <= {each.node for each in found}:
        return None
    if not (hosts.gpus or hosts.memory or hosts.whole):
        return found
    return tuple(_with_own_share(hosts, each, seen[each.node]) for each in found)


def _less_own_share(
    hosts: HostRules, candidates: Iterable[FreeResources], seen: dict[str, FreeResources]
) -> Iterator[FreeResources]:
    """What each host has for chunks, once it has given what the job takes of every host."""
    for free in candidates:
        if hosts.memory == ALL_MEMORY and free.memory < (free.node.memory or UNKNOWN_MEMORY):
            continue
        gpus, memory = free.gpus - hosts.gpus, free.memory - max(0, hosts.memory)
        if gpus >= 0 and memory >= 0:
            seen[free.node.name] = free
            yield FreeResources(free.node, free.slots, gpus, memory, free.stock)


def _with_own_share(hosts: HostRules, share: NodeAllocation, free: FreeResources) -> NodeAllocation:
    return replace(
        share,
        slots=free.slots if hosts.whole else share.slots,
        gpus=free.gpus if hosts.whole else share.gpus + hosts.gpus,
        memory=free.node.memory if hosts.memory == ALL_MEMORY else share.memory + hosts.memory,
    )


def _spread(
    chunk: Chunk, hosts: HostRules, one_each: bool, rooms: Iterable[FreeResources], required: int
) -> _Picks | None:
    """One kind of chunk on a bounded number of hosts. The first `required` rooms must be used."""
    most_pieces = 1 if one_each else hosts.most_pieces or chunk.count
    wanted, most = hosts.most if hosts.grows else chunk.count, hosts.most or chunk.count
    fixed: list[tuple[int, int, str]] = []
    offers: list[tuple[int, int, str]] = []  # a heap of the largest, and of equals the earliest
    found = 0
    for order, free in enumerate(rooms):
        if pieces := min(free.holds(chunk), most_pieces):
            heappush(fixed if order < required else offers, (pieces, -order, free.node.name))
            found += pieces - (heappop(offers)[0] if len(fixed) + len(offers) > most else 0)
            if found >= wanted and len(fixed) + len(offers) >= max(hosts.least, required):
                break
    chosen = sorted(fixed + offers, key=lambda offer: -offer[1])
    if found < chunk.count or len(chosen) < hosts.least:
        return None
    picks, spare = [], min(found, wanted) - len(chosen)
    for pieces, _, node in chosen:
        more = min(pieces - 1, spare)
        picks.append((0, node, 1 + more))
        spare -= more
    return picks


def _place_chunks(
    request: ResourceRequest, candidates: Iterable[FreeResources]
) -> tuple[NodeAllocation, ...] | None:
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
            stock = tuple(free.left(name) for chunk in chunks for name, _ in chunk.counted)
            alike.setdefault((holds, free.slots, free.gpus, free.memory, stock), []).append(free)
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
        new = NodeAllocation.of(node, chunks[position], pieces)
        if had := allocations.get(node):
            new = NodeAllocation(
                node,
                had.slots + new.slots,
                had.gpus + new.gpus,
                had.memory + new.memory,
                had.ranks + new.ranks,
                summed(had.counted + new.counted),
            )
        allocations[node] = new
    return tuple(allocations.values())


def summed(counted: Iterable[tuple[str, int]]) -> Counted:
    totals: dict[str, int] = {}
    for name, amount in counted:
        totals[name] = totals.get(name, 0) + amount
    return tuple(totals.items())
