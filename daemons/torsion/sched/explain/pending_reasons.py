"""Why the jobs of a group did not start in a plan."""

from collections.abc import Iterator

from torsion.model.cluster.hostnames import natural_order
from torsion.model.errors import listed
from torsion.model.job.job import Job
from torsion.model.job.naming import job_id_of
from torsion.model.reason_kinds import ReasonKind
from torsion.model.reasons import Figure, Reason, because
from torsion.model.resources.placement import FreeResources, place
from torsion.model.resources.request import Arrangement, ResourceRequest
from torsion.model.units import format_size
from torsion.sched.policy.cycle import BackfillReservation, Cycle
from torsion.sched.policy.demands import Closure, Demand, Piece, admits, fits_when_empty, hosts_of
from torsion.sched.policy.limits import Pool
from torsion.sched.policy.timeline import NOW
from torsion.sched.state.job_queue import ShapeGroup
from torsion.sched.state.nodes import SchedNode


class PendingExplainer:
    def __init__(self, plan: Cycle) -> None:
        self._plan = plan
        self._view = plan.view
        self.bookings = plan.bookings()
        self._room_now: dict[tuple[Piece, float], int] = {}
        self._obstacles: dict[object, Reason] = {}
        self._absences: dict[object, Reason | None] = {}

    def reason(self, group: ShapeGroup) -> Reason:
        """The most lasting obstacle, since removing a lesser one would not help."""
        if not self._plan.leaves_waiting(group):
            return because(ReasonKind.ABOUT_TO_START)
        demand, job = self._view.demand(group), group.sample
        return (
            self._binding(demand, job)
            or self._absent_nodes(demand, job)
            or self._limit(demand)
            or self._obstacle(demand)
        )

    def booked_reason(self, booking: BackfillReservation, group: ShapeGroup) -> Reason:
        """The group's reason, with the start that is kept for this job where that adds to it."""
        reason = self.reason(group)
        if reason.kind == ReasonKind.NODES_BUSY and self._plan.is_dated(booking.start):
            return because(
                ReasonKind.NODES_BUSY_UNTIL, **reason.figures, start_at=int(booking.start)
            )
        return reason

    def closure(self, demand: Demand, host: SchedNode) -> Closure | None:
        now = self._plan.now
        self._plan.calendar.work += 1
        closures = demand.closures.get(host, ())
        return min((c for c in closures if c.start < now + demand.duration and c.end > now),
                   default=None)  # fmt: skip

    def bookings_in_the_way(
        self, demand: Demand
    ) -> Iterator[tuple[BackfillReservation, SchedNode]]:
        """Each host on which a booking leaves less for this demand than is free now."""
        end = demand.end_if_started(self._plan.now)
        for booking in self.bookings:
            for host, _ in booking.takings if booking.start < end else ():
                if host.free[0] > 0 and any(
                    host in piece.hosts
                    and self._plan.calendar.fits(piece, host, NOW, end)
                    < piece.fits(host, host.free)
                    for piece in demand.pieces
                ):
                    yield booking, host

    def job_id(self, booking: BackfillReservation) -> str:
        return job_id_of(self._view.cluster.jobs[booking.turn.job], "")

    def _binding(self, demand: Demand, job: Job) -> Reason | None:
        name, now = demand.request.reservation, self._plan.now
        if not name:
            return None
        reservation = self._view.cluster.reservations.get(name)
        if reservation is None:
            return because(ReasonKind.RESERVATION_UNKNOWN, reservation=name)
        if not admits(reservation, job):
            return because(
                ReasonKind.RESERVATION_NOT_ADMITTED, reservation=name, user=job.owner.user
            )
        longest = self._view.cluster.longest_run(job.queue, demand.request.walltime)
        if reservation.end and max(now, reservation.start) + longest > reservation.end:
            return because(
                ReasonKind.RESERVATION_TOO_SHORT,
                reservation=name,
                end_at=reservation.end,
                walltime_seconds=demand.request.walltime,
            )
        if reservation.start > now:
            return because(
                ReasonKind.RESERVATION_NOT_BEGUN, reservation=name, start_at=reservation.start
            )
        return None

    def _absent_nodes(self, demand: Demand, job: Job) -> Reason | None:
        if demand.possible:
            return None
        key = demand.pieces, demand.request.chunks
        if key not in self._absences:
            self._absences[key] = self._absence(demand, job)
        return self._absences[key]

    def _absence(self, demand: Demand, job: Job) -> Reason | None:
        need = demand.request
        self._plan.calendar.work += len(self._view.hosts.by_name)
        if fits_when_empty(need, hosts_of(demand)):
            return None  # they are reserved with no end
        hosts = list(self._view.hosts.by_name.values())
        if bound := self._view.cluster.reservations.get(need.reservation):
            hosts = [host for host in hosts if host.node.name in bound.nodes]
        if not fits_when_empty(need, hosts):
            short = [host.node.name for host in hosts if host.node.usable_gpus < host.node.gpus]
            if need.gpus and short:
                names = listed(sorted(short, key=natural_order), 5)
                return because(ReasonKind.GPUS_MISSING, wanted=describe(need), nodes=names)
            where = f"reservation {bound.name}" if bound else "the cluster"
            return because(ReasonKind.NO_SUCH_NODES, wanted=describe(need), where=where)
        hosts = [host for host in hosts if host.node.name not in job.avoid]
        if not fits_when_empty(need, hosts):
            return because(ReasonKind.NODES_AVOIDED, nodes=listed(job.avoid, 5))
        out = (
            host.node.name
            for host in hosts
            if host.index < 0 and any(map(FreeResources.whole(host.node).holds, need.chunks))
        )
        names = listed(sorted(out, key=natural_order), 5)
        return because(ReasonKind.NODES_OUT, wanted=describe(need), nodes=names)

    def _limit(self, demand: Demand) -> Reason | None:
        for pool, count in demand.claims:
            if count > pool.limit.most:
                return because(ReasonKind.LIMIT_TOO_LOW, **_limit_figures(pool, count))
        for pool, count in demand.claims:
            if count > pool.free and pool.limit.per == "job":
                most = pool.limit.most
                return because(ReasonKind.CORE_CAP, used=most - pool.free, most=most, job=pool.name)
            if count > pool.free and pool.limit.counted:
                return because(ReasonKind.COUNTED_IN_USE, **_limit_figures(pool, count))
            if count > pool.free:
                return because(ReasonKind.LIMIT_REACHED, **_limit_figures(pool, count))
        return None

    def _obstacle(self, demand: Demand) -> Reason:
        key = demand.pieces, demand.request, demand.claims
        if key not in self._obstacles:
            self._obstacles[key] = self._no_room(demand)
        return self._obstacles[key]

    def _no_room(self, demand: Demand) -> Reason:
        now, calendar = self._plan.now, self._plan.calendar
        if not demand.possible or self._fits_now(demand, reserved_too=True):
            if not self._fits_now(demand, reserved_too=False):
                return self._reserved(demand)
            if calendar.fit_now(demand):
                return because(ReasonKind.ABOUT_TO_START)
            return self._would_delay(demand, demand.end_if_started(now))
        if demand.closures and not fits_when_empty(
            demand.request, (host for host in hosts_of(demand) if not self.closure(demand, host))
        ):
            return self._reserved(demand)
        return because(ReasonKind.NODES_BUSY, wanted=describe(demand.request))

    def _fits_now(self, demand: Demand, reserved_too: bool) -> bool:
        """Whether it would, if nothing were kept for other jobs."""
        if demand.slots > self._view.hosts.free_slots:
            return False
        hosts: Iterator[SchedNode] = (entry[-1] for entry in self._view.hosts.open)
        end = NOW
        if demand.closures and not reserved_too:
            hosts, end = (h for h in hosts if not self.closure(demand, h)), demand.duration
        if len(demand.pieces) > 1:
            suited = set(hosts_of(demand))
            rooms = [
                FreeResources(h.node, *(max(0, n) for n in h.free)) for h in hosts if h in suited
            ]
            return place(demand.request, rooms) is not None
        piece = demand.pieces[0]
        if (piece, end) not in self._room_now:
            room = sum(piece.fits(host, host.free) for host in hosts if host in piece.hosts)
            self._room_now[piece, end] = room
        return self._room_now[piece, end] >= demand.request.chunks[0].count

    def _reserved(self, demand: Demand) -> Reason:
        closures = [
            closure
            for host in demand.closures
            if any(host in p.hosts and p.fits(host, host.whole) for p in demand.pieces)
            and (closure := self.closure(demand, host))
        ]
        if not closures:
            return because(ReasonKind.NODES_BUSY, wanted=describe(demand.request))
        start, end, name = min(closures)
        if start <= self._plan.now and end == float("inf"):
            return because(ReasonKind.NODES_RESERVED, reservation=name)
        if start <= self._plan.now:
            return because(ReasonKind.NODES_RESERVED_UNTIL, reservation=name, end_at=end)
        if demand.request.walltime:
            return because(ReasonKind.RUNS_INTO_RESERVATION, reservation=name, start_at=start)
        return because(ReasonKind.NO_WALLTIME_BEFORE_RESERVATION, reservation=name, start_at=start)

    def _would_delay(self, demand: Demand, end: float) -> Reason:
        if claim := self._plan.calendar.short_claim(demand.claims, NOW, end):
            ahead = (b for b in self.bookings if claim[0] in dict(b.demand.claims))
        else:
            ahead = (booking for booking, _ in self.bookings_in_the_way(demand))
        booking = next(ahead, None)
        if booking is None:
            return because(ReasonKind.NODES_BUSY, wanted=describe(demand.request))
        job = self.job_id(booking)
        if not demand.request.walltime:
            return because(ReasonKind.NO_WALLTIME_WOULD_DELAY, job=job)
        if not self._plan.is_dated(booking.start):
            return because(ReasonKind.ROOM_KEPT, job=job)
        return because(ReasonKind.WOULD_DELAY, job=job, start_at=int(booking.start))


def describe(need: ResourceRequest) -> str:
    """A request in plain words, such as `2 nodes with 8 slots, 1 GPU, bigmem`."""
    parts = []
    for chunk in need.chunks[:4]:
        extras = [counted(chunk.gpus, "GPU")] if chunk.gpus else []
        extras += [f"{format_size(chunk.memory)} of memory"] if chunk.memory else []
        extras += dict.fromkeys(chunk.labels)
        if need.arrangement is Arrangement.FREE and chunk.slots == 1 and not need.exclusive:
            unit = "slot"
        else:
            shared = need.arrangement is Arrangement.FREE and chunk.count > 1
            unit = "chunk" if shared else "empty node" if need.exclusive else "node"
            extras.insert(0, counted(chunk.slots, "slot"))
        parts.append(counted(chunk.count, unit) + (f" with {', '.join(extras)}" if extras else ""))
    return " and ".join(parts + ["more"] * (len(need.chunks) > 4))


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def _limit_figures(pool: Pool, wanted: int) -> dict[str, Figure]:
    limit = pool.limit

    def shown(amount: int) -> Figure:
        return format_size(amount) if limit.unit == "memory" and not limit.counted else amount

    owner = f"queue {limit.queue}" if limit.queue else "server"
    return {
        "who": f"{limit.per} {pool.name}" if limit.per else owner if limit.queue else "the cluster",
        "owner": owner,
        "attribute": limit.attribute,
        "unit": limit.unit,
        "most": shown(limit.most),
        "used": shown(limit.most - pool.free),
        "wanted": shown(wanted),
    }
