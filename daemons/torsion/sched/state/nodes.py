"""The nodes as the scheduler sees them: what each has free, and the order in which to fill them."""

from bisect import bisect_left, insort
from collections.abc import Callable, Hashable
from math import log2
from statistics import median_low

from torsion.model.cluster.hostnames import natural_order
from torsion.model.cluster.node import RUNS, Node
from torsion.model.resources.placement import FreeResources
from torsion.model.resources.request import Counted
from torsion.model.sharing.limits import Limit
from torsion.sched.policy.limits import Claim, Pool
from torsion.sched.policy.timeline import OPEN_ENDED, Amount, FreeTimeline, Holding

_MAX_AMOUNTS = 64  # The order of readiness is cached for this many amounts.
_UNKNOWN_RUNS = "unknown runs"


def free_now(pool: Pool) -> int:
    return pool.free


class SchedNode:
    __slots__ = ("_timeline", "capacity", "free", "holdings", "index", "pools", "row", "scarcity")

    def __init__(self, row: Node) -> None:
        self.row = row
        self.holdings: dict[Hashable, Holding] = {}
        self.capacity: Amount = (0, 0, 0)
        self.free: Amount = (0, 0, 0)
        self.pools: dict[str, Pool] = {}  # one for each thing in the row's `stock`
        self.index = -1  # in `SchedNodes.in_service`, or -1 while it is out of service
        self.scarcity = 0  # higher for nodes to keep for the jobs that need them
        self._timeline: FreeTimeline | None = None

    @property
    def timeline(self) -> FreeTimeline:
        if self._timeline is None:
            self._timeline = FreeTimeline.of(self.free, self.holdings.values())
        return self._timeline

    def claims(self, counted: Counted) -> list[Claim]:
        """What a run's part with these amounts takes of the node's pools."""
        return [(self.pools[name], n) for name, n in (*counted, (RUNS, 1)) if name in self.pools]

    def room(self, amount: Amount, free: Callable[[Pool], int] = free_now) -> FreeResources:
        """For `place`: this amount, with what `free` says is left of each pool."""
        stock = {name: free(pool) for name, pool in self.pools.items()} if self.pools else None
        return FreeResources(
            self.row, max(0, amount[0]), max(0, amount[1]), max(0, amount[2]), stock
        )

    def add(self, amount: Amount, sign: int) -> None:
        slots, gpus, memory = self.free
        self.free = slots + sign * amount[0], gpus + sign * amount[1], memory + sign * amount[2]
        self._timeline = None


class _Readiness:
    """When each node will first have some amount free."""

    def __init__(self, amount: Amount, nodes: list[SchedNode], seen: int) -> None:
        self._amount = amount
        self._times = [node.timeline.first_with(amount) for node in nodes]
        self._seen = seen
        self.order = sorted(zip(self._times, range(len(nodes)), strict=True))

    def catch_up(self, changed: list[SchedNode]) -> None:
        for node in set(changed[self._seen :]):
            index, at = node.index, node.timeline.first_with(self._amount)
            if at != self._times[index]:
                del self.order[bisect_left(self.order, (self._times[index], index))]
                insort(self.order, (at, index))
                self._times[index] = at
        self._seen = len(changed)


class SchedNodes:
    def __init__(self) -> None:
        self.by_name: dict[str, SchedNode] = {}
        self.in_service: list[SchedNode] = []  # sorted by name
        # These nodes have a free slot. The one to fill first is at the front.
        self.open: list[tuple[int, int, int, SchedNode]] = []
        self.slots = 0
        self.free_slots = 0
        self._direction = 1
        self._readiness: dict[Amount, _Readiness] = {}
        self._changed: list[SchedNode] = []

    def put(self, row: Node) -> None:
        """Call `arrange` before the next cycle."""
        node = self.by_name.setdefault(row.name, SchedNode(row))
        self._leave(node)
        room = FreeResources.whole(row)
        if row.stock != {name: pool.limit.most for name, pool in node.pools.items()}:
            # The view counts the node's runs again, which moves them to the new pools.
            node.pools = {
                name: Pool(Limit("resources_available", "", most, name, "", True), row.name)
                for name, most in row.stock.items()
            }
        node.add(node.capacity, -1)
        node.row, node.capacity, node.index = row, (room.slots, room.gpus, room.memory), -1
        node.add(node.capacity, +1)
        if _UNKNOWN_RUNS in node.holdings:
            self.release(node, _UNKNOWN_RUNS)
        if row.unknown_slots:
            taken = len(row.unknown_slots), row.working_among(row.unknown_gpus), 0
            self.hold(node, _UNKNOWN_RUNS, OPEN_ENDED, taken)

    def remove(self, name: str) -> None:
        if node := self.by_name.pop(name, None):
            self._leave(node)
            node.index = -1

    def arrange(self, spread: bool) -> None:
        """Sorts the nodes in service into the order in which to fill them."""
        self._direction = -1 if spread else 1
        in_service = (node for node in self.by_name.values() if node.row.in_service)
        self.in_service = sorted(in_service, key=lambda node: natural_order(node.row.name))
        usual = median_low([node.capacity[2] for node in self.in_service] or [1])
        for index, node in enumerate(self.in_service):
            doublings = max(0, round(log2(node.capacity[2] / usual)))
            node.index, node.scarcity = index, doublings + (100 if node.row.gpus else 0)
        self.open = sorted(self._entry(node) for node in self.in_service if node.free[0] > 0)
        self._readiness, self._changed = {}, []
        self.slots = sum(node.capacity[0] for node in self.in_service)
        self.free_slots = sum(entry[-1].free[0] for entry in self.open)

    def by_readiness(self, amount: Amount) -> list[tuple[float, int]]:
        """Lists (time, index) for when each node in service first has this much free, by time."""
        if amount not in self._readiness:
            if len(self._readiness) >= _MAX_AMOUNTS:
                del self._readiness[next(iter(self._readiness))]
            self._readiness[amount] = _Readiness(amount, self.in_service, len(self._changed))
        self._readiness[amount].catch_up(self._changed)
        return self._readiness[amount].order

    def hold(self, node: SchedNode, holder: Hashable, until: float, amount: Amount) -> None:
        node.holdings[holder] = until, amount
        self._change(node, amount, -1)

    def release(self, node: SchedNode, holder: Hashable) -> None:
        self._change(node, node.holdings.pop(holder)[1], +1)

    def _change(self, node: SchedNode, amount: Amount, sign: int) -> None:
        self._leave(node)
        node.add(amount, sign)
        if node.index >= 0 and node.free[0] > 0:
            insort(self.open, self._entry(node))
            self.free_slots += node.free[0]
        if node.index >= 0 and self._readiness:
            self._changed.append(node)
            if len(self._changed) > 64 * len(self.in_service):
                self._readiness, self._changed = {}, []

    def _leave(self, node: SchedNode) -> None:
        if node.index >= 0 and node.free[0] > 0:
            del self.open[bisect_left(self.open, self._entry(node))]
            self.free_slots -= node.free[0]

    def _entry(self, node: SchedNode) -> tuple[int, int, int, SchedNode]:
        return node.scarcity, self._direction * node.free[0], node.index, node
