"""Describes the node's hardware and load."""

import os

from torsion import __version__
from torsion.model.cluster.node import Hardware
from torsion.mom.node.node_config import NodeConfig
from torsion.mom.supervisor import kernel
from torsion.mom.supervisor.containment.topology import read_cores


def detect(node: NodeConfig, memory: int) -> Hardware:
    """On a machine with no GPU, a local cluster's nodes may pretend to have some."""
    gpus = tuple(each.gpu for each in node.gpus)
    threads = frozenset(os.sched_getaffinity(0))
    cores = len(read_cores(node.config.hardware_root, threads))
    return Hardware(
        cores=len(threads),
        physical_cores=cores if cores < len(threads) else 0,
        memory=memory,
        gpus=sum(not gpu.fault for gpu in gpus),
        gpus_assumed=node.config.assume_gpus or bool(node.config.local_nodes and not gpus),
        arch=os.uname().machine,
        # A failed card counts too, so that jobs for its model wait and are not refused.
        gpu_models=tuple(sorted({gpu.model for gpu in gpus})),
        gpu_list=gpus,
    )


def status(hardware: Hardware) -> dict[str, str]:
    """Returns the node's load and memory, under the names that Torque's pbsnodes shows."""
    meminfo = kernel.read("/proc/meminfo")

    def kilobytes(*names: bytes) -> str:
        return f"{sum(kernel.read_field(meminfo, name) for name in names)}kb"

    return {
        "loadave": f"{os.getloadavg()[0]:.2f}",
        "ncpus": str(hardware.cores),
        "physmem": kilobytes(b"MemTotal:"),
        "availmem": kilobytes(b"MemAvailable:", b"SwapFree:"),
        "totmem": kilobytes(b"MemTotal:", b"SwapTotal:"),
        "uname": " ".join(os.uname()),
        "opsys": "linux",
        "version": __version__,
    }
