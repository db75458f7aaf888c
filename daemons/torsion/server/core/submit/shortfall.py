"""Names the resource for which no node is large enough, so that a form can mark its field."""

from collections.abc import Collection

from torsion.model.cluster.node import Node
from torsion.model.resources.request import Arrangement, ResourceRequest


def short_resource(request: ResourceRequest, nodes: Collection[Node]) -> str:
    """Returns `place` if no one amount is too large, as when a property is lacking."""
    packed = request.arrangement is Arrangement.PACK
    for piece in (request,) if packed else request.chunks:
        if all(piece.slots > node.np for node in nodes):
            return "ncpus"
        if piece.gpus and all(piece.gpus > node.gpus for node in nodes):
            return "gpus"
        if piece.memory and all(piece.memory > node.memory for node in nodes):
            return "mem"
    return "place"
