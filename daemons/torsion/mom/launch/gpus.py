"""Turns the GPU numbers that the server gave a part into names, and the others into a fence."""

from torsion.model.job.spec import Environment
from torsion.model.reason_kinds import ReasonKind
from torsion.model.reasons import Reason, because
from torsion.mom.node.node_config import NodeConfig
from torsion.mom.supervisor.processes.environment import gpu_environment
from torsion.protocol.supervisor import Device, GivenGpu


def environment(node: NodeConfig, given: tuple[GivenGpu, ...]) -> Environment:
    """A card with no UUID is named by its place on the bus, but CUDA's own order is by speed."""
    order = {b"CUDA_DEVICE_ORDER": b"PCI_BUS_ID"} if given else {}
    return gpu_environment(node.gpu_variables, given) | order


def given_gpus(node: NodeConfig, numbers: tuple[int, ...]) -> tuple[GivenGpu, ...]:
    """A GPU with no UUID is named by its place among those that the job can open."""
    if _are_assumed(node, numbers):
        variables = node.gpu_variables
        return tuple(GivenGpu(n, variable, str(n)) for n in numbers for variable in variables)
    visible = [node.gpus[n] for n in numbers] if node.can_fence else node.gpus
    given = []
    for number in numbers:
        own = node.gpus[number]
        alike = (each for each in visible if each.variable == own.variable)
        place = sum(each.gpu.address < own.gpu.address for each in alike)
        given.append(
            GivenGpu(
                number=number,
                variable=own.variable,
                name=own.gpu.uuid or str(place),
                numa_node=own.numa_node,
                address=own.gpu.address,
                devices=own.devices if node.can_fence else (),
                groups=own.groups,
            )
        )
    return tuple(given)


def denied_devices(node: NodeConfig, numbers: tuple[int, ...]) -> tuple[Device, ...]:
    """If the inventory's count is taken on trust, no number stands for a known card."""
    if _are_assumed(node, numbers) or not node.can_fence:
        return ()
    own = {device for number in numbers for device in node.gpus[number].devices}
    return tuple(sorted({device for each in node.gpus for device in each.devices} - own))


def why_out(node: NodeConfig, numbers: tuple[int, ...]) -> Reason | None:
    """The server may have handed out a GPU before it heard of its failure."""
    for number in () if node.config.assume_gpus or not node.gpus else numbers:
        if number >= len(node.gpus):
            return because(ReasonKind.GPUS_DIFFER, listed=number + 1, found=len(node.gpus))
        if fault := node.gpus[number].gpu.fault:
            return because(ReasonKind.GPU_OUT, gpu=number, cause=fault)
    return None


def _are_assumed(node: NodeConfig, numbers: tuple[int, ...]) -> bool:
    return node.config.assume_gpus or max(numbers, default=0) >= len(node.gpus)
