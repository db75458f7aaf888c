"""Where a job fits now, or else when, given what has been promised to the jobs ahead of it."""

from bisect import bisect_left
from collections.abc import Iterable
from heapq import heappop, heappush
from itertools import islice
from math import inf

from torsion.model.resources.placement import FreeResources, NodeAllocation, place
from torsion.sched.policy.demands import Closures, Demand, Piece, hosts_of
from torsion.sched.policy.limits import Claim, Pool
from torsion.sched.policy.timeline import NOW, Amount, FreeTimeline
from torsion.sched.state.cluster_view import Takings
from torsion.sched.state.nodes import SchedNode, SchedNodes

Shares = tuple[NodeAllocation, ...]
_MOMENT = 0.001  # how soon an overdue run is expected to end
_MOST_POOLED_SLOTS = 4096  # beyond which adding up every run costs more than it saves


class Backfill:
    """Lasts for one pass, during which what is free only ever shrinks."""

    def __init__(self, hosts: SchedNodes, now: float) -> None:
        self._hosts = hosts
        self._now = now
        self._booked: dict[SchedNode, FreeTimeline] = {}
        self._idle: dict[SchedNode, None] = {}  # booked, and with free slots until then
        self._pools: dict[Pool, FreeTimeline] = {}
        # Searches that failed: for a run this long, there were only so many pieces.
        self._shortfalls: dict[Piece, list[tuple[float, int]]] = {}
        self._all_slots: FreeTimeline | None = None  # never less than what is really free
        self.work = 0  # hosts examined

    def copy(self) -> "Backfill":
        other = Backfill(self._hosts, self._now)
        other._booked = {host: timeline.copy() for host, timeline in self._booked.items()}
        other._pools = {pool: timeline.copy() for pool, timeline in self._pools.items()}
        other._all_slots = self._all_slots and self._all_slots.copy()
        return other

    def fit_now(self, demand: Demand) -> Shares | None:
        if demand.slots > self._hosts.free_slots:
            return None
        end = demand.end_if_started(self._now)
        if demand.claims and self.short_claim(demand.claims, NOW, end):
            return None
        picks = None
        for piece, chunk in zip(demand.pieces, demand.request.chunks, strict=True):
            if not (picks := self._pick_now(piece, chunk.count, end)):
                return None
        if picks and len(demand.pieces) == 1:
            return _shares(demand, picks)
        return self._place(demand, (entry[-1] for entry in self._hosts.open), NOW, end)

    def fit_later(self, demand: Demand) -> tuple[float, Shares] | None:
        if not demand.possible:
            return None
        search = self._sweep if len(demand.pieces) == 1 else self._bisect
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

    def takings(self, demand: Demand, shares: Shares) -> Takings:
        hosts, exclusive = self._hosts.by_name, demand.request.exclusive
        return [
            (host := hosts[s.node], (host.whole[0] if exclusive else s.slots, s.gpus, s.memory))
            for s in shares
        ]

    def book(self, demand: Demand, takings: Takings, start: float) -> None:
        """With a start of NOW, the caller must also tell the view."""
        end = max(start, self._now) + demand.duration
        for host, amount in takings:
            if start != NOW and host not in self._booked:
                self._booked[host] = host.timeline.copy()
                if host.free[0] > 0:
                    self._idle[host] = None
            if host in self._booked:
                self._booked[host].take(start, end, amount)
        if self._all_slots:
            self._all_slots.take(start, end, (demand.slots, 0, 0))
        for pool, count in demand.claims:
            if start != NOW or pool in self._pools:
                self._pool_timeline(pool).take(start, end, (count, 0, 0))

    def short_claim(self, claims: tuple[Claim, ...], start: float, end: float) -> Claim | None:
        for pool, count in claims:
            if pool in self._pools or (count > pool.free and start != NOW):
                if count > self._pool_timeline(pool).least(start, end)[0]:
                    return pool, count
            elif count > pool.free:
                return pool, count
        return None

    def fits(self, piece: Piece, host: SchedNode, start: float, end: float) -> int:
        self.work += 1
        if piece.closures and self._closed(piece.closures, host, start, end):
            return 0
        return piece.fits(host, self._free(host, start, end))

    def _enough_slots_at(self, demand: Demand) -> float:
        """No start can be sooner, so the search of each host may begin there."""
        start, hosts = self._now + _MOMENT, self._hosts
        if len(hosts.serving) == 1 or hosts.slots > _MOST_POOLED_SLOTS:
            return start
        if self._all_slots is None:
            holdings = (each for host in hosts.serving for each in host.holdings.values())
            self._all_slots = FreeTimeline.of((hosts.free_slots, 0, 0), holdings)
        return self._all_slots.first_gap(demand.slots, demand.duration, start)

    def _free(self, host: SchedNode, start: float, end: float) -> Amount:
        if timeline := self._booked.get(host):
            return timeline.least(start, end)
        return host.free if start == NOW else host.timeline.least(start, start)

    def _closed(self, closures: Closures, host: SchedNode, start: float, end: float) -> bool:
        start = max(start, self._now)
        return any(each.start < end and each.end > start for each in closures.get(host, ()))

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
        slots, suited = piece.amount[0], piece.hosts
        for _, _, _, host in self._hosts.open:
            if host.free[0] >= slots and host in suited and (most := piece.fits(host, host.free)):
                at_once += most
                if pieces := self.fits(piece, host, NOW, end):
                    offers[host] = pieces
                    found += pieces
                    if found >= wanted:
                        return _choose(self._gaps(piece, wanted, end, host), offers, wanted)
        shortfalls += (NOW, at_once), (end, found)
        return None

    def _gaps(self, piece: Piece, wanted: int, end: float, last: SchedNode) -> dict[SchedNode, int]:
        """Room that only a job this short can use, on hosts no scarcer than `last`."""
        gaps = {}
        for host in self._idle:
            if (
                host.scarcity <= last.scarcity
                and host in piece.hosts
                and (pieces := self.fits(piece, host, NOW, end))
                and (pieces := pieces - self.fits(piece, host, NOW, inf))
            ):
                gaps[host] = pieces
                if (wanted := wanted - pieces) <= 0:
                    break
        return gaps

    def _sweep(self, demand: Demand, start: float) -> tuple[float, Shares] | None:
        """Moves through time, counting the pieces that fit as each host's room grows."""
        piece, wanted = demand.pieces[0], demand.request.chunks[0].count
        serving, suited = self._hosts.serving, piece.hosts
        # The heap has the hosts that were met and will rise again, and the next to be met.
        unmet = (e for e in self._hosts.by_readiness(piece.amount) if serving[e[1]] in suited)
        rises = list(islice(unmet, 1))
        offers: dict[SchedNode, int] = {}
        found, first = 0, start
        while rises and (start := max(start, rises[0][0])) < inf:
            end = start + demand.duration
            while rises and rises[0][0] <= start:
                host = serving[heappop(rises)[1]]
                if host not in offers and (following := next(unmet, None)):
                    heappush(rises, following)
                pieces = self.fits(piece, host, start, end)
                found += pieces - offers.get(host, 0)
                offers[host] = pieces
                if (later := self._next_rise(piece, host, start, pieces)) < inf:
                    heappush(rises, (later, host.index))
            if found < wanted:
                continue
            # Since a host was counted, the run may have slid into something booked on it.
            for host, had in offers.items() if start > first else ():
                if had and (host in self._booked or host in piece.closures):
                    offers[host] = self.fits(piece, host, start, end)
                    found += offers[host] - had
            if found >= wanted:
                return start, _shares(demand, self._pick_later(piece, offers, wanted, end))
        return None

    def _next_rise(self, piece: Piece, host: SchedNode, after: float, pieces: int) -> float:
        timeline, closures = self._booked.get(host), piece.closures.get(host)
        if pieces and piece.one_each and not (timeline or closures):
            return inf
        slots = host.whole[0] if piece.exclusive else piece.amount[0]
        later = (timeline or host.timeline).next_with(slots, after)
        return min([later, *(c.end for c in closures if c.end > after)]) if closures else later

    def _pick_later(
        self, piece: Piece, offers: dict[SchedNode, int], wanted: int, end: float
    ) -> dict[SchedNode, int]:
        """Prefers room that is busy now, which leaves the most for others in the meantime."""
        hosts = sorted((h for h in offers if offers[h]), key=lambda h: (h.scarcity, h.free[0]))
        busy, found, scarcest = {}, 0, 0
        for host in hosts:
            if found >= wanted and host.scarcity > scarcest:
                break
            found, scarcest = found + offers[host], host.scarcity
            idle = self.fits(piece, host, NOW, end) if host.free[0] > 0 else 0
            if offers[host] > idle:
                busy[host] = offers[host] - idle
        return _choose(busy, {host: offers[host] for host in hosts}, wanted)

    def _bisect(self, demand: Demand, start: float) -> tuple[float, Shares] | None:
        """For unlike chunks, which cannot be counted. Among bookings it may miss an early gap."""
        hosts = sorted(hosts_of(demand), key=lambda host: (host.scarcity, host.free[0]))
        steps = {at for host in hosts for at in (self._booked.get(host) or host.timeline).times}
        steps.update(closure.end for closures in demand.closures.values() for closure in closures)
        times = [start, *sorted(at for at in steps if start < at < inf)]
        found: dict[float, Shares] = {}

        def fits_at(at: float) -> bool:
            if shares := self._place(demand, hosts, at, at + demand.duration):
                found[at] = shares
            return bool(shares)

        bisect_left(times, True, key=fits_at)
        return min(found.items(), key=lambda item: item[0], default=None)

    def _place(
        self, demand: Demand, hosts: Iterable[SchedNode], start: float, end: float
    ) -> Shares | None:
        rooms = [
            FreeResources(host.node, *(max(0, each) for each in self._free(host, start, end)))
            for host in hosts
            if any(host in p.hosts and self.fits(p, host, start, end) for p in demand.pieces)
        ]
        return place(demand.request, rooms)


def _choose(
    preferred: dict[SchedNode, int], offers: dict[SchedNode, int], wanted: int
) -> dict[SchedNode, int]:
    """Takes `wanted` pieces: the preferred first, then the rest of what is offered."""
    picks: dict[SchedNode, int] = {}
    for source in (preferred, offers):
        for host, pieces in source.items():
            had = picks.get(host, 0)
            if (more := min(pieces - had, wanted)) > 0:
                picks[host] = had + more
                if not (wanted := wanted - more):
                    return picks
    return picks


def _shares(demand: Demand, picks: dict[SchedNode, int]) -> Shares:
    chunk = demand.request.chunks[0]
    return tuple(
        NodeAllocation(
            host.node.name, chunk.slots * n, chunk.gpus * n, chunk.memory * n, chunk.ranks * n
        )
        for host, n in picks.items()
    )
