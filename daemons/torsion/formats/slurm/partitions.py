"""A queue as a partition: its nodes and its time limits."""

from collections.abc import Iterable

from torsion.model.cluster.node import Node
from torsion.model.cluster.settings import Queue, ServerSettings
from torsion.model.resources.extensions import node_labels
from torsion.model.resources.labels import suits
from torsion.model.resources.resource_names import limit


def nodes_of(queue: Queue, nodes: Iterable[Node]) -> list[Node]:
    labels = node_labels({"neednodes": queue.node_labels})
    return [node for node in nodes if all(suits(node, label) for label in labels)]


def most_seconds(queue: Queue, settings: ServerSettings) -> int:
    """0 for no limit."""
    return limit(settings.each("resources_max") | queue.each("resources_max"), "walltime")


def default_seconds(queue: Queue, settings: ServerSettings) -> int:
    return limit(settings.each("resources_default") | queue.each("resources_default"), "walltime")
