"""The limits on what may run or wait at once, in one form however they were spelt."""

from collections.abc import Iterator
from typing import NamedTuple

from torsion.model.cluster.account_names import share_key
from torsion.model.cluster.settings import AttributeValues
from torsion.model.resources.definitions import Definition
from torsion.model.resources.request import Arrangement, Chunk, ResourceRequest
from torsion.model.resources.resource_names import KNOWN
from torsion.model.resources.site import SiteResources
from torsion.model.sharing import limit_lists
from torsion.model.sharing.attributes import RUN_LIMIT
from torsion.model.sharing.consumer import Consumer
from torsion.model.sharing.limit_lists import ALL, EACH, HOLDERS
from torsion.model.units import format_duration, format_size

SERVER = "server"
_NO_PROJECT = "_pbs_project_default"  # as OpenPBS calls it
# The attributes that hold one number for each user, for each group, or for everybody together.
_SHORTHANDS = {
    "max_user_run": ("jobs", "user"),
    "max_user_slots": ("slots", "user"),
    "max_group_run": ("jobs", "group"),
    "max_group_slots": ("slots", "group"),
    "max_running": ("jobs", ""),
    "max_running_slots": ("slots", ""),
}
_RESOURCE_SHORTHANDS = {"max_user_res": "user", "max_group_res": "group"}
_UNITS = {
    "": "jobs",
    **dict.fromkeys(("ncpus", "procs", "procct"), "slots"),
    **dict.fromkeys(("nodes", "nodect"), "nodes"),
    **dict.fromkeys(("gpus", "ngpus"), "GPUs"),
    "mem": "memory",
}
_OTHER_UNITS = {"mpiprocs": "ranks", "vmem": "vmem", "walltime": "walltime", "cput": "cput"}


class Limit(NamedTuple):
    attribute: str  # as qmgr spells it
    owner: str  # server, `queue NAME` or `qos NAME`
    most: int
    unit: str  # jobs, slots, nodes, GPUs, memory, or the name of a resource
    per: str  # user, group, project, account, job, or empty for everybody together
    counted: bool = False  # it is the stock of a site's resource, which jobs wait for in line
    of_site: bool = False  # the unit is one of the site's resources
    in_list: bool = False
    definition: Definition | None = None  # of that resource, if it has a type

    @property
    def counts_hosts(self) -> bool:
        return self.unit == "nodes" and not self.of_site

    def drawn(self, request: ResourceRequest, hosts: int = 0) -> int:
        """How much of the limit one run takes. The request is from `SiteResources.bind`.

        `hosts` is the number of the run's nodes, once it is known.
        """
        if self.of_site:
            return sum(n for name, n in request.counted if name.lower() == self.unit.lower())
        match self.unit:
            case "slots":
                return request.slots
            case "nodes":
                return hosts or _nodes_asked(request)
            case "GPUs":
                return request.gpus
            case "memory":
                return request.memory
            case "ranks":
                return sum(chunk.count * chunk.ranks for chunk in request.chunks)
            case "vmem":
                return request.limits.virtual_memory
            case "walltime":
                return request.walltime
            case "cput":
                return request.limits.cpu_time
        return 1

    def shown(self, count: int) -> int | str:
        if self.of_site:
            return self.definition.shown(count) if self.definition else count
        if self.unit in ("walltime", "cput"):
            return format_duration(count)
        return format_size(count) if self.unit in ("memory", "vmem") else count

    def holder(self, name: str) -> str:
        """Says in words whose use counts against the limit."""
        if self.per:
            return f"{self.per} {name}"
        return "the cluster" if self.owner == SERVER else self.owner

    def value_for(self, name: str, count: int) -> str:
        """The operator and the value with which qmgr would allow this holder `count`."""
        if not self.in_list:
            return f"= {self.shown(count)}"
        letter = next(letter for letter, per in HOLDERS.items() if per == self.per)
        return f"+= [{letter}:{share_key(name) or ALL}={self.shown(count)}]"


def _nodes_asked(request: ResourceRequest) -> int:
    """As in OpenPBS, each chunk counts as a node. A bare number of slots has no chunks."""
    bare = request.arrangement is Arrangement.FREE and request.chunks == (Chunk(request.slots),)
    return 1 if bare or request.arrangement is Arrangement.PACK else request.pieces


class Rule(NamedTuple):
    """The limits that one attribute sets on one kind of holder."""

    per: str
    by_name: dict[str, Limit]  # A holder's own entry replaces the one for EACH.

    def limit_for(self, consumer: Consumer) -> tuple[Limit, str] | None:
        """Returns the limit that binds this consumer, and the name of its holder."""
        if not self.per:
            return self.by_name[ALL], ""
        name = getattr(consumer, self.per) or _NO_PROJECT * (self.per == "project")
        limit = self.by_name.get(share_key(name)) or self.by_name.get(EACH)
        return (limit, name) if limit and name else None


def rules_of(
    values: AttributeValues, owner: str, attribute: str, site: SiteResources
) -> tuple[Rule, ...]:
    """`attribute` names a family of limits: max_run, max_queued or queued_jobs_threshold."""
    shorthands = _shorthands(values, owner, site) if attribute == RUN_LIMIT else ()
    rules = [Rule(limit.per, {EACH if limit.per else ALL: limit}) for limit in shorthands]
    for resource, text in {"": values.text(attribute), **values.each(f"{attribute}_res")}.items():
        spelt = f"{attribute}_res.{resource}" if resource else attribute
        by_holder: dict[str, dict[str, Limit]] = {}
        for letter, name, most in limit_lists.entries(text):
            limit = _limit(spelt, owner, resource, most, HOLDERS[letter], site)
            by_holder.setdefault(limit.per, {})[name] = limit._replace(in_list=True)
        rules += (Rule(*each) for each in by_holder.items())
    return tuple(rules)


def _limit(
    attribute: str, owner: str, resource: str, most: str, per: str, site: SiteResources
) -> Limit:
    unit = (_UNITS | _OTHER_UNITS).get(resource)
    count = site.amount(resource, most) if (definition := site.find(resource)) else None
    count = limit_lists.amount_of(resource, most) if count is None else count
    return Limit(
        attribute, owner, count, unit or resource, per, of_site=unit is None, definition=definition
    )


def _shorthands(values: AttributeValues, owner: str, site: SiteResources) -> Iterator[Limit]:
    for attribute, (unit, per) in _SHORTHANDS.items():
        if text := values.values.get(attribute):
            yield Limit(attribute, owner, int(text), unit, per)
    for attribute, per in _RESOURCE_SHORTHANDS.items():
        for name, text in values.each(attribute).items():
            yield _limit(f"{attribute}.{name}", owner, name, text, per, site)
    for name, text in values.each("resources_available").items():
        most, counted = site.amount(name, text), name not in KNOWN
        if most is not None and site.counts(name) and (counted or name in _UNITS):
            unit = name if counted else _UNITS[name]
            limit = Limit(f"resources_available.{name}", owner, most, unit, "", counted, counted)
            yield limit._replace(definition=site.find(name))
