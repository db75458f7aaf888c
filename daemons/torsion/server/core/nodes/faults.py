"""Recording that a node has failed its own health checks, or has recovered."""

from msgspec.structs import replace

from torsion.formats.reasons import sentence
from torsion.model.cluster.node import Node
from torsion.model.reason_kinds import ReasonKind
from torsion.model.reasons import Reason, because
from torsion.server.core.jobs import job_records
from torsion.server.core.state import ServerState


def failed_gpus(node: Node) -> list[Reason]:
    listed = () if node.hardware.gpus_assumed else node.hardware.gpu_list
    return [
        because(ReasonKind.GPU_OUT, gpu=number, cause=gpu.fault)
        for number, gpu in enumerate(listed)
        if gpu.fault
    ]


def report_failed_gpus(state: ServerState, before: Node, node: Node) -> None:
    known = failed_gpus(before)
    if new := [sentence(each) for each in failed_gpus(node) if each not in known]:
        job_records.mail_operator(state, node.name, f"has lost a GPU: {'; '.join(new)}")


def set_fault(state: ServerState, node: Node, fault: Reason | None) -> None:
    if fault == node.fault:
        return
    state.put(replace(node, fault=fault))
    if fault is None:
        job_records.mail_operator(state, node.name, "is well again")
    elif node.fault is None or node.fault.kind != fault.kind:
        job_records.mail_operator(state, node.name, f"took itself out: {sentence(fault)}")
