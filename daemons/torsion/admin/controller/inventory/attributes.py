"""The queues and server attributes of an inventory, in the form that qmgr takes."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

from torsion.admin.controller.inventory.accounts import list_items
from torsion.admin.controller.inventory.values import Fields, Mistakes, Value
from torsion.admin.controller.site.description import Host
from torsion.formats.torque.attribute_edits import item_fault, resource_value
from torsion.model.cluster.account_names import SHARE_HOLDER, host_of, share_key, split_host
from torsion.model.cluster.attributes import (
    LIMIT_LISTS,
    WITH_PARTS,
    Attribute,
    AttributeKind,
    split_list,
)
from torsion.model.cluster.hostnames import HostNames
from torsion.model.cluster.object_kinds import OBJECT_KINDS
from torsion.model.cluster.settings import QUEUE_ATTRIBUTES, SERVER_ATTRIBUTES
from torsion.model.errors import did_you_mean, listed
from torsion.model.resources import resource_names
from torsion.model.resources.parsing import parse_request
from torsion.model.sharing import limit_lists

QUEUE_NAME = "[A-Za-z][A-Za-z0-9_.-]{0,63}"
QUEUE_NAME_ADVICE = "a queue's name is a letter, then up to 63 letters, digits and -._"
SHORTHANDS = ("accounting_keep_days", "default_queue", "managers", "operators")


class Attributes:
    """The attributes of the server or a queue, each in normal form and with its source."""

    def __init__(self, known: Mapping[str, Attribute], kind: str, mistakes: Mistakes) -> None:
        self._known = {name.lower(): attribute for name, attribute in known.items()}
        self._kind = kind
        self._mistakes = mistakes
        self.values: dict[str, str] = {}
        self.sources: dict[str, Value] = {}

    def take(self, typed: str, value: Value) -> None:
        """`resources_max: {cput: X}` and `resources_max.cput: X` mean the same."""
        with self._mistakes.noted(value):
            name, _, part = typed.partition(".")
            attribute = self._known.get(name.lower())
            if not attribute:
                meant = did_you_mean(name, (each.name for each in self._known.values()))
                if name.lower() in resource_names.KNOWN:
                    meant = "; put a resource under resources_max or resources_default"
                raise value.mistake(f"a {self._kind} has no such attribute{meant}")
            if attribute.kind in WITH_PARTS and not part:
                for each, inner in value.entries().items():
                    self.take(f"{name}.{each}", inner)
            elif attribute.kind in WITH_PARTS:
                self._take_part(attribute, part, value)
            elif part:
                raise value.mistake(f"{attribute.name} has no parts; drop .{part}")
            elif attribute.kind is AttributeKind.LIMITS:
                attribute.require_supported(typed)
                self._put(attribute.name, _limit_list(value, ""), value)
            elif attribute.kind is AttributeKind.LIST:
                items = [item.text() for item in list_items(attribute.name, value)]
                attribute.require_supported(",".join(items))
                if fault := next(filter(None, (item_fault(attribute.name, x) for x in items)), ""):
                    raise value.mistake(fault)
                if items:
                    self._put(attribute.name, attribute.normalize(",".join(items)), value)
            else:
                text = value.exact_text() if attribute.kind is AttributeKind.TEXT else value.text()
                attribute.require_supported(normal := attribute.normalize(text))
                self._put(attribute.name, normal, value)

    def _take_part(self, attribute: Attribute, part: str, value: Value) -> None:
        attribute.require_supported(part)
        if attribute.kind is AttributeKind.NUMBERS:
            if not re.fullmatch(SHARE_HOLDER, part := share_key(part)):
                raise value.mistake("a name here has letters, digits, blanks and -._@\\")
            normal = attribute.normalize(value.text())
        elif not re.fullmatch(r"\w[\w.-]*", part, re.ASCII):
            raise value.mistake("a name here has letters, digits and -._")
        else:
            part = part.lower() if part.lower() in resource_names.KNOWN else part
            if attribute.kind in LIMIT_LISTS:
                normal = _limit_list(value, part)
            elif part in resource_names.KNOWN:
                normal = resource_value(attribute, part, value.exact_text())
            else:  # One of the site's own resources may be a boolean or a string_array.
                text = ",".join(item.text() for item in value.items()) or value.text()
                normal = resource_value(attribute, part, text)
        self._put(f"{attribute.name}.{part}", normal, value)

    def _put(self, name: str, normal: str, value: Value) -> None:
        if name in self.sources:
            raise value.mistake(f"{self.sources[name].where} sets {name} too; keep one")
        self.values[name], self.sources[name] = normal, value

    def resources(self) -> Iterator[tuple[str, str, Value]]:
        """Yields the attribute, the resource and the source of each resource setting."""
        for name, source in self.sources.items():
            attribute, _, resource = name.partition(".")
            if self._known[attribute.lower()].kind is AttributeKind.RESOURCES:
                yield attribute, resource, source


def _limit_list(value: Value, resource: str) -> str:
    typed = ",".join(item.text() for item in value.items())
    return limit_lists.combined("", "=", typed, resource)


def read_queues(cluster: Fields) -> dict[str, Attributes]:
    given = cluster.read("pbs_queues", Value.named_entries, {"batch": Value(None, "", "")})
    queues = {}
    for name, value in given.items():
        queues[name] = queue = Attributes(QUEUE_ATTRIBUTES, "queue", cluster.mistakes)
        with cluster.mistakes.noted():
            for typed, inner in value.entries().items():
                queue.take(typed, inner)
            if not re.fullmatch(QUEUE_NAME, name):
                raise value.mistake(QUEUE_NAME_ADVICE)
        kind = "Route" if "route_destinations" in queue.values else "Execution"
        # A queue can be enabled only once the rest is set.
        switches = {each: queue.values.pop(each, "True") for each in ("enabled", "started")}
        queue.values = {"queue_type": kind, **queue.values, **switches}
    return queues


def read_objects(cluster: Fields) -> dict[str, dict[str, Attributes]]:
    """Reads the site's resources and the other named objects, by kind and name."""
    objects: dict[str, dict[str, Attributes]] = {}
    for target, kind in OBJECT_KINDS.items():
        for name, value in cluster.collection(kind.variable, Value.named_entries).items():
            attributes = Attributes(kind.attributes, target, cluster.mistakes)
            objects.setdefault(target, {})[name] = attributes
            with cluster.mistakes.noted():
                for typed, inner in value.entries().items():
                    attributes.take(typed, inner)
                if not re.fullmatch(kind.name_pattern, name, re.ASCII):
                    raise value.mistake(f"the name must {kind.name_advice}")
    return objects


def read_server(cluster: Fields, queues: Collection[str], hosts: Sequence[Host]) -> Attributes:
    server = Attributes(SERVER_ATTRIBUTES, "server", cluster.mistakes)
    for typed, value in cluster.collection("pbs_server_attributes", Value.entries).items():
        server.take(typed, value)
    for name in SHORTHANDS:
        if shorthand := cluster.values.get(f"pbs_{name}"):
            server.take(name, shorthand)
    server.values.setdefault("scheduling", "True")
    if queues:
        server.values.setdefault("default_queue", next(iter(queues)))
    aliases = [f"{host.name}:{alias}" for host in hosts for alias in host.aliases]
    if aliases := aliases + split_list(server.values.get("host_aliases", "")):
        server.values["host_aliases"] = ",".join(dict.fromkeys(aliases))
    heads = [host.name for host in hosts if host.serves]
    is_host = host_test(hosts, server.values)
    for role in filter(server.values.__contains__, ("managers", "operators")):
        people = split_list(server.values[role])
        server.values[role] = ",".join(
            one for each in people for one in on_heads(each, heads, is_host)
        )
    return server


def host_test(hosts: Sequence[Host], settings: Mapping[str, str]) -> Callable[[str], bool]:
    """Tells whether a typed name means one of the inventory's hosts."""
    names = HostNames(split_list(settings.get("host_aliases", "")))
    return lambda typed: any(names.means(typed, host.name) for host in hosts)


def on_heads(person: str, heads: Sequence[str], is_host: Callable[[str], bool]) -> list[str]:
    """Expands a manager or operator that has no host into one entry for each head."""
    return [person] if host_of(person, is_host) else [f"{person}@{head}" for head in heads]


def check_references(
    server: Attributes,
    server_name: str,
    queues: Mapping[str, Attributes],
    hosts: Sequence[Host],
    defined: Collection[str],
    mistakes: Mistakes,
) -> None:
    """Checks that each queue, resource, property and host that a setting names is defined."""
    names = HostNames(split_list(server.values.get("host_aliases", "")))
    ours = [server_name, *(host.name for host in hosts if host.serves)]
    site_resources = {*defined, *split_list(server.values.get("extra_resc", ""))}
    for holder in (server, *queues.values()):
        site_resources |= {
            name for of, name, _ in holder.resources() if of == "resources_available"
        }
    labels = {each for host in hosts for each in (*host.properties, *host.names)} | {*defined}
    for holder in (server, *queues.values()):
        for attribute, resource, source in holder.resources():
            with mistakes.noted(source):
                value = holder.values[f"{attribute}.{resource}"]
                if attribute == "default_chunk" or (
                    attribute == "resources_available" and resource not in resource_names.KNOWN
                ):
                    continue  # The site's definitions say what these may be.
                resource_names.normalize_all({resource: value}, site_resources)
                _check_against_maximum(holder, attribute, resource)
                if attribute == "resources_default" and resource in ("nodes", "neednodes"):
                    _check_labels(value, labels, hosts, source)
        for name in ("default_queue", "route_destinations"):
            for queue in split_list(holder.values.get(name, "")):
                where = queue.partition("@")[2].partition(":")[0]
                if where and not any(names.means(where, each) for each in ours):
                    fault = f"{queue} is on another server, and no job can go there; drop it"
                    mistakes.add(holder.sources[name].mistake(fault))
                elif queue.partition("@")[0] not in queues:
                    advice = did_you_mean(queue, queues) or f" (it has {listed(queues)})"
                    fault = f"pbs_queues has no queue {queue}{advice}"
                    mistakes.add(holder.sources[name].mistake(fault))
    for queue_attributes in queues.values():
        values = queue_attributes.values
        if values["queue_type"] == "Route" and "route_destinations" not in values:
            source = queue_attributes.sources["queue_type"]
            mistakes.add(source.mistake("list the queues that it feeds in route_destinations"))
    _check_people(server, hosts, names, mistakes)


def _check_against_maximum(holder: Attributes, attribute: str, resource: str) -> None:
    def amount(of: str) -> int | None:
        text = holder.values.get(f"{of}.{resource}")
        return resource_names.amount(resource, text) if text else None

    for low, high in ((attribute, "resources_max"), ("resources_min", attribute)):
        least, most = amount(low), amount(high)
        related = attribute == "resources_default" or (low, high) == (
            "resources_min",
            "resources_max",
        )
        if related and least is not None and most is not None and least > most:
            limit = holder.values[f"{high}.{resource}"]
            fault = f"it is more than {high}.{resource}, {limit}; change one"
            raise holder.sources[f"{low}.{resource}"].mistake(fault)


def _check_labels(nodes: str, labels: set[str], hosts: Sequence[Host], source: Value) -> None:
    for chunk in parse_request({"nodes": nodes}).chunks:
        for label in chunk.labels:
            if label not in labels:
                known = sorted({each for host in hosts for each in host.properties})
                fault = f"no host has the property {label} (known: {listed(known)})"
                raise source.mistake(f"{fault}; fix the name, or add it to pbs_properties")


def _check_people(
    server: Attributes, hosts: Sequence[Host], names: HostNames, mistakes: Mistakes
) -> None:
    for role in ("managers", "operators"):
        for person in split_list(server.values.get(role, "")):
            where = split_host(person)[1]
            if where and not any(names.means(where, host.name) for host in hosts):
                fault = f"no host is called {where}; drop @{where}, or add it to pbs_aliases"
                mistakes.add(server.sources[role].mistake(fault))
