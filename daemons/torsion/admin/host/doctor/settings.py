"""Checks for settings that an earlier release stored, and that could not be set today."""

from collections.abc import Iterator

from torsion.admin.host.doctor.facts import ClusterFacts
from torsion.admin.host.doctor.findings import Finding, fault, qmgr
from torsion.formats.torque.attribute_edits import item_fault
from torsion.formats.torque.config_text import quoted
from torsion.model.cluster.attributes import Attribute, AttributeKind, split_list
from torsion.model.cluster.settings import NODE_ATTRIBUTES, QUEUE_ATTRIBUTES, SERVER_ATTRIBUTES
from torsion.protocol.client.replies import Description

_MEANWHILE = {
    "authorized_users": ", and only those whom it lists may submit",
    "ghost_queue": ", and the queue takes no jobs",
    "acl": ", and the node stays offline",
    "TTL": ", and the node stays offline",
}


def unsupported_settings(cluster: ClusterFacts, description: Description) -> Iterator[Finding]:
    yield from _findings("server", SERVER_ATTRIBUTES, description.settings.values)
    for queue in description.queues:
        yield from _findings(f"queue {queue.name}", QUEUE_ATTRIBUTES, queue.values)
    for name, row in (cluster.nodes or {}).items():
        yield from _findings(f"node {name}", NODE_ATTRIBUTES, row.node.kept)


def _findings(
    target: str, attributes: dict[str, Attribute], values: dict[str, str]
) -> Iterator[Finding]:
    for key, value in values.items():
        attribute = attributes.get(key.partition(".")[0])
        if attribute and attribute.refuses(value):
            text = f"{target} has {key} = {value}, which is not supported{_MEANWHILE.get(key, '')}"
            yield fault(text, f"{attribute.instead}; run {qmgr(f'unset {target} {key}')}")
        elif attribute and attribute.effective and attribute.kind is AttributeKind.LIST:
            for item in split_list(value):
                if wrong := item_fault(key, item):
                    remove = qmgr(f"set {target} {key} -= {quoted(item)}")
                    text = f"{target} has {item} in {key}, but {wrong}"
                    yield fault(text, f"run {remove}, and add what was meant")
