"""All the resources that a site has defined, and what they make of a job's request.

A job's `-l` text is parsed without the definitions, since every daemon must be able to read it.
Whoever places or limits a job calls `bind` first.
"""

from collections import Counter
from collections.abc import Container, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache

from msgspec.structs import replace

from torsion.model.cluster.node import GPU_TYPE
from torsion.model.resources import resource_names
from torsion.model.resources.definitions import PREDEFINED, Definition
from torsion.model.resources.extensions import node_labels
from torsion.model.resources.request import Chunk, Named, ResourceRequest

_CACHED_REQUESTS = 16384


class SiteResources:
    def __init__(
        self, defined: Mapping[str, Mapping[str, str]], untyped: Container[str] = ()
    ) -> None:
        """`untyped` are the names that the site uses without `create resource`."""
        predefined = (x for x in PREDEFINED if x.name == GPU_TYPE or x.name not in untyped)
        # A site may create ngpus, as OpenPBS needs. Such a name keeps its built-in meaning.
        own = (
            Definition(name, values.get("type", "string"), values.get("flag", ""))
            for name, values in defined.items()
            if name.lower() not in resource_names.RESERVED
        )
        self._by_lower_case = {each.name.lower(): each for each in (*predefined, *own)}
        self.names = frozenset(each.name for each in self._by_lower_case.values())
        self._bound = lru_cache(_CACHED_REQUESTS)(self._bind)

    def find(self, name: str) -> Definition | None:
        """As in OpenPBS, a resource's name may be written in any letter case."""
        return self._by_lower_case.get(name.lower())

    def counts(self, name: str) -> bool:
        """Whether running jobs use up the `resources_available.NAME` of the server or a queue."""
        definition = self.find(name)
        return definition is None or definition.counted

    def amount(self, name: str, text: str) -> int | None:
        """A value in the unit of `ResourceRequest.counted`; None if it is no quantity."""
        definition = self.find(name)
        if definition is None:
            return resource_names.amount(name, text)
        with suppress(ValueError):
            return definition.amount(text) if definition.is_quantity else None
        return None

    def shown(self, name: str, amount: int) -> str:
        definition = self.find(name)
        return definition.shown(amount) if definition else str(amount)

    def bind(self, request: ResourceRequest) -> ResourceRequest:
        """Turns the site's resources in a request into conditions on nodes, and amounts."""
        if request.bound:
            return request
        if request.named or request.hosts or any(chunk.named for chunk in request.chunks):
            return self._bound(request)
        return request

    def _bind(self, request: ResourceRequest) -> ResourceRequest:
        whole = {found: text for name, text in request.named if (found := self.find(name))}
        chunks = tuple(self._chunks(request, whole))
        totals = Counter[str]()
        for definition, text in whole.items():
            if not definition.counted_on_nodes:
                totals[definition.name] += self.amount(definition.name, text) or 0
        for chunk in request.chunks:
            for name, text in chunk.named:
                if (found := self.find(name)) and not found.counted_on_nodes:
                    totals[found.name] += chunk.count * (self.amount(name, text) or 0)
        for chunk in chunks:
            for name, amount in chunk.counted:
                totals[name] += chunk.count * amount
        given = {(definition.name.lower(), text) for definition, text in whole.items()}
        licences = [
            (n, count) for n, count in request.counted if (n.lower(), str(count)) not in given
        ]
        for name, count in licences:  # from software=NAME:COUNT, which may name a float too
            totals[name] += self.amount(name, str(count)) or 0
        hosts = request.hosts
        if hosts and (group := self.find(hosts.group)):
            hosts = replace(hosts, group=group.name)
        counted = tuple((+totals).items())
        return replace(request, chunks=chunks, named=(), counted=counted, hosts=hosts, bound=True)

    def _chunks(self, request: ResourceRequest, whole: Mapping[Definition, str]) -> Iterator[Chunk]:
        # The site's own `os` or `partition` takes the place of the property of that name.
        replaced = node_labels({each.name.lower(): text for each, text in whole.items()})
        # Rules on the number of hosts need one kind of chunk, so then every piece counts.
        hosts = request.hosts
        divisible = not (hosts and (hosts.most or hosts.most_pieces))
        for position, chunk in enumerate(request.chunks):
            labels = [label for label in chunk.labels if label not in replaced]
            counted: dict[str, int] = {}
            on_first_node: dict[str, int] = {}
            for definition, text, is_total in self._wanted(chunk.named, whole):
                amount = self.amount(definition.name, text)
                if amount is None or not definition.counted_on_nodes:
                    labels.append(_condition(definition, text))
                elif "f" in definition.flag and divisible:
                    on_first_node |= {definition.name: amount} if amount else {}
                elif amount:
                    # An amount for the whole job is shared out by slots, as memory is.
                    share = -(-amount * chunk.slots // request.slots)
                    counted[definition.name] = share if is_total else amount
            bound = replace(
                chunk, labels=tuple(dict.fromkeys(labels)), named=(), counted=(*counted.items(),)
            )
            if on_first_node and not position:
                yield replace(bound, count=1, counted=(*(counted | on_first_node).items(),))
                bound = replace(bound, count=bound.count - 1)
            if bound.count:
                yield bound

    def _wanted(
        self, named: Named, whole: Mapping[Definition, str]
    ) -> Iterator[tuple[Definition, str, bool]]:
        """Yields what one chunk needs of its node, and whether that was given for the whole job."""
        # A name that is no longer defined becomes a condition that no node meets.
        own = {self.find(name) or Definition(name): text for name, text in named}
        yield from ((definition, text, False) for definition, text in own.items())
        for definition, text in whole.items():
            if definition.on_nodes and definition not in own:
                yield definition, text, True


def _condition(definition: Definition, text: str) -> str:
    """The label for a resource that is only matched. A node without a boolean has it False."""
    if definition.type == "boolean":
        with suppress(ValueError):
            return f"{'!' * (definition.normalize(text) == 'False')}{definition.name}=True"
    return f"{definition.name}{'>' * definition.is_quantity}={text}"
