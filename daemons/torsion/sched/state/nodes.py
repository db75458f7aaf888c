"""The nodes as the scheduler sees them: what each has free, and the order in which to fill them."""

from bisect import bisect_left, insort
from collections.abc import Hashable
from math import log2
from statistics import median_low

from torsion.model.cluster.hostnames import natural_order
from torsion.model.cluster.node import Node
from torsion.model.resources.placement import FreeResources
from torsion.sched.policy.timeline import OPEN_ENDED, Amount, FreeTimeline, Holding

_MOST_AMOUNTS = 64  # for which the order of readiness is kept
_UNKNOWN_RUNS = "unknown runs"


class SchedNode:
    __slots__ = ("_timeline", "free", "holdings", "index", "node", "scarcity", "whole")

    def __init__(self, node: Node) -> None:
        self.node = node
        self.holdings: dict[Hashable, Holding] = {}
        self.whole: Amount = (0, 0, 0)
        self.free: Amount = (0, 0, 0)
        self.index = -1  # in `Hosts.serving`, or -1 while it is out of service
        self.scarcity = 0  # higher for nodes to keep for the jobs that need them
        self._timeline: FreeTimeline | None = None

    @property
    def timeline(self) -> FreeTimeline:
        if self._timeline is None:
            self._timeline = FreeTimeline.of(self.free, self.holdings.values())
        return self._timeline

    def add(self, amount: Amount, sign: int) -> None:
        slots, gpus, memory = self.free
        self.free = slots + sign * amount[0], gpus + sign * amount[1], memory + sign * amount[2]
        self._timeline = None


class _Readiness:
    """When each host will first have some amount free."""

    def __init__(self, amount: Amount, hosts: list[SchedNode], seen: int) -> None:
        self._amount = amount
        self._times = [host.timeline.first_with(amount) for host in hosts]
        self._seen = seen
        self.order = sorted(zip(self._times, range(len(hosts)), strict=True))

    def catch_up(self, changed: list[SchedNode]) -> None:
        for host in set(changed[self._seen :]):
            index, at = host.index, host.timeline.first_with(self._amount)
            if at != self._times[index]:
                del self.order[bisect_left(self.order, (self._times[index], index))]
                insort(self.order, (at, index))
                self._times[index] = at
        self._seen = len(changed)


class SchedNodes:
    def __init__(self) -> None:
        self.by_name: dict[str, SchedNode] = {}
        self.serving: list[SchedNode] = []  # those in service, by name
        # Those with a free slot, the one to fill first at the front.
        self.open: list[tuple[int, int, int, SchedNode]] = []
        self.slots = 0
        self.free_slots = 0
        self._direction = 1
        self._readiness: dict[Amount, _Readiness] = {}
        self._changed: list[SchedNode] = []

    def put(self, node: Node) -> None:
        """Call `arrange` before the next plan."""
        host = self.by_name.setdefault(node.name, SchedNode(node))
        self._leave(host)
        room = FreeResources.whole(node)
        host.add(host.whole, -1)
        host.node, host.whole, host.index = node, (room.slots, room.gpus, room.memory), -1
        host.add(host.whole, +1)
        if _UNKNOWN_RUNS in host.holdings:
            self.release(host, _UNKNOWN_RUNS)
        if node.unknown_slots:
            taken = len(node.unknown_slots), len(node.unknown_gpus), 0
            self.hold(host, _UNKNOWN_RUNS, OPEN_ENDED, taken)

    def remove(self, name: str) -> None:
        if host := self.by_name.pop(name, None):
            self._leave(host)
            host.index = -1

    def arrange(self, spread: bool) -> None:
        self._direction = -1 if spread else 1
        serving = (host for host in self.by_name.values() if host.node.in_service)
        self.serving = sorted(serving, key=lambda host: natural_order(host.node.name))
        usual = median_low([host.whole[2] for host in self.serving] or [1])
        for index, host in enumerate(self.serving):
            doublings = max(0, round(log2(host.whole[2] / usual)))
            host.index, host.scarcity = index, doublings + (100 if host.node.gpus else 0)
        self.open = sorted(self._entry(host) for host in self.serving if host.free[0] > 0)
        self._readiness, self._changed = {}, []
        self.slots = sum(host.whole[0] for host in self.serving)
        self.free_slots = sum(entry[-1].free[0] for entry in self.open)

    def by_readiness(self, amount: Amount) -> list[tuple[float, int]]:
        """When each host in service will first have this much free, and its index, by time."""
        if amount not in self._readiness:
            if len(self._readiness) >= _MOST_AMOUNTS:
                del self._readiness[next(iter(self._readiness))]
            self._readiness[amount] = _Readiness(amount, self.serving, len(self._changed))
        self._readiness[amount].catch_up(self._changed)
        return self._readiness[amount].order

    def hold(self, host: SchedNode, holder: Hashable, until: float, amount: Amount) -> None:
        host.holdings[holder] = until, amount
        self._change(host, amount, -1)

    def release(self, host: SchedNode, holder: Hashable) -> None:
        self._change(host, host.holdings.pop(holder)[1], +1)

    def _change(self, host: SchedNode, amount: Amount, sign: int) -> None:
        self._leave(host)
        host.add(amount, sign)
        if host.index >= 0 and host.free[0] > 0:
            insort(self.open, self._entry(host))
            self.free_slots += host.free[0]
        if host.index >= 0 and self._readiness:
            self._changed.append(host)
            if len(self._changed) > 64 * len(self.serving):
                self._readiness, self._changed = {}, []

    def _leave(self, host: SchedNode) -> None:
        if host.index >= 0 and host.free[0] > 0:
            del self.open[bisect_left(self.open, self._entry(host))]
            self.free_slots -= host.free[0]

    def _entry(self, host: SchedNode) -> tuple[int, int, int, SchedNode]:
        return host.scarcity, self._direction * host.free[0], host.index, host
