"""Turns a job's request into a demand: the nodes that it may use, when, and under which limits.

A demand takes the queue, the reservations and the nodes in service into account.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from dataclasses import replace as changed
from functools import partial
from itertools import chain

from msgspec.structs import replace

from torsion.model.cluster.node import RUNS
from torsion.model.cluster.queue_nodes import QueueNodes, may_span, with_labels
from torsion.model.job.run import Part, Run
from torsion.model.resources.labels import suits
from torsion.model.resources.placement import FreeResources, NodeAllocation, place, summed
from torsion.model.resources.request import Arrangement, Chunk, Counted, HostRules, ResourceRequest
from torsion.protocol.store.live_tables import ClusterWithoutJobs
from torsion.sched.policy.limits import Claim, Limits, Pool
from torsion.sched.policy.reservations import Access, Calendar, ClosedPeriods, lasting_amount
from torsion.sched.policy.timeline import OPEN_ENDED, Amount
from torsion.sched.state.nodes import SchedNode, SchedNodes, free_now
from torsion.sched.state.sched_job import Shape


@dataclass(slots=True, eq=False)
class Piece:
    """One chunk's worth of a job, which must fit on one node. Equal pieces share one object."""

    amount: Amount
    one_each: bool
    exclusive: bool
    nodes: dict[SchedNode, None]  # in service, and with the right names and properties
    closed_periods: ClosedPeriods
    counted: Counted = ()

    def stocked(self, node: SchedNode, most: int, free: Callable[[Pool], int] = free_now) -> int:
        """How many of `most` pieces the node's pools have enough for. `fits` leaves them out."""
        if RUNS in node.pools and free(node.pools[RUNS]) < 1:
            return 0
        for name, amount in self.counted:
            most = min(most, free(node.pools[name]) // amount if name in node.pools else 0)
        return max(0, most)

    def fits(self, node: SchedNode, free: Amount) -> int:
        """How many such pieces fit into `free`."""
        slots, gpus, memory = self.amount
        if free[0] < slots or (self.exclusive and free[0] < node.capacity[0]):
            return 0
        most = 1 if self.one_each else free[0] // slots
        if gpus:
            most = min(most, free[1] // gpus)
        if memory:
            most = min(most, free[2] // memory)
        return most if most > 0 else 0


@dataclass(slots=True, eq=False)
class Demand:
    request: ResourceRequest  # with the queue's properties, and as one chunk if it is to be packed
    pieces: tuple[Piece, ...]  # one for each chunk
    claims: tuple[Claim, ...]
    slots: int
    duration: float
    possible: bool = False  # it fits the nodes in service once they are empty
    # This gives the claims of a run that has been placed, where they depend on its nodes.
    measure: Callable[[Sequence[NodeAllocation]], tuple[Claim, ...]] | None = None
    counts_hosts: bool = False  # a limit counts its nodes, and its chunks may share them

    @property
    def countable(self) -> bool:
        """Whether it fits wherever enough pieces do. If not, only `place` can tell."""
        return len(self.pieces) == 1 and not self.may_claim_more

    @property
    def may_claim_more(self) -> bool:
        """Whether it can take more of a limit on some nodes than on others."""
        return self.counts_hosts or self.request.hosts is not None

    def placed(self, allocations: Sequence[NodeAllocation]) -> "Demand":
        """The demand with all that it takes on these nodes."""
        if self.measure is None:
            return self
        slots = sum(each.slots for each in allocations)
        return changed(self, claims=self.measure(allocations), slots=slots)

    def on_fewer_hosts(self, count: int) -> "Demand | None":
        """The demand on fewer hosts than `count`, if the job allows that and it would save."""
        hosts = self.request.hosts
        if not hosts or count <= hosts.least or len(self.pieces) > 1:
            return None
        if not (hosts.grows or hosts.gpus or hosts.memory or hosts.whole):
            return None
        return changed(self, request=replace(self.request, hosts=replace(hosts, most=count - 1)))

    @property
    def closed_periods(self) -> ClosedPeriods:
        return self.pieces[0].closed_periods

    def end_if_started(self, now: float) -> float:
        """A job with no walltime must not seem to end together with another that starts now."""
        return now + self.duration + (not self.request.walltime)

    def over_a_limit(self) -> bool:
        """A counted resource that is only in use is reserved and waited for, as a node is."""
        return any(
            count > (pool.limit.most if pool.limit.counted else pool.free)
            for pool, count in self.claims
        )


class Demands:
    """Caches demands. Replace it when nodes, reservations, queues or settings change."""

    def __init__(
        self, cluster: ClusterWithoutJobs, nodes: SchedNodes, limits: Limits, calendar: Calendar
    ) -> None:
        self._calendar = calendar
        self._cluster = cluster
        self._nodes = nodes
        self._limits = limits
        self._by_shape: dict[str, Demand] = {}  # A stream of jobs opens the same group often.
        self._suited: dict[object, dict[SchedNode, None]] = {}
        self._closed_periods: dict[object, ClosedPeriods] = {}
        self._pieces: dict[object, Piece] = {}
        self._possible: dict[object, bool] = {}
        self._on_fewest_hosts: dict[object, int] = {}
        rows = [node.row for node in nodes.by_name.values()]
        self._queue_nodes = QueueNodes(rows)
        self._any_stock = any(row.stock for row in rows)

    def __len__(self) -> int:
        return len(self._possible) + len(self._by_shape)

    def of(self, shape: Shape) -> Demand:
        if (demand := self._by_shape.get(shape.key)) is None:
            demand = self._work_out(shape)
            if shape.key:  # The floor or the ceiling of a branch has none.
                self._by_shape[shape.key] = demand
        return demand

    def _work_out(self, shape: Shape) -> Demand:
        """As in OpenPBS, a job that fits no group of node_group_key may span them."""
        request = self._request(shape)
        for grouped in self._in_default_groups(shape, request):
            if (demand := self._demand(shape, grouped)).possible:
                return demand
        return self._demand(shape, request)

    def _in_default_groups(self, shape: Shape, request: ResourceRequest) -> list[ResourceRequest]:
        settings, queue = self._cluster.settings, self._cluster.queues.get(shape.queue)
        hosts = request.hosts or HostRules()
        if not settings.flag("node_group_enable") or hosts.group or not may_span(request):
            return []
        keys = (queue and queue.items("node_group_key")) or settings.items("node_group_key")
        names = [found.name if (found := settings.resources.find(key)) else key for key in keys]
        return [
            replace(request, hosts=replace(hosts, group=name, ungrouped_too=True)) for name in names
        ]

    def _demand(self, shape: Shape, request: ResourceRequest) -> Demand:
        duration = self._cluster.longest_run(shape.queue, request.walltime) or OPEN_ENDED
        access = self._calendar.access(shape, duration)
        pieces = tuple(self._piece(request, chunk, shape, access) for chunk in request.chunks)
        claims = partial(claims_of, self._cluster, self._nodes, self._limits, shape)
        demand = Demand(request, pieces, claims(()), request.slots, duration)
        if request.hosts or self._any_stock:
            demand.measure = claims
        key = pieces, tuple(chunk.count for chunk in request.chunks), request.hosts
        if key not in self._possible:
            self._possible[key] = place(request, _lasting_room(demand)) is not None
        demand.possible = self._possible[key]
        shares_hosts = request.arrangement is Arrangement.FREE and request.pieces > 1
        if shares_hosts and any(pool.limit.counts_hosts for pool, _ in demand.claims):
            demand.measure, demand.counts_hosts = claims, True
            if key not in self._on_fewest_hosts:
                largest_first = sorted(_lasting_room(demand), key=lambda room: -room.slots)
                self._on_fewest_hosts[key] = len(place(request, largest_first) or ())
            fewest = self._on_fewest_hosts[key]
            demand.claims = tuple(
                (pool, fewest if pool.limit.counts_hosts else count)
                for pool, count in demand.claims
            )
        return demand

    def _request(self, shape: Shape) -> ResourceRequest:
        request = self._cluster.settings.resources.bind(shape.request)
        queue = self._cluster.queues.get(shape.queue)
        chunks = request.chunks
        if request.arrangement is Arrangement.PACK:
            ranks = sum(chunk.count * chunk.ranks for chunk in chunks)
            labels = tuple(label for chunk in chunks for label in chunk.labels)
            counted = summed((n, c.count * each) for c in chunks for n, each in c.counted)
            own = replace(request, hosts=None)  # without what it takes of its one host
            whole = Chunk(1, own.slots, own.gpus, own.memory, ranks, labels=labels, counted=counted)
            chunks = (whole,)
        labels = self._queue_nodes.labels(queue, request) if queue else ()
        return with_labels(replace(request, chunks=chunks), labels)

    def _piece(
        self,
        request: ResourceRequest,
        chunk: Chunk,
        shape: Shape,
        access: Access,
    ) -> Piece:
        amount = chunk.slots, chunk.gpus, chunk.memory
        one_each = request.arrangement is not Arrangement.FREE
        where = chunk.labels, shape.avoid, request.reservation, shape.capabilities
        key = amount, one_each, request.exclusive, where, access, chunk.counted
        if key not in self._pieces:
            if where not in self._suited:
                self._suited[where] = dict.fromkeys(self._suitable(*where))
            if access not in self._closed_periods:
                self._closed_periods[access] = self._calendar.closed_periods(access)
            nodes, closed_periods = self._suited[where], self._closed_periods[access]
            self._pieces[key] = Piece(
                amount, one_each, request.exclusive, nodes, closed_periods, chunk.counted
            )
        return self._pieces[key]

    def _suitable(
        self, labels: tuple[str, ...], avoid: tuple[str, ...], bound: str, needed: tuple[str, ...]
    ) -> list[SchedNode]:
        nodes = self._nodes.in_service
        if bound:
            reservation = self._cluster.reservations.get(bound)
            inside = set(reservation.nodes if reservation else ())
            nodes = [node for node in nodes if node.row.name in inside]
        if needed:
            nodes = [node for node in nodes if node.row.is_capable(needed)]
        if not labels and not avoid:
            return nodes
        return [
            node
            for node in nodes
            if node.row.name not in avoid and all(suits(node.row, each) for each in labels)
        ]


def claims_of(
    cluster: ClusterWithoutJobs,
    nodes: SchedNodes,
    limits: Limits,
    shape: Shape,
    parts: Sequence[NodeAllocation | Part],
    run: Run | None = None,
) -> tuple[Claim, ...]:
    """What a run with these parts draws on. With none, it is the least that any run draws."""
    request = asked = shape.request
    if asked.hosts and parts:
        slots = sum(len(p.slots) if isinstance(p, Part) else p.slots for p in parts)
        gpus = sum(len(p.gpus) if isinstance(p, Part) else p.gpus for p in parts)
        request = asked.on_hosts(len(parts), slots, gpus)
    request = cluster.settings.resources.bind(request)
    sized = shape if request is asked else replace(shape, request_or_traceback=request)
    claims = limits.claims(sized, run, len(parts))
    stocked = [
        (node, part) for part in parts if (node := nodes.by_name.get(part.node)) and node.pools
    ]
    if not stocked:
        return claims
    return (*claims, *chain.from_iterable(node.claims(part.counted) for node, part in stocked))


def fits_when_empty(request: ResourceRequest, nodes: Iterable[SchedNode]) -> bool:
    return place(request, (FreeResources(node.row, *node.capacity) for node in nodes)) is not None


def nodes_of(demand: Demand) -> Iterable[SchedNode]:
    if len(demand.pieces) == 1:
        return demand.pieces[0].nodes
    return {node: None for piece in demand.pieces for node in piece.nodes}


def _lasting_room(demand: Demand) -> Iterable[FreeResources]:
    """The demand's nodes when empty, without what others have reserved with no end."""
    for node in nodes_of(demand):
        periods = demand.closed_periods.get(node)
        bound = demand.request.reservation
        amount = lasting_amount(periods, node, bound) if periods else node.capacity
        yield FreeResources(node.row, *amount)
