"""Turns a job's request into a demand: the nodes that it may use, when, and under which limits.

A demand takes the queue, the reservations and the nodes in service into account.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from msgspec.structs import replace

from torsion.model.resources.labels import suits
from torsion.model.resources.parsing import parse_request
from torsion.model.resources.placement import FreeResources, place
from torsion.model.resources.request import Arrangement, Chunk, ResourceRequest
from torsion.protocol.store.live_tables import ClusterWithoutJobs
from torsion.sched.policy.limits import Claim, Limits
from torsion.sched.policy.reservations import Access, Calendar, ClosedPeriods, lasting_amount
from torsion.sched.policy.timeline import OPEN_ENDED, Amount
from torsion.sched.state.nodes import SchedNode, SchedNodes
from torsion.sched.state.sched_job import Shape


@dataclass(slots=True, eq=False)
class Piece:
    """One chunk's worth of a job, which must fit on one node. Equal pieces share one object."""

    amount: Amount
    one_each: bool
    exclusive: bool
    nodes: dict[SchedNode, None]  # in service, and with the right names and properties
    closed_periods: ClosedPeriods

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
        self._suited: dict[object, dict[SchedNode, None]] = {}
        self._closed_periods: dict[object, ClosedPeriods] = {}
        self._pieces: dict[object, Piece] = {}
        self._possible: dict[object, bool] = {}

    def __len__(self) -> int:
        return len(self._possible)

    def of(self, shape: Shape) -> Demand:
        request = self._request(shape)
        duration = self._cluster.longest_run(shape.queue, request.walltime) or OPEN_ENDED
        access = self._calendar.access(shape, duration)
        pieces = tuple(self._piece(request, chunk, shape.avoid, access) for chunk in request.chunks)
        demand = Demand(request, pieces, self._limits.claims(shape), request.slots, duration)
        key = pieces, tuple(chunk.count for chunk in request.chunks)
        if key not in self._possible:
            self._possible[key] = place(request, _lasting_room(demand)) is not None
        demand.possible = self._possible[key]
        return demand

    def _request(self, shape: Shape) -> ResourceRequest:
        request, queue = shape.request, self._cluster.queues.get(shape.queue)
        chunks = request.chunks
        if request.arrangement is Arrangement.PACK:
            ranks = sum(chunk.count * chunk.ranks for chunk in chunks)
            labels = tuple(label for chunk in chunks for label in chunk.labels)
            chunks = (Chunk(1, request.slots, request.gpus, request.memory, ranks, labels=labels),)
        # The queue's properties apply even to a job that names its own neednodes, or that was
        # submitted before the queue had them.
        if queue and (required := queue.node_labels):
            queue_labels = parse_request({"neednodes": required}).chunks[0].labels
            chunks = tuple(
                replace(chunk, labels=tuple(dict.fromkeys(chunk.labels + queue_labels)))
                for chunk in chunks
            )
        return replace(request, chunks=chunks)

    def _piece(
        self,
        request: ResourceRequest,
        chunk: Chunk,
        avoid: tuple[str, ...],
        access: Access,
    ) -> Piece:
        amount = chunk.slots, chunk.gpus, chunk.memory
        one_each = request.arrangement is not Arrangement.FREE
        where = chunk.labels, avoid, request.reservation
        key = amount, one_each, request.exclusive, where, access
        if key not in self._pieces:
            if where not in self._suited:
                self._suited[where] = dict.fromkeys(self._suitable(*where))
            if access not in self._closed_periods:
                self._closed_periods[access] = self._calendar.closed_periods(access)
            nodes, closed_periods = self._suited[where], self._closed_periods[access]
            self._pieces[key] = Piece(amount, one_each, request.exclusive, nodes, closed_periods)
        return self._pieces[key]

    def _suitable(
        self, labels: tuple[str, ...], avoid: tuple[str, ...], bound: str
    ) -> list[SchedNode]:
        nodes = self._nodes.in_service
        if bound:
            reservation = self._cluster.reservations.get(bound)
            inside = set(reservation.nodes if reservation else ())
            nodes = [node for node in nodes if node.row.name in inside]
        if not labels and not avoid:
            return nodes
        return [
            node
            for node in nodes
            if node.row.name not in avoid and all(suits(node.row, each) for each in labels)
        ]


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
