"""Finds where a job fits now, or else when, without delaying any backfill reservation."""

from bisect import bisect_left
from collections.abc import Callable, Iterable
from functools import partial
from heapq import heappop, heappush
from itertools import islice
from math import inf

from torsion.model.resources.placement import NodeAllocation, place
from torsion.sched.policy.demands import Demand, Piece, nodes_of
from torsion.sched.policy.limits import Claim, Pool
from torsion.sched.policy.reservations import ClosedPeriods, open_amount
from torsion.sched.policy.timeline import NOW, Amount, FreeTimeline
from torsion.sched.state.allocation import NodeAmounts
from torsion.sched.state.nodes import SchedNode, SchedNodes

NodeAllocations = tuple[NodeAllocation, ...]
_OVERDUE_SECONDS = 0.001  # how soon an overdue run is expected to end
_MAX_POOLED_SLOTS = 4096  # With more, adding up every run costs more than it saves.


class Backfill:
    """What is free over time in one cycle. That only ever shrinks during the cycle."""

    def __init__(self, nodes: SchedNodes, now: float) -> None:
        self._nodes = nodes
        self._now = now
        self._reserved: dict[SchedNode, FreeTimeline] = {}
        self._idle: dict[SchedNode, None] = {}  # reserved, with free slots until then
        self._pools: dict[Pool, FreeTimeline] = {}
        # A failed search is remembered as the end of the run and the number of pieces that fit.
        self._shortfalls: dict[Piece, list[tuple[float, int]]] = {}
        self._all_slots: FreeTimeline | None = None  # never less than what is really free
        self._open_now: dict[SchedNode, dict[tuple[int, float], Amount]] = {}  # a cache
        self.work = 0  # nodes examined

    def copy(self) -> "Backfill":
        other = Backfill(self._nodes, self._now)
        other._reserved = {node: timeline.copy() for node, timeline in self._reserved.items()}
        other._pools = {pool: timeline.copy() for pool, timeline in self._pools.items()}
        other._all_slots = self._all_slots and self._all_slots.copy()
        return other

    def fit_now(self, demand: Demand) -> NodeAllocations | None:
        if demand.slots > self._nodes.free_slots:
            return None
        end = demand.end_if_started(self._now)
        if demand.claims and self.short_claim(demand.claims, NOW, end):
            return None
        picks = None
        for piece, chunk in zip(demand.pieces, demand.request.chunks, strict=True):
            if not (picks := self._pick_now(piece, chunk.count, end)):
                return None
        if picks and demand.countable:
            return _allocations(demand, picks)
        return self._place_within_limits(
            demand, lambda: (x[-1] for x in self._nodes.open), NOW, end
        )

    def has_pieces_now(self, demand: Demand) -> bool:
        """Whether enough of its first chunk's pieces fit now, whatever else it may lack."""
        wanted, end = demand.request.chunks[0].count, demand.end_if_started(self._now)
        enough_slots = demand.slots <= self._nodes.free_slots
        return enough_slots and bool(self._pick_now(demand.pieces[0], wanted, end))

    def may_fit_now(self, demand: Demand) -> bool:
        """If not, `fit_now` finds nothing for this demand, nor with more walltime or memory."""
        end, hosts = demand.end_if_started(self._now), demand.request.hosts
        if demand.slots > self._nodes.free_slots or self.short_claim(demand.claims, NOW, end):
            return False
        chunks = zip(demand.pieces, demand.request.chunks, strict=True)
        if not all(self._pick_now(piece, chunk.count, end) for piece, chunk in chunks):
            return False
        # Several chunks are placed by trial, and a larger job may span the site's node groups.
        if not hosts or len(demand.pieces) > 1 or hosts.ungrouped_too:
            return True
        return bool(self._place(demand, (entry[-1] for entry in self._nodes.open), NOW, end))

    def fit_later(self, demand: Demand) -> tuple[float, NodeAllocations] | None:
        if not demand.possible:
            return None
        search = self._earliest_by_counting if demand.countable else self._earliest_by_bisection
        start = self._enough_slots_at(demand)
        while found := search(demand, start):
            start = found[0]
            claim = self.short_claim(demand.claims, start, start + demand.duration)
            if claim is None:
                return found
            while claim and start < inf:
                start = self._pool_timeline(claim[0]).next_with(claim[1], start)
                claim = self.short_claim(demand.claims, start, start + demand.duration)
            if start == inf:
                break
        return None

    def amounts(self, demand: Demand, allocations: NodeAllocations) -> NodeAmounts:
        nodes, exclusive = self._nodes.by_name, demand.request.exclusive
        return [
            (node := nodes[s.node], (node.capacity[0] if exclusive else s.slots, s.gpus, s.memory))
            for s in allocations
        ]

    def reserve(self, demand: Demand, amounts: NodeAmounts, start: float) -> None:
        """Takes the resources from `start` on. If that is NOW, also call `ClusterView.assume`."""
        end = max(start, self._now) + demand.duration
        for node, amount in amounts:
            self._open_now.pop(node, None)
            if start != NOW and node not in self._reserved:
                self._reserved[node] = node.timeline.copy()
                if node.free[0] > 0:
                    self._idle[node] = None
            if node in self._reserved:
                self._reserved[node].take(start, end, amount)
        if self._all_slots:
            self._all_slots.take(start, end, (demand.slots, 0, 0))
        for pool, count in demand.claims:
            if start != NOW or pool in self._pools:
                self._pool_timeline(pool).take(start, end, (count, 0, 0))

    def short_claim(self, claims: tuple[Claim, ...], start: float, end: float) -> Claim | None:
        """The first claim whose limit has too little free at some time in this interval."""
        for pool, count in claims:
            if pool in self._pools or (count > pool.free and start != NOW):
                if count > self._pool_timeline(pool).least(start, end)[0]:
                    return pool, count
            elif count > pool.free:
                return pool, count
        return None

    def fits(self, piece: Piece, node: SchedNode, start: float, end: float) -> int:
        """How many such pieces fit on the node from `start` to `end`."""
        self.work += 1
        if node in piece.closed_periods:
            most = piece.fits(node, self._open(piece.closed_periods, node, start, end))
        else:
            most = piece.fits(node, self._free(node, start, end))
        if most and (node.pools or piece.counted):
            return piece.stocked(node, most, partial(self._pool_free, start, end))
        return most

    def _pool_free(self, start: float, end: float, pool: Pool) -> int:
        if start == NOW and pool not in self._pools:
            return pool.free
        return self._pool_timeline(pool).least(start, end)[0]

    def _enough_slots_at(self, demand: Demand) -> float:
        """When the cluster first has enough free slots. The search of the nodes begins there."""
        start, nodes = self._now + _OVERDUE_SECONDS, self._nodes
        if len(nodes.in_service) == 1 or nodes.slots > _MAX_POOLED_SLOTS:
            return start
        if self._all_slots is None:
            holdings = (each for node in nodes.in_service for each in node.holdings.values())
            self._all_slots = FreeTimeline.of((nodes.free_slots, 0, 0), holdings)
        return self._all_slots.first_gap(demand.slots, demand.duration, start)

    def _free(self, node: SchedNode, start: float, end: float) -> Amount:
        if timeline := self._reserved.get(node):
            return timeline.least(start, end)
        return node.free if start == NOW else node.timeline.least(start, start)

    def _open(
        self, closed_periods: ClosedPeriods, node: SchedNode, start: float, end: float
    ) -> Amount:
        """What is free, without what reservations keep from the job."""
        first = max(start, self._now)

        def free_from(at: float) -> Amount:
            return self._free(node, at if at > first else start, end)

        if (periods := closed_periods.get(node)) is None:
            return self._free(node, start, end)
        known = self._open_now.setdefault(node, {}) if start == NOW else {}
        if (key := (id(periods), end)) not in known:
            known[key] = open_amount(periods, node, first, end, free_from)
        return known[key]

    def _pool_timeline(self, pool: Pool) -> FreeTimeline:
        if pool not in self._pools:
            self._pools[pool] = FreeTimeline.of((pool.free, 0, 0), pool.holdings.values())
        return self._pools[pool]

    def _pick_now(self, piece: Piece, wanted: int, end: float) -> dict[SchedNode, int] | None:
        shortfalls = self._shortfalls.setdefault(piece, [])
        for tried_end, found in shortfalls:
            if tried_end <= end and found < wanted:
                return None
        offers: dict[SchedNode, int] = {}
        found = at_once = 0
        slots, suited = piece.amount[0], piece.nodes
        for _, _, _, node in self._nodes.open:
            if node.free[0] >= slots and node in suited and (most := piece.fits(node, node.free)):
                at_once += most
                if pieces := self.fits(piece, node, NOW, end):
                    offers[node] = pieces
                    found += pieces
                    if found >= wanted:
                        return _choose(self._gaps(piece, wanted, end, node), offers, wanted)
        shortfalls += (NOW, at_once), (end, found)
        return None

    def _gaps(self, piece: Piece, wanted: int, end: float, last: SchedNode) -> dict[SchedNode, int]:
        """Finds room that only a job this short can use, on nodes no scarcer than `last`."""
        gaps = {}
        for node in self._idle:
            if (
                node.scarcity <= last.scarcity
                and node in piece.nodes
                and (pieces := self.fits(piece, node, NOW, end))
                and (pieces := pieces - self.fits(piece, node, NOW, inf))
            ):
                gaps[node] = pieces
                if (wanted := wanted - pieces) <= 0:
                    break
        return gaps

    def _earliest_by_counting(
        self, demand: Demand, start: float
    ) -> tuple[float, NodeAllocations] | None:
        """Moves through time, counting the pieces that fit as more of each node comes free."""
        piece, wanted = demand.pieces[0], demand.request.chunks[0].count
        in_service, suited = self._nodes.in_service, piece.nodes
        # The heap holds the next unvisited node, and each visited node at the time when more of
        # it comes free.
        unvisited = (
            e for e in self._nodes.by_readiness(piece.amount) if in_service[e[1]] in suited
        )
        rises = list(islice(unvisited, 1))
        offers: dict[SchedNode, int] = {}
        found, first = 0, start
        while rises and (start := max(start, rises[0][0])) < inf:
            end = start + demand.duration
            while rises and rises[0][0] <= start:
                node = in_service[heappop(rises)[1]]
                if node not in offers and (following := next(unvisited, None)):
                    heappush(rises, following)
                pieces = self.fits(piece, node, start, end)
                found += pieces - offers.get(node, 0)
                offers[node] = pieces
                if (later := self._next_rise(piece, node, start, pieces)) < inf:
                    heappush(rises, (later, node.index))
            if found < wanted:
                continue
            # Since a node was counted, the later start may overlap a reservation on it.
            for node, had in offers.items() if start > first else ():
                if had and (node in self._reserved or node in piece.closed_periods):
                    offers[node] = self.fits(piece, node, start, end)
                    found += offers[node] - had
            if found >= wanted:
                return start, _allocations(demand, self._pick_later(piece, offers, wanted, end))
        return None

    def _next_rise(self, piece: Piece, node: SchedNode, after: float, pieces: int) -> float:
        timeline, closed_periods = self._reserved.get(node), piece.closed_periods.get(node)
        if pieces and piece.one_each and not (timeline or closed_periods):
            return inf
        slots = node.capacity[0] if piece.exclusive else piece.amount[0]
        later = (timeline or node.timeline).next_with(slots, after)
        return (
            min([later, *(c.end for c in closed_periods if c.end > after)])
            if closed_periods
            else later
        )

    def _pick_later(
        self, piece: Piece, offers: dict[SchedNode, int], wanted: int, end: float
    ) -> dict[SchedNode, int]:
        """Prefers room that is busy now, which leaves the most for others in the meantime."""
        nodes = sorted(
            (node for node in offers if offers[node]),
            key=lambda node: (node.scarcity, node.free[0]),
        )
        busy, found, scarcest = {}, 0, 0
        for node in nodes:
            if found >= wanted and node.scarcity > scarcest:
                break
            found, scarcest = found + offers[node], node.scarcity
            idle = self.fits(piece, node, NOW, end) if node.free[0] > 0 else 0
            if offers[node] > idle:
                busy[node] = offers[node] - idle
        return _choose(busy, {node: offers[node] for node in nodes}, wanted)

    def _earliest_by_bisection(
        self, demand: Demand, start: float
    ) -> tuple[float, NodeAllocations] | None:
        """Searches for a job whose pieces cannot just be counted, as when its chunks differ.

        It may miss an early gap between backfill reservations.
        """
        nodes = sorted(nodes_of(demand), key=lambda node: (node.scarcity, node.free[0]))
        steps = {at for node in nodes for at in (self._reserved.get(node) or node.timeline).times}
        steps.update(at for pool, _ in demand.claims for at in self._pool_timeline(pool).times)
        steps.update(
            period.end
            for closed_periods in demand.closed_periods.values()
            for period in closed_periods
        )
        times = [start, *sorted(at for at in steps if start < at < inf)]
        found: dict[float, NodeAllocations] = {}

        def fits_at(at: float) -> bool:
            if allocations := self._place_within_limits(
                demand, nodes.copy, at, at + demand.duration
            ):
                found[at] = allocations
            return bool(allocations)

        bisect_left(times, True, key=fits_at)
        return min(found.items(), key=lambda item: item[0], default=None)

    def _place(
        self, demand: Demand, nodes: Iterable[SchedNode], start: float, end: float
    ) -> NodeAllocations | None:
        closed, free = demand.closed_periods, partial(self._pool_free, start, end)
        rooms = (
            node.room(self._open(closed, node, start, end), free)
            for node in nodes
            if any(node in p.nodes and self.fits(p, node, start, end) for p in demand.pieces)
        )
        return place(demand.request, rooms)

    def _place_within_limits(
        self, demand: Demand, nodes: Callable[[], Iterable[SchedNode]], start: float, end: float
    ) -> NodeAllocations | None:
        """A job that takes more with each host gets no more hosts than its limits allow."""

        def allowed(found: NodeAllocations) -> bool:
            return not self.short_claim(demand.placed(found).claims, start, end)

        tried: Demand | None = demand
        while tried and (found := self._place(tried, nodes(), start, end)):
            if not demand.may_claim_more or allowed(found):
                return found
            if demand.counts_hosts:
                emptiest = sorted(nodes(), key=lambda node: -self._free(node, start, end)[0])
                if (fewer := self._place(tried, emptiest, start, end)) and allowed(fewer):
                    return fewer
            tried = tried.on_fewer_hosts(len(found))
        return None


def _choose(
    preferred: dict[SchedNode, int], offers: dict[SchedNode, int], wanted: int
) -> dict[SchedNode, int]:
    """Takes `wanted` pieces: the preferred first, then the rest of what is offered."""
    picks: dict[SchedNode, int] = {}
    for source in (preferred, offers):
        for node, pieces in source.items():
            had = picks.get(node, 0)
            if (more := min(pieces - had, wanted)) > 0:
                picks[node] = had + more
                if not (wanted := wanted - more):
                    return picks
    return picks


def _allocations(demand: Demand, picks: dict[SchedNode, int]) -> NodeAllocations:
    chunk = demand.request.chunks[0]
    return tuple(NodeAllocation.of(node.row.name, chunk, n) for node, n in picks.items())
