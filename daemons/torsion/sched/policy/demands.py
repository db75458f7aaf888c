"""What a job asks of today's nodes: its need, narrowed by its queue and by reservations."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import inf
from typing import NamedTuple

from msgspec.structs import replace

from torsion.model.cluster.account_names import same_name
from torsion.model.cluster.sharing import Reservation
from torsion.model.job.job import Job
from torsion.model.resources.labels import suits
from torsion.model.resources.parsing import parse_request
from torsion.model.resources.placement import FreeResources, place
from torsion.model.resources.request import Arrangement, Chunk, ResourceRequest
from torsion.protocol.store.live_tables import Cluster
from torsion.sched.policy.limits import Claim, Limits
from torsion.sched.policy.timeline import OPEN_ENDED, Amount
from torsion.sched.state.nodes import SchedNode, SchedNodes


class Closure(NamedTuple):
    """A time during which a node is shut to a job."""

    start: float
    end: float
    reservation: str


Closures = dict[SchedNode, list[Closure]]


@dataclass(slots=True, eq=False)
class Piece:
    """A part of a job that fits on one host. Jobs that ask for the same share one object."""

    amount: Amount
    one_each: bool
    exclusive: bool
    hosts: dict[SchedNode, None]  # in service, and with the right names and properties
    closures: Closures

    def fits(self, host: SchedNode, free: Amount) -> int:
        """How many go into `free`."""
        slots, gpus, memory = self.amount
        if free[0] < slots or (self.exclusive and free[0] < host.whole[0]):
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
    def closures(self) -> Closures:
        return self.pieces[0].closures

    def end_if_started(self, now: float) -> float:
        """A job with no walltime must not seem to end together with another that starts now."""
        return now + self.duration + (not self.request.walltime)

    def over_a_limit(self) -> bool:
        """Counted resources that are merely in use are booked and waited for, as nodes are."""
        return any(
            count > (pool.limit.most if pool.limit.counted else pool.free)
            for pool, count in self.claims
        )


def admits(reservation: Reservation, job: Job) -> bool:
    return (
        any(same_name(each, job.owner.user) for each in reservation.users)
        or any(same_name(each, job.group) for each in reservation.groups)
        or job.spec.account in reservation.accounts
        or job.queue in reservation.queues
    )


class Demands:
    """Good until nodes, reservations, queues or settings change."""

    def __init__(self, cluster: Cluster, hosts: SchedNodes, limits: Limits) -> None:
        self._cluster = cluster
        self._hosts = hosts
        self._limits = limits
        self._suited: dict[object, dict[SchedNode, None]] = {}
        self._closures: dict[object, Closures] = {}
        self._pieces: dict[object, Piece] = {}
        self._possible: dict[object, bool] = {}

    def __len__(self) -> int:
        return len(self._possible)

    def of(self, job: Job) -> Demand:
        need = self._need(job)
        reservations = self._cluster.reservations
        shut = tuple(name for name, each in reservations.items() if not admits(each, job))
        access = shut, need.reservation, bool(need.reservation and need.walltime)
        pieces = tuple(self._piece(need, chunk, job.avoid, access) for chunk in need.chunks)
        duration = self._cluster.longest_run(job.queue, need.walltime) or OPEN_ENDED
        demand = Demand(need, pieces, self._limits.claims(job), need.slots, duration)
        key = pieces, tuple(chunk.count for chunk in need.chunks)
        if key not in self._possible:
            self._possible[key] = fits_when_empty(need, _lasting_hosts(demand))
        demand.possible = self._possible[key]
        return demand

    def _need(self, job: Job) -> ResourceRequest:
        need, queue = job.request, self._cluster.queues.get(job.queue)
        chunks = need.chunks
        if need.arrangement is Arrangement.PACK:
            ranks = sum(chunk.count * chunk.ranks for chunk in chunks)
            labels = tuple(label for chunk in chunks for label in chunk.labels)
            chunks = (Chunk(1, need.slots, need.gpus, need.memory, ranks, labels=labels),)
        # The tie holds even for a job that names its own neednodes, or that came before the tie.
        if queue and (tie := queue.node_labels):
            tied = parse_request({"neednodes": tie}).chunks[0].labels
            chunks = tuple(
                replace(chunk, labels=tuple(dict.fromkeys(chunk.labels + tied))) for chunk in chunks
            )
        return replace(need, chunks=chunks)

    def _piece(
        self,
        need: ResourceRequest,
        chunk: Chunk,
        avoid: tuple[str, ...],
        access: tuple[tuple[str, ...], str, bool],
    ) -> Piece:
        amount = chunk.slots, chunk.gpus, chunk.memory
        one_each = need.arrangement is not Arrangement.FREE
        where = chunk.labels, avoid, need.reservation
        key = amount, one_each, need.exclusive, where, access
        if key not in self._pieces:
            if where not in self._suited:
                self._suited[where] = dict.fromkeys(self._suitable(*where))
            if access not in self._closures:
                self._closures[access] = self._shut(*access)
            hosts, closures = self._suited[where], self._closures[access]
            self._pieces[key] = Piece(amount, one_each, need.exclusive, hosts, closures)
        return self._pieces[key]

    def _suitable(
        self, labels: tuple[str, ...], avoid: tuple[str, ...], bound: str
    ) -> list[SchedNode]:
        hosts = self._hosts.serving
        if bound:
            reservation = self._cluster.reservations.get(bound)
            inside = set(reservation.nodes if reservation else ())
            hosts = [host for host in hosts if host.node.name in inside]
        if not labels and not avoid:
            return hosts
        return [
            h
            for h in hosts
            if h.node.name not in avoid and all(suits(h.node, each) for each in labels)
        ]

    def _shut(self, shut: tuple[str, ...], bound: str, has_walltime: bool) -> Closures:
        closures: Closures = {}
        for name, reservation in self._cluster.reservations.items():
            end = reservation.end or inf
            times = [(reservation.start, end)] if name in shut else []
            if name == bound:
                times.append((-inf, reservation.start))
                if has_walltime and end < inf:
                    times.append((end, inf))
            for node in reservation.nodes if times else ():
                if host := self._hosts.by_name.get(node):
                    closures.setdefault(host, []).extend(Closure(*each, name) for each in times)
        return closures


def fits_when_empty(need: ResourceRequest, hosts: Iterable[SchedNode]) -> bool:
    return place(need, (FreeResources(host.node, *host.whole) for host in hosts)) is not None


def hosts_of(demand: Demand) -> Iterable[SchedNode]:
    if len(demand.pieces) == 1:
        return demand.pieces[0].hosts
    return {host: None for piece in demand.pieces for host in piece.hosts}


def _lasting_hosts(demand: Demand) -> Iterable[SchedNode]:
    """Without those that others have reserved with no end."""
    for host in hosts_of(demand):
        closures = demand.closures.get(host, ())
        if not any(c.end == inf and c.reservation != demand.request.reservation for c in closures):
            yield host
