"""Recording that a node has failed its own health checks, or has recovered."""

from msgspec.structs import replace

from torsion.formats.reasons import sentence
from torsion.model.cluster.node import Node
from torsion.model.reasons import Reason
from torsion.server.core.jobs import job_records
from torsion.server.core.state import ServerState


def set_fault(state: ServerState, node: Node, fault: Reason | None) -> None:
    if fault == node.fault:
        return
    state.put(replace(node, fault=fault))
    if fault is None:
        job_records.mail_operator(state, node.name, "is well again")
    elif node.fault is None or node.fault.kind != fault.kind:
        job_records.mail_operator(state, node.name, f"took itself out: {sentence(fault)}")
