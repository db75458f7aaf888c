"""Enforces the limits on what may run at once. Each limit is a pool that runs draw on."""

from collections.abc import Hashable, Iterator
from typing import NamedTuple
from weakref import WeakValueDictionary

from torsion.model.cluster.settings import AttributeValues
from torsion.model.resources.request import Arrangement, ResourceRequest
from torsion.model.resources.resource_names import KNOWN, amount
from torsion.protocol.store.live_tables import ClusterWithoutJobs
from torsion.sched.policy.timeline import Holding
from torsion.sched.state.sched_job import Shape

_ATTRIBUTES = {
    "max_user_run": ("jobs", "user"),
    "max_user_slots": ("slots", "user"),
    "max_group_run": ("jobs", "group"),
    "max_group_slots": ("slots", "group"),
    "max_running": ("jobs", ""),
    "max_running_slots": ("slots", ""),
}
_RESOURCE_UNITS = {
    **dict.fromkeys(("ncpus", "procs", "procct"), "slots"),
    **dict.fromkeys(("nodes", "nodect"), "nodes"),
    **dict.fromkeys(("gpus", "ngpus"), "GPUs"),
    "mem": "memory",
}


class Limit(NamedTuple):
    attribute: str  # as qmgr spells it
    queue: str  # empty for the server's
    most: int
    unit: str  # jobs, slots, nodes, GPUs, memory, or the name of a counted resource
    per: str  # user, group, job, or empty for everyone together
    counted: bool = False


class Pool:
    """What is left of one limit, for one user, group or job, or for everyone together."""

    __slots__ = ("__weakref__", "free", "holdings", "limit", "name")

    def __init__(self, limit: Limit, name: str) -> None:
        self.limit = limit
        self.name = name  # of the user or group
        self.free = limit.most
        self.holdings: dict[Hashable, Holding] = {}

    def hold(self, holder: Hashable, until: float, count: int) -> None:
        self.holdings[holder] = until, (count, 0, 0)
        self.free -= count

    def release(self, holder: Hashable) -> None:
        self.free += self.holdings.pop(holder)[1][0]


Claim = tuple[Pool, int]


class Limits:
    def __init__(self, cluster: ClusterWithoutJobs) -> None:
        self.of_server = tuple(_limits(cluster.settings, ""))
        self.of_queues = {
            name: limits
            for name, queue in cluster.queues.items()
            if (limits := tuple(_limits(queue, name)))
        }
        # A pool lasts only while a run or a waiting job refers to it, so a job's own pool for
        # max_cores disappears with the job.
        self._pools = WeakValueDictionary[tuple[Limit, str], Pool]()

    def same_as(self, other: "Limits") -> bool:
        return (self.of_server, self.of_queues) == (other.of_server, other.of_queues)

    def claims(self, shape: Shape) -> tuple[Claim, ...]:
        """The pools that one run of this shape draws on, each with the amount."""
        claims, cap = [], shape.max_cores
        own = (Limit("max_cores", "", cap, "slots", "job"),) if cap else ()
        for limit in own + self.of_queues.get(shape.queue, ()) + self.of_server:
            if count := _drawn(limit, shape.request):
                names = {
                    "user": shape.user,
                    "group": shape.group,
                    "job": shape.max_cores_job,
                    "": "",
                }
                key = limit, names[limit.per]
                pool = self._pools.get(key) or self._pools.setdefault(key, Pool(*key))
                claims.append((pool, count))
        return tuple(claims)


def _limits(owner: AttributeValues, queue: str) -> Iterator[Limit]:
    for attribute, (unit, per) in _ATTRIBUTES.items():
        if (most := owner.number(attribute)) is not None:
            yield Limit(attribute, queue, most, unit, per)
    for name, value in owner.each("resources_available").items():
        most, counted = amount(name, value), name not in KNOWN
        if most is not None and (counted or name in _RESOURCE_UNITS):
            unit = name if counted else _RESOURCE_UNITS[name]
            yield Limit(f"resources_available.{name}", queue, most, unit, "", counted)


def _drawn(limit: Limit, request: ResourceRequest) -> int:
    if limit.counted:
        return sum(count for name, count in request.counted if name.lower() == limit.unit.lower())
    match limit.unit:
        case "slots":
            return request.slots
        case "nodes":
            return request.pieces if request.arrangement is Arrangement.SCATTER else 1
        case "GPUs":
            return request.gpus
        case "memory":
            return request.memory
    return 1
