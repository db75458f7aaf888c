"""Finds the runs that a waiting job should preempt, and the room that it then takes."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice
from math import ceil, inf
from typing import NamedTuple

from torsion.model.resources.placement import FreeResources, place
from torsion.sched.policy.backfill import NodeAllocations
from torsion.sched.policy.demands import Demand, Piece
from torsion.sched.policy.limits import Pool
from torsion.sched.policy.reservations import open_amount
from torsion.sched.policy.timeline import Amount
from torsion.sched.policy.victim_search import fewest_and_youngest
from torsion.sched.state.cluster_view import ClusterView
from torsion.sched.state.nodes import SchedNode
from torsion.sched.state.victims import Victim

_OTHER_NODES = 12  # Besides the nodes that seem best for a job, this many more are compared.

# By node, the start, end and amount of room that is kept for jobs which must not be delayed.
KeptRoom = dict[SchedNode, list[tuple[float, float, Amount]]]
_Rank = tuple[float, float, int, SchedNode]


class PreemptionPlan(NamedTuple):
    allocations: NodeAllocations
    victims: Collection[Victim]


class Preemptor:
    """Plans the preemptions of one cycle."""

    def __init__(self, view: ClusterView, now: float) -> None:
        self.now = now
        self.kept: KeptRoom = {}
        self._view = view
        self._taken: set[Victim] = set()  # by the plans of this cycle
        self._most_pieces: dict[tuple[str, Piece], int] = {}
        self._rankings: dict[tuple[str, tuple[Piece, ...], int], dict[SchedNode, _Rank]] = {}
        self._failed: set[object] = set()

    def could_fit(self, demand: Demand, queue: str) -> bool:
        """A quick test of whether the job would fit if all the jobs that it preempts were gone."""
        victims = self._view.victims
        queues = victims.preempts[queue]
        if demand.slots > self._view.nodes.free_slots + sum(victims.slots[q] for q in queues):
            return False
        for piece, chunk in zip(demand.pieces, demand.request.chunks, strict=True):
            if (queue, piece) not in self._most_pieces:
                self._most_pieces[queue, piece] = self._count_pieces(piece, queues)
            if self._most_pieces[queue, piece] < chunk.count:
                return False
        return True

    def _count_pieces(self, piece: Piece, queues: Iterable[str]) -> int:
        totals = [self._view.victims.totals.get(name, {}) for name in queues]
        count = 0
        for node in self._useful_nodes(piece):
            slots, gpus, memory = node.free
            for of_queue in totals:
                if more := of_queue.get(node):
                    slots, gpus, memory = slots + more[0], gpus + more[1], memory + more[2]
            count += piece.fits(node, (slots, gpus, memory))
        return count

    def _useful_nodes(self, piece: Piece) -> set[SchedNode]:
        with_room = [entry[-1] for entry in self._view.nodes.open if entry[-1] in piece.nodes]
        return (piece.nodes.keys() & self._view.victims.on_node.keys()).union(with_room)

    def next_ready(self, demand: Demand, queue: str) -> float:
        """When the next of the runs that it could preempt has had its least running time."""
        victims = self._view.victims
        times = (
            each.ready_at
            for piece in demand.pieces
            for node in piece.nodes.keys() & victims.on_node.keys()
            for each in victims.on_node[node].values()
            if each.ready_at > self.now and each.queue in victims.preempts[queue]
        )
        return min(times, default=inf)

    def plan(self, demand: Demand, queue: str) -> PreemptionPlan | None:
        """Returns None if no choice of victims would let the job start."""
        timed = bool(self.kept or demand.closed_periods)
        short = tuple(claim for claim in demand.claims if claim[1] > claim[0].free)
        request = demand.request
        key = queue, demand.pieces, request.chunks, request.hosts, short, timed and demand.duration
        if key in self._failed:
            return None
        if (plan := self._search(demand, queue)) is None:
            self._failed.add(key)
        return plan

    def commit(self, victims: Iterable[Victim], nodes: Iterable[SchedNode]) -> None:
        """Call it once the view counts the plan's room as taken."""
        self._taken.update(victims)
        changed = {*nodes, *(node for victim in victims for node in victim.amounts)}
        for (queue, pieces, slots), ranking in self._rankings.items():
            for node in changed & ranking.keys():
                ranking[node] = self._rank(node, queue, pieces, slots)

    def is_leaving(self, victim: Victim) -> bool:
        return victim.leaving or victim in self._taken

    def _victims_on(self, node: SchedNode, queue: str) -> list[Victim]:
        index = self._view.victims
        queues, here = index.preempts[queue], index.on_node.get(node, {}).values()
        return [each for each in here if each.queue in queues and each.can_go(self.now)]

    def _search(self, demand: Demand, queue: str) -> PreemptionPlan | None:
        holders = self._limit_holders(demand, queue)
        if holders is None:
            return None
        ranks = sorted(self._ranking(demand, queue).values())
        by_name, end = self._view.nodes.by_name, self._end(demand, queue)
        rooms = self._emptied_rooms(demand, queue, end, (rank[-1] for rank in ranks))
        if not (first := place(demand.request, rooms)):
            return None
        likely = [by_name[share.node] for share in first]
        # Room that costs no victim is always worth a look, since each piece there saves one.
        wanted = sum(chunk.count for chunk in demand.request.chunks)
        free_nodes = islice((rank[-1] for rank in ranks if not rank[0]), wanted)
        others = self._emptied_rooms(demand, queue, end, (rank[-1] for rank in ranks))
        compared = [by_name[room.node.name] for room in islice(others, len(likely) + _OTHER_NODES)]
        nodes = list(dict.fromkeys([*likely, *free_nodes, *compared]))
        on_node = {node: self._victims_on(node, queue) for node in nodes}
        candidates = {*holders, *(victim for each in on_node.values() for victim in each)}
        if not candidates:
            return None
        choices = [likely, *([node] for node in nodes if len(likely) == 1)]
        starts = ({*holders, *(v for node in each for v in on_node[node])} for each in choices)
        trial = _RoomTrial(self, demand, nodes, end)
        fewest_and_youngest(trial, candidates, set(filter(self.is_leaving, candidates)), starts)
        allocations = trial.placement()
        return PreemptionPlan(allocations, trial.chosen) if allocations else None

    def _end(self, demand: Demand, queue: str) -> float:
        """The job may begin only after the longest grace time."""
        victims = self._view.victims
        grace = max(victims.rules[name].grace for name in victims.preempts[queue])
        return demand.end_if_started(self.now + grace)

    def _limit_holders(self, demand: Demand, queue: str) -> list[Victim] | None:
        """The victims that hold what the job lacks of a limit, or None if they hold too little."""
        index, found = self._view.victims, []
        for pool, count in demand.claims:
            if count > pool.free:
                running = (index.by_key.get(str(holder)) for holder in pool.holdings)
                holders = [
                    each
                    for each in running
                    if each and pool in each.claims and each.queue in index.preempts[queue]
                    if each.can_go(self.now)
                ]
                if pool.free + sum(each.claims[pool] for each in holders) < count:
                    return None
                found += holders
        return found

    def _emptied_rooms(
        self, demand: Demand, queue: str, end: float, nodes: Iterable[SchedNode]
    ) -> Iterator[FreeResources]:
        for node in nodes:
            room = self.room(demand, node, end, self._victims_on(node, queue))
            if any(map(room.holds, demand.request.chunks)):
                yield room

    def room(
        self, demand: Demand, node: SchedNode, end: float, victims: Collection[Victim]
    ) -> FreeResources:
        """What the job may use of the node from now until `end`, once these victims are gone."""
        kept = [each for each in self.kept.get(node, ()) if each[0] < end]

        def free_at(at: float) -> Amount:
            slots, gpus, memory = node.timeline.least(at, at) if at > self.now else node.free
            for victim in victims:
                if at <= self.now or victim.until > at:
                    more = victim.amounts[node]
                    slots, gpus, memory = slots + more[0], gpus + more[1], memory + more[2]
            for start, until, less in kept:
                if start <= at < until:
                    slots, gpus, memory = slots - less[0], gpus - less[1], memory - less[2]
            return slots, gpus, memory

        def free_from(at: float) -> Amount:
            amounts = [free_at(at), *(free_at(start) for start, _, _ in kept if start > at)]
            slots, gpus, memory = zip(*amounts, strict=True)
            return min(slots), min(gpus), min(memory)

        def pool_free(pool: Pool) -> int:
            return pool.free + sum(victim.claims.get(pool, 0) for victim in victims)

        if periods := demand.closed_periods.get(node):
            gone = {victim.run.key for victim in victims}
            return node.room(open_amount(periods, node, self.now, end, free_from, gone), pool_free)
        return node.room(free_from(self.now) if kept else free_at(self.now), pool_free)

    def _ranking(self, demand: Demand, queue: str) -> dict[SchedNode, _Rank]:
        key = queue, demand.pieces, demand.slots
        if key not in self._rankings:
            nodes = set().union(*map(self._useful_nodes, demand.pieces))
            self._rankings[key] = {node: self._rank(node, *key) for node in nodes}
        return self._rankings[key]

    def _rank(self, node: SchedNode, queue: str, pieces: Sequence[Piece], slots: int) -> _Rank:
        """Estimates how many victims a job needs if they are like those on this node."""
        piece, victims = pieces[0], self._victims_on(node, queue)
        wanted = (node.capacity[0], *piece.amount[1:]) if piece.exclusive else piece.amount
        lacking = [need - free for need, free in zip(wanted, node.free, strict=True)]
        for victim in filter(self.is_leaving, victims):
            lacking = [n - more for n, more in zip(lacking, victim.amounts[node], strict=True)]
        short = [(kind, lack) for kind, lack in enumerate(lacking) if lack > 0 and wanted[kind]]
        if not short:
            return 0, 0, node.index, node
        best = inf, 0.0
        for victim in victims:
            amount, needed = victim.amounts[node], (slots - node.free[0]) / (victim.slots or 1)
            for kind, lack in short:
                needed = max(needed, lack / amount[kind] if amount[kind] else 1e9)
            if not self.is_leaving(victim):
                best = min(best, (ceil(needed), -victim.run.started_at))
        return *best, node.index, node


class _RoomTrial:
    """Keeps track of the room on some nodes while victims are chosen and spared."""

    def __init__(
        self, preemptor: Preemptor, demand: Demand, nodes: Sequence[SchedNode], end: float
    ) -> None:
        self.chosen: set[Victim] = set()
        self._preemptor, self._demand, self._end = preemptor, demand, end
        self._gone: dict[SchedNode, set[Victim]] = {node: set() for node in nodes}
        self._stale = set(nodes)
        self._rooms: dict[SchedNode, FreeResources] = {}
        self._freed: Counter[Pool] = Counter()
        self._pieces: Counter[SchedNode] = Counter()
        self._total_pieces = 0

    def add(self, victim: Victim) -> None:
        self.chosen.add(victim)
        self._freed.update(victim.claims)
        for node in victim.amounts.keys() & self._gone.keys():
            self._gone[node].add(victim)
            self._stale.add(node)

    def remove(self, victim: Victim) -> None:
        self.chosen.remove(victim)
        self._freed.subtract(victim.claims)
        for node in victim.amounts.keys() & self._gone.keys():
            self._gone[node].remove(victim)
            self._stale.add(node)

    def fits(self) -> bool:
        if not self._demand.countable:
            return self.placement() is not None
        self._refresh()
        enough = self._total_pieces >= self._demand.request.chunks[0].count
        return enough and self._within_limits(self._demand)

    def placement(self) -> NodeAllocations | None:
        """It fills the victims' nodes first, which leaves other room to other jobs."""
        self._refresh()
        nodes = sorted(self._gone, key=lambda node: not self._gone[node])
        found = place(self._demand.request, (self._rooms[node] for node in nodes))
        return found if found and self._within_limits(self._demand.placed(found)) else None

    def _within_limits(self, demand: Demand) -> bool:
        return all(count <= pool.free + self._freed[pool] for pool, count in demand.claims)

    def _refresh(self) -> None:
        demand = self._demand
        piece, chunk = demand.pieces[0], demand.request.chunks[0]
        while self._stale:
            node = self._stale.pop()
            room = self._preemptor.room(demand, node, self._end, self._gone[node])
            pieces = min(room.holds(chunk), piece.fits(node, (room.slots, room.gpus, room.memory)))
            self._total_pieces += pieces - self._pieces[node]
            self._rooms[node], self._pieces[node] = room, pieces
