"""The fields of sinfo. A line stands for the nodes that agree in the fields that are shown."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from torsion.formats.slurm import VERSION, hostlists
from torsion.formats.slurm.listings.columns import Column, Field, FieldTable, Starred
from torsion.formats.slurm.listings.node_view import SHORT_STATES, NodeView
from torsion.formats.slurm.partitions import Partition
from torsion.formats.slurm.times import TimeFormat
from torsion.formats.slurm.values import short_clock
from torsion.model.cluster.hostnames import natural_order


class Group(NamedTuple):
    partition: Partition
    nodes: list[NodeView]
    time: TimeFormat


_Text = Callable[[NodeView], object]
_STATE_ORDER = list(reversed(SHORT_STATES))
# Nodes that differ in a field of the first table get a line each. With --exact, those that differ
# in one of the second do too. The third tells partitions apart.
_DISTINCT: dict[str, _Text] = {}
_RANGED: dict[str, _Text] = {}
_OF_PARTITIONS: set[str] = set()


def _distinct(
    letter: str, names: str, heading: str, text: _Text, empty: str = "n/a"
) -> Field[Group]:
    _DISTINCT[names] = text
    return Field(letter, names, heading, lambda g: text(g.nodes[0]) if g.nodes else empty)


def _ranged(letter: str, names: str, heading: str, text: _Text, span: bool = False) -> Field[Group]:
    def shown(group: Group) -> str:
        found = sorted({str(text(node)) for node in group.nodes}, key=natural_order) or ["0"]
        return (
            found[0] if len(found) == 1 else f"{found[0]}-{found[-1]}" if span else f"{found[0]}+"
        )

    _RANGED[names] = text
    return Field(letter, names, heading, shown)


def _of_partition(
    letter: str, names: str, heading: str, text: Callable[[Partition], object]
) -> Field[Group]:
    _OF_PARTITIONS.add(names)
    return Field(letter, names, heading, lambda group: text(group.partition))


def _fixed(letter: str, names: str, heading: str, text: object) -> Field[Group]:
    return Field(letter, names, heading, lambda _: text)


def _node_counts(group: Group) -> list[int]:
    busy = sum(1 for node in group.nodes if node.used_cpus and not node.node.down)
    idle = sum(1 for node in group.nodes if not (node.used_cpus or node.is_out))
    return [busy, idle, len(group.nodes) - busy - idle, len(group.nodes)]


def _cpu_counts(group: Group) -> list[int]:
    busy = sum(node.used_cpus for node in group.nodes)
    idle = sum(node.node.np - node.used_cpus for node in group.nodes if not node.is_out)
    total = sum(node.node.np for node in group.nodes)
    return [busy, idle, total - busy - idle, total]


def _slashed(counts: list[int]) -> str:
    return "/".join(map(str, counts))


def _by_state(group: Group) -> int:
    return _STATE_ORDER.index(group.nodes[0].state) if group.nodes else -1


def _since(group: Group) -> str:
    node = group.nodes[0].node if group.nodes else None
    return group.time(node.down_since if node and node.down else 0)


FIELDS = FieldTable[Group](
    "node",
    _of_partition("a", "available", "AVAIL", lambda p: p.state.lower().removesuffix("ive")),
    Field("A", "nodeai", "NODES(A/I)", lambda g: _slashed(_node_counts(g)[:2])),
    _distinct("b", "features_act", "ACTIVE_FEATURES", lambda n: n.features),
    _fixed("B", "maxcpuspernode", "MAX_CPUS_PER_NODE", "UNLIMITED"),
    _ranged("c", "cpus", "CPUS", lambda n: n.node.np),
    Field("C", "cpusstate", "CPUS(A/I/O/T)", lambda g: _slashed(_cpu_counts(g))),
    _fixed("d", "disk", "TMP_DISK", 0),
    Field("D", "nodes", "NODES", lambda g: len(g.nodes)),
    _ranged("e", "freemem", "FREE_MEM", lambda n: n.free_megabytes, span=True),
    _distinct("E", "reason", "REASON", lambda n: n.reason or "none"),
    _distinct("f", "features", "AVAIL_FEATURES", lambda n: n.features),
    Field("F", "nodeaiot", "NODES(A/I/O/T)", lambda g: _slashed(_node_counts(g))),
    _of_partition("g", "groups", "GROUPS", lambda p: p.groups or "all"),
    _distinct("G", "gres", "GRES", lambda n: n.gres(n.node.gpus), "(null)"),
    _fixed("h", "oversubscribe share", "OVERSUBSCRIBE", "NO"),
    Field("H", "timestamp", "TIMESTAMP", _since),
    _fixed("I", "priorityjobfactor", "PRIO_JOB_FACTOR", 1),
    _of_partition(
        "l",
        "time",
        "TIMELIMIT",
        lambda p: short_clock(p.most_seconds) if p.most_seconds else "infinite",
    ),
    _of_partition(
        "L",
        "defaulttime",
        "DEFAULTTIME",
        lambda p: short_clock(p.default_seconds) if p.default_seconds else "n/a",
    ),
    _ranged("m", "memory", "MEMORY", lambda n: n.megabytes),
    _of_partition("M", "preemptmode", "PREEMPT_MODE", lambda p: p.preempt_mode),
    _distinct("n", "nodehost", "HOSTNAMES", lambda n: n.node.name, ""),
    Field("N", "nodelist", "NODELIST", lambda g: hostlists.compress(n.node.name for n in g.nodes)),
    _distinct("o", "nodeaddr", "NODE_ADDR", lambda n: n.node.name, ""),
    _ranged("O", "cpusload", "CPU_LOAD", lambda n: n.row.status.get("loadave", "N/A"), span=True),
    _fixed("p", "prioritytier", "PRIO_TIER", 1),
    _of_partition(
        "P",
        "partition",
        "PARTITION",
        lambda p: Starred(f"{p.queue.name}*") if p.is_default else p.queue.name,
    ),
    _fixed("r", "root", "ROOT", "no"),
    _of_partition("R", "partitionname", "PARTITION", lambda p: p.queue.name),
    _of_partition(
        "s",
        "size",
        "JOB_SIZE",
        lambda p: "1" if p.most_nodes == 1 else f"1-{p.most_nodes or 'infinite'}",
    ),
    _fixed("S", "allocnodes", "ALLOCNODES", "all"),
    _distinct("t", "statecompact", "STATE", lambda n: SHORT_STATES[n.state])._replace(
        order=_by_state
    ),
    _distinct("T", "statelong", "STATE", lambda n: n.state)._replace(order=_by_state),
    _fixed("u", "user", "USER", "Unknown"),
    _fixed("U", "userlong", "USER", "Unknown"),
    _fixed("v", "version", "VERSION", VERSION),
    _fixed("V", "cluster", "CLUSTER", "N/A"),
    _fixed("w", "weight", "WEIGHT", 1),
    _ranged("X", "sockets", "SOCKETS", lambda n: n.node.np),
    _fixed("Y", "cores", "CORES", 1),
    _ranged("z", "socketcorethread", "S:C:T", lambda n: f"{n.node.np}:1:1"),
    _fixed("Z", "threads", "THREADS", 1),
    _distinct("", "allocmem", "ALLOCMEM", lambda n: n.used_megabytes),
    _distinct("", "comment", "COMMENT", lambda n: n.node.note or "(null)"),
    _distinct("", "gresused", "GRES_USED", lambda n: n.gres(n.used_gpus), "(null)"),
    _distinct("", "statecomplete", "STATECOMPLETE", lambda n: "+".join(n.flags)),
)


def groups_of(
    partitions: Iterable[tuple[Partition, list[NodeView]]],
    columns: Sequence[Column[Group]],
    time: TimeFormat,
    exact: bool,
    by_node: bool,
) -> list[Group]:
    shown = [column.field for column in columns if column.field]
    splitting = _DISTINCT | _RANGED if exact else _DISTINCT
    texts = [splitting[field.names] for field in shown if field.names in splitting]
    own = [field for field in shown if field.names in _OF_PARTITIONS]
    groups: dict[tuple[object, ...], Group] = {}
    seen = set()
    for partition, nodes in partitions:
        empty = Group(partition, [], time)
        key = (partition.queue.name,) if by_node else tuple(field.text(empty) for field in own)
        if not (nodes or by_node) and own:
            groups.setdefault(key, empty)
        for node in nodes:
            if (key, node.node.name) not in seen:
                seen.add((key, node.node.name))
                own_key = (node.node.name,) if by_node else [text(node) for text in texts]
                groups.setdefault((*key, *own_key), Group(partition, [], time)).nodes.append(node)
    for group in groups.values():
        group.nodes.sort(key=lambda node: natural_order(node.node.name))
    return list(groups.values())
