"""Pins a process to cores, and has its memory taken from their NUMA node."""

import ctypes
import os
from collections.abc import Collection
from contextlib import suppress

from torsion.mom.supervisor import kernel
from torsion.mom.supervisor.containment.topology import numa_nodes_of_threads

_SET_MEMPOLICY = {"x86_64": 238, "aarch64": 237, "riscv64": 237, "ppc64le": 261}
# These are from linux/mempolicy.h. Unlike a binding, neither can make an allocation fail.
_DEFAULT, _PREFERRED_MANY = 0, 5
_MOST_NODES = 1024


def pin(threads: Collection[int]) -> None:
    """Applies to the caller and its later children.

    Cores in several NUMA nodes keep the default policy. It takes each page from the node that
    first uses it, and only under it does the kernel move pages after a thread that has moved.
    """
    os.sched_setaffinity(0, threads)
    node_of = numa_nodes_of_threads("/")
    if node_of:
        own = {node_of.get(thread, 0) for thread in threads}
        _set_policy(*((_PREFERRED_MANY, 1 << own.pop()) if len(own) == 1 else (_DEFAULT, 0)))


def _set_policy(mode: int, nodes: int) -> None:
    mask = ctypes.create_string_buffer(nodes.to_bytes(_MOST_NODES // 8, "little"))
    # Linux before 5.15 lacks the mode, and a NUMA node may have no memory. The default then stays.
    with suppress(OSError, KeyError):
        number = _SET_MEMPOLICY[os.uname().machine]
        kernel.system_call(number, mode, ctypes.addressof(mask), _MOST_NODES + 1)
