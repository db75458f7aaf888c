"""A queue as a partition: its nodes, its state and its limits."""

from typing import NamedTuple

from torsion.model.cluster.node import Node
from torsion.model.cluster.settings import Queue
from torsion.model.resources.extensions import node_labels
from torsion.model.resources.labels import suits
from torsion.model.resources.resource_names import limit
from torsion.protocol.client.replies import Description


class Partition(NamedTuple):
    queue: Queue
    cluster: Description

    def has(self, node: Node) -> bool:
        labels = node_labels({"neednodes": self.queue.node_labels})
        return all(suits(node, label) for label in labels)

    @property
    def is_default(self) -> bool:
        return self.queue.name == self.cluster.settings.text("default_queue")

    @property
    def state(self) -> str:
        if self.queue.flag("enabled"):
            return "UP" if self.queue.flag("started") else "DOWN"
        return "DRAIN" if self.queue.flag("started") else "INACTIVE"

    @property
    def groups(self) -> str:
        return ",".join(self.queue.items("acl_groups")) * self.queue.flag("acl_group_enable")

    @property
    def preempt_mode(self) -> str:
        queues, name = self.cluster.queues, self.queue.name
        yields = any(name in each.items("preempts") for each in queues)
        return self.queue.text("preempt_mode").upper() if yields else "OFF"

    @property
    def most_seconds(self) -> int:
        return self._limit("resources_max", "walltime")

    @property
    def most_nodes(self) -> int:
        return self._limit("resources_max", "nodect")

    @property
    def default_seconds(self) -> int:
        return self._limit("resources_default", "walltime")

    def _limit(self, attribute: str, name: str) -> int:
        """0 if there is none."""
        return limit(self.cluster.settings.each(attribute) | self.queue.each(attribute), name)


def partitions_of(cluster: Description) -> list[Partition]:
    return [Partition(queue, cluster) for queue in cluster.queues]
