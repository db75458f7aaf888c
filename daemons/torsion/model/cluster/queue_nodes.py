"""Which nodes a queue's jobs may use. The scheduler, qsub's checks and qrun share these rules."""

from collections.abc import Collection

from msgspec.structs import replace

from torsion.model.cluster.node import Node
from torsion.model.cluster.settings import Queue
from torsion.model.resources.parsing import parse_request
from torsion.model.resources.request import Arrangement, ResourceRequest


class QueueNodes:
    """It holds for as long as the nodes' settings stay the same."""

    def __init__(self, nodes: Collection[Node]) -> None:
        self._tied_queues = {node.rules["queue"] for node in nodes if "queue" in node.rules}
        self._any_for_one_node = any(
            each.values("no_multinode_jobs") == ("True",) for each in nodes
        )

    def labels(self, queue: Queue, request: ResourceRequest) -> tuple[str, ...]:
        """A queue that has nodes of its own uses only those, and no other queue uses them."""
        labels = []
        if queue.name in self._tied_queues:
            labels.append(f"queue={queue.name}")
        elif self._tied_queues:
            labels.append(f"!queue={'|'.join(sorted(self._tied_queues))}")
        if self._any_for_one_node and may_span(request):
            labels.append("!no_multinode_jobs=True")
        # The queue's properties apply even to a job that names its own neednodes, or that was
        # submitted before the queue had them.
        if required := queue.node_labels:
            labels += parse_request({"neednodes": required}).chunks[0].labels
        return tuple(labels)


def with_labels(request: ResourceRequest, labels: tuple[str, ...]) -> ResourceRequest:
    if not labels:
        return request
    chunks = (replace(c, labels=tuple(dict.fromkeys(c.labels + labels))) for c in request.chunks)
    return replace(request, chunks=tuple(chunks))


def may_span(request: ResourceRequest) -> bool:
    grows = request.hosts is not None and request.hosts.grows
    return grows or (request.pieces > 1 and request.arrangement is not Arrangement.PACK)
