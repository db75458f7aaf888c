"""Works out why the jobs of a shape did not start in a cycle."""

from collections.abc import Iterator
from math import inf

from torsion.model.cluster.hostnames import natural_order
from torsion.model.errors import listed
from torsion.model.reason_kinds import ReasonKind
from torsion.model.reasons import Reason, because
from torsion.model.resources.placement import FreeResources, place
from torsion.model.resources.request import Arrangement, ResourceRequest
from torsion.model.resources.site import SiteResources
from torsion.model.resources.wording import amounts_in_words, hosts_in_words
from torsion.model.units import format_size
from torsion.sched.explain.limit_reasons import limit_reason
from torsion.sched.explain.preemption_reasons import why_not_preempting
from torsion.sched.policy.cycle import BackfillReservation, Cycle
from torsion.sched.policy.demands import Demand, Piece, fits_when_empty, nodes_of
from torsion.sched.policy.kept_limits import KeptLimit
from torsion.sched.policy.reservations import ClosedPeriod, admits, open_amount
from torsion.sched.policy.timeline import NOW, Amount
from torsion.sched.state.job_queue import ShapeGroup
from torsion.sched.state.nodes import SchedNode
from torsion.sched.state.sched_job import Shape


class PendingExplainer:
    def __init__(self, cycle: Cycle) -> None:
        self._cycle = cycle
        self._view = cycle.view
        self.backfill_reservations = cycle.backfill_reservations()
        self.asked = 0  # how many reasons have been worked out
        self._room_now: dict[tuple[Piece, float], int] = {}
        self._obstacles: dict[object, Reason] = {}
        self._missing: dict[object, Reason | None] = {}

    def reason(self, group: ShapeGroup) -> Reason:
        """Names the most lasting obstacle, since removing a lesser one would not help."""
        if not self._cycle.leaves_waiting(group):
            return because(ReasonKind.ABOUT_TO_START)
        self.asked += 1
        demand, shape = self._view.demand(group), group.shape
        reason = (
            self._reservation_obstacle(demand, shape)
            or self._missing_nodes(demand, shape)
            or limit_reason(demand.claims)
            or self._kept_limit(self._cycle.kept_back.get(group))
            or self._obstacle(demand, shape.queue)
        )
        if reason.kind == ReasonKind.ABOUT_TO_START:  # The cycle may have skipped its branch.
            return self._kept_limit(self._cycle.limit_in_the_way(group, demand)) or reason
        return reason

    def reason_with_start(self, reserved: BackfillReservation, group: ShapeGroup) -> Reason:
        """Adds the reserved start time to the group's reason, if the job waits for busy nodes."""
        reason = self.reason(group)
        if reason.kind == ReasonKind.NODES_BUSY and self._cycle.is_known_time(reserved.start):
            return because(
                ReasonKind.NODES_BUSY_UNTIL, **reason.figures, start_at=int(reserved.start)
            )
        return reason

    def closed_period(self, demand: Demand, node: SchedNode) -> ClosedPeriod | None:
        """The first period of a reservation that keeps this demand off the node now."""
        now = self._cycle.now
        self._cycle.backfill.work += 1
        periods = demand.closed_periods.get(node, ())
        periods = [
            each for each in periods if each.start < now + demand.duration and each.end > now
        ]
        if periods and all(each.part for each in periods):
            left = self._open_now(demand, node)
            if all(p.fits(node, left) == p.fits(node, node.free) for p in demand.pieces):
                return None
        return min(periods, key=lambda each: each[:3], default=None)

    def _open_now(self, demand: Demand, node: SchedNode) -> Amount:
        """What is free on the node, without what reservations keep from this demand."""
        now, periods = self._cycle.now, demand.closed_periods.get(node, ())

        def free_from(at: float) -> Amount:
            return node.timeline.least(at, at) if at > now else node.free

        return open_amount(periods, node, now, now + demand.duration, free_from)

    def reserved_in_the_way(
        self, demand: Demand
    ) -> Iterator[tuple[BackfillReservation, SchedNode]]:
        """Each node on which a backfill reservation leaves this demand less than is free now."""
        end = demand.end_if_started(self._cycle.now)
        for reserved in self.backfill_reservations:
            for node, _ in reserved.amounts if reserved.start < end else ():
                if node.free[0] > 0 and any(
                    node in piece.nodes
                    and self._cycle.backfill.fits(piece, node, NOW, end)
                    < piece.fits(node, node.free)
                    for piece in demand.pieces
                ):
                    yield reserved, node

    def job_id(self, reserved: BackfillReservation) -> str:
        return self._view.jobs[reserved.candidate.job].id

    def _describe(self, demand: Demand) -> str:
        return describe(demand.request, self._view.cluster.settings.resources)

    def _reservation_obstacle(self, demand: Demand, shape: Shape) -> Reason | None:
        """Why a job that names a reservation with `advres` cannot use it now."""
        name, now = demand.request.reservation, self._cycle.now
        if not name:
            return None
        reservation = self._view.cluster.reservations.get(name)
        if reservation is None:
            return because(ReasonKind.RESERVATION_UNKNOWN, reservation=name)
        if not admits(reservation, shape):
            return because(ReasonKind.RESERVATION_NOT_ADMITTED, reservation=name, user=shape.user)
        longest = self._view.cluster.longest_run(shape.queue, demand.request.walltime)
        if reservation.end and max(now, reservation.start) + longest > reservation.end:
            return because(
                ReasonKind.RESERVATION_TOO_SHORT,
                reservation=name,
                end_at=reservation.end,
                walltime_seconds=demand.request.walltime,
            )
        if (
            reservation.partial
            and not demand.possible
            and fits_when_empty(demand.request, nodes_of(demand))
        ):
            wanted, where = self._describe(demand), f"reservation {name}"
            return because(ReasonKind.NO_SUCH_NODES, wanted=wanted, where=where)
        if reservation.start > now:
            return because(
                ReasonKind.RESERVATION_NOT_BEGUN, reservation=name, start_at=reservation.start
            )
        return None

    def _kept_limit(self, kept: KeptLimit | None) -> Reason | None:
        if not kept:
            return None
        limit, job = kept.pool.limit, self._view.jobs[kept.job].id
        who = limit.holder(kept.pool.name)
        return because(ReasonKind.LIMIT_KEPT, attribute=limit.attribute, who=who, job=job)

    def _missing_nodes(self, demand: Demand, shape: Shape) -> Reason | None:
        if demand.possible:
            return None
        key = demand.pieces, demand.request.chunks, demand.request.hosts
        if key not in self._missing:
            self._missing[key] = self._why_nodes_are_missing(demand, shape)
        return self._missing[key]

    def _why_nodes_are_missing(self, demand: Demand, shape: Shape) -> Reason | None:
        request = demand.request
        self._cycle.backfill.work += len(self._view.nodes.by_name)
        if fits_when_empty(request, nodes_of(demand)):
            return None  # The nodes exist, but are in a reservation that has no end.
        nodes = list(self._view.nodes.by_name.values())
        if bound := self._view.cluster.reservations.get(request.reservation):
            nodes = [node for node in nodes if node.row.name in bound.nodes]
        if not fits_when_empty(request, nodes):
            short = [node.row.name for node in nodes if node.row.usable_gpus < node.row.gpus]
            if request.gpus and short:
                names = listed(sorted(short, key=natural_order), 5)
                return because(ReasonKind.GPUS_MISSING, wanted=self._describe(demand), nodes=names)
            tied = any("queue=" in label for label in request.chunks[0].labels)
            where = f"reservation {bound.name}" if bound else "its queue" if tied else "the cluster"
            return because(ReasonKind.NO_SUCH_NODES, wanted=self._describe(demand), where=where)
        nodes = [node for node in nodes if node.row.name not in shape.avoid]
        if not fits_when_empty(request, nodes):
            return because(ReasonKind.NODES_AVOIDED, nodes=listed(shape.avoid, 5))
        if fits_when_empty(request, (node for node in nodes if node.index >= 0)):
            earlier = [
                node.row.name
                for node in nodes
                if not node.row.is_capable(shape.capabilities)
                and any(map(FreeResources.whole(node.row).holds, request.chunks))
            ]
            names = listed(sorted(earlier, key=natural_order), 5)
            return because(ReasonKind.NODES_NOT_UPGRADED, nodes=names)
        out = (
            node.row.name
            for node in nodes
            if node.index < 0 and any(map(FreeResources.whole(node.row).holds, request.chunks))
        )
        names = listed(sorted(out, key=natural_order), 5)
        return because(ReasonKind.NODES_OUT, wanted=self._describe(demand), nodes=names)

    def _obstacle(self, demand: Demand, queue: str) -> Reason:
        preempts = queue in self._view.victims.preempts
        key = demand.pieces, demand.request, demand.claims, preempts and queue
        if key not in self._obstacles:
            reason = self._no_room(demand)
            if preempts and reason.kind == ReasonKind.NODES_BUSY:
                reason = why_not_preempting(self._cycle, demand, queue, reason)
            self._obstacles[key] = reason
        return self._obstacles[key]

    def _no_room(self, demand: Demand) -> Reason:
        now, backfill = self._cycle.now, self._cycle.backfill
        if not demand.possible or self._fits_now(demand, reserved_too=True):
            if not self._fits_now(demand, reserved_too=False):
                return self._reserved_nodes(demand)
            if backfill.fit_now(demand):
                return because(ReasonKind.ABOUT_TO_START)
            return self._would_delay(demand, demand.end_if_started(now))
        open_nodes = (
            node
            for node in nodes_of(demand)
            if not (period := self.closed_period(demand, node)) or period.part
        )
        if demand.closed_periods and not fits_when_empty(demand.request, open_nodes):
            return self._reserved_nodes(demand)
        return because(ReasonKind.NODES_BUSY, wanted=self._describe(demand))

    def _fits_now(self, demand: Demand, reserved_too: bool) -> bool:
        """Whether the demand would fit now if there were no backfill reservations."""
        if demand.slots > self._view.nodes.free_slots:
            return False
        nodes: Iterator[SchedNode] = (entry[-1] for entry in self._view.nodes.open)
        closed = {} if reserved_too else demand.closed_periods
        end = demand.duration if closed else NOW

        def free(node: SchedNode) -> Amount:
            if node not in closed:
                return node.free
            self._cycle.backfill.work += 1
            return self._open_now(demand, node)

        if not demand.countable:
            suited = set(nodes_of(demand))
            rooms = (node.room(free(node)) for node in nodes if node in suited)
            return place(demand.request, rooms) is not None
        piece = demand.pieces[0]
        if (piece, end) not in self._room_now:
            room = sum(
                piece.stocked(node, piece.fits(node, free(node)))
                for node in nodes
                if node in piece.nodes
            )
            self._room_now[piece, end] = room
        return self._room_now[piece, end] >= demand.request.chunks[0].count

    def _reserved_nodes(self, demand: Demand) -> Reason:
        nodes = [
            node
            for node in demand.closed_periods
            if any(node in p.nodes and p.fits(node, node.capacity) for p in demand.pieces)
        ]
        closed_periods = [period for node in nodes if (period := self.closed_period(demand, node))]
        if not closed_periods and not demand.possible:  # A part is reserved on nodes that are busy.
            every = (period for node in nodes for period in demand.closed_periods[node])
            closed_periods = [period for period in every if period.end == inf]
        if not closed_periods:
            return because(ReasonKind.NODES_BUSY, wanted=self._describe(demand))
        start, end, name = min(period[:3] for period in closed_periods)
        if name == demand.request.reservation:  # Its part is taken by its other jobs.
            wanted = f"{self._describe(demand)} of reservation {name}"
            return because(ReasonKind.NODES_BUSY, wanted=wanted)
        recurrence = self._view.calendar.rows[name].recurrence
        if recurrence and recurrence.longest_gap < demand.duration:
            gap = recurrence.longest_gap
            return because(ReasonKind.LONGER_THAN_GAP, reservation=name, gap_seconds=gap)
        if start <= self._cycle.now and end == inf:
            return because(ReasonKind.NODES_RESERVED, reservation=name)
        if start <= self._cycle.now:
            return because(ReasonKind.NODES_RESERVED_UNTIL, reservation=name, end_at=end)
        if demand.request.walltime:
            return because(ReasonKind.RUNS_INTO_RESERVATION, reservation=name, start_at=start)
        return because(ReasonKind.NO_WALLTIME_BEFORE_RESERVATION, reservation=name, start_at=start)

    def _would_delay(self, demand: Demand, end: float) -> Reason:
        if claim := self._cycle.backfill.short_claim(demand.claims, NOW, end):
            ahead = (b for b in self.backfill_reservations if claim[0] in dict(b.demand.claims))
        else:
            ahead = (reserved for reserved, _ in self.reserved_in_the_way(demand))
        reserved = next(ahead, None)
        if reserved is None:
            return because(ReasonKind.NODES_BUSY, wanted=self._describe(demand))
        job = self.job_id(reserved)
        if not demand.request.walltime:
            return because(ReasonKind.NO_WALLTIME_WOULD_DELAY, job=job)
        if not self._cycle.is_known_time(reserved.start):
            return because(ReasonKind.ROOM_KEPT, job=job)
        return because(ReasonKind.WOULD_DELAY, job=job, start_at=int(reserved.start))


def describe(request: ResourceRequest, site: SiteResources) -> str:
    """A request in plain words, such as `2 nodes with 8 slots, 1 GPU, bigmem`."""
    parts = []
    for chunk in request.chunks[:4]:
        extras = [counted(chunk.gpus, "GPU")] if chunk.gpus else []
        extras += [f"{format_size(chunk.memory)} of memory"] if chunk.memory else []
        extras += amounts_in_words(site, chunk)
        extras += (label for label in dict.fromkeys(chunk.labels) if label[:7] != "!queue=")
        if request.arrangement is Arrangement.FREE and chunk.slots == 1 and not request.exclusive:
            unit = "slot"
        else:
            shared = request.arrangement is Arrangement.FREE and chunk.count > 1
            unit = "chunk" if shared else "empty node" if request.exclusive else "node"
            extras.insert(0, counted(chunk.slots, "slot"))
        parts.append(counted(chunk.count, unit) + (f" with {', '.join(extras)}" if extras else ""))
    return " and ".join(parts + ["more"] * (len(request.chunks) > 4)) + hosts_in_words(request)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
