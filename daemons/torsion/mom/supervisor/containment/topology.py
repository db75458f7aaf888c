"""Reads how the node's threads form cores, NUMA nodes and sockets, and chooses among them."""

import glob
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from itertools import chain, zip_longest
from typing import NamedTuple

from torsion.mom.supervisor import kernel

Threads = tuple[int, ...]  # These are the kernel's numbers of logical CPUs.


class Core(NamedTuple):
    socket: int
    numa_node: int
    threads: Threads


@lru_cache(maxsize=2)
def read_cores(root: str, allowed: frozenset[int]) -> tuple[Core, ...]:
    """Returns the cores with only their `allowed` threads. One that is not described has one."""
    system = f"{root}/sys/devices/system"
    numa_nodes = numa_nodes_of_threads(root)
    cores, left = [], set(allowed)
    for thread in sorted(allowed):
        if thread in left:
            directory = f"{system}/cpu/cpu{thread}/topology"
            threads = {thread} | (left & _in_mask(f"{directory}/thread_siblings"))
            socket = kernel.read_number(f"{directory}/physical_package_id")
            cores.append(Core(socket, numa_nodes.get(thread, 0), tuple(sorted(threads))))
            left -= threads
    return tuple(cores)


@lru_cache(maxsize=2)
def numa_nodes_of_threads(root: str) -> dict[int, int]:
    """Returns nothing for a machine that has only NUMA node 0."""
    nodes: dict[int, int] = {}
    for directory in sorted(glob.glob(f"{glob.escape(root)}/sys/devices/system/node/node[0-9]*")):
        for thread in _in_mask(f"{directory}/cpumap"):
            nodes.setdefault(thread, int(directory.rpartition("node")[2]))
    return nodes if any(nodes.values()) else {}


def _in_mask(path: str) -> set[int]:
    mask = int(kernel.read(path).replace(b",", b"").strip(b"\0\n") or b"0", 16)
    return {bit for bit in range(mask.bit_length()) if mask >> bit & 1}


def choose(
    cores: Sequence[Core], taken: set[int], count: int, node_slots: int, near: Collection[int] = ()
) -> list[Threads]:
    """Returns the threads of each of `count` slots, or nothing if too few are free.

    A slot is a whole core if the node has a core for each of its slots, and otherwise a thread.
    `near` has the NUMA nodes of the job's GPUs.
    """
    whole = 0 < node_slots <= len(cores)
    # For each socket and NUMA node, this has the free slots of each of its cores.
    free: dict[tuple[int, int], list[list[Threads]]] = defaultdict(list)
    room: dict[tuple[int, int], int] = defaultdict(int)
    for core in cores:
        if whole:
            slots = [core.threads] if taken.isdisjoint(core.threads) else []
        else:
            slots = [(thread,) for thread in core.threads if thread not in taken]
        free[core[:2]].append(slots)
        room[core[:2]] += len(slots)
    if sum(room.values()) < count:
        return []
    shares = _shares(room, count, near)
    return [slot for place, share in shares.items() for slot in _packed(free[place], share)]


def _shares(
    room: dict[tuple[int, int], int], count: int, near: Collection[int]
) -> dict[tuple[int, int], int]:
    """Says how many slots to take from each NUMA node of each socket."""
    shares: dict[tuple[int, int], int] = defaultdict(int)
    beside = [place for place in room if place[1] in near]
    if sum(room[place] for place in beside) >= count:  # Each GPU gets cores beside it.
        turns = chain.from_iterable(zip_longest(*([place] * room[place] for place in beside)))
        for place in [place for place in turns if place][:count]:
            shares[place] += 1
        return shares
    sockets: dict[int, int] = defaultdict(int)
    for (socket, _), free in room.items():
        sockets[socket] += free
    for socket, of_socket in _fewest(sockets, count, {place[0] for place in beside}):
        nodes = {node: free for (its_socket, node), free in room.items() if its_socket == socket}
        shares |= {(socket, node): share for node, share in _fewest(nodes, of_socket, near)}
    return shares


def _fewest(room: dict[int, int], count: int, near: Collection[int]) -> Iterable[tuple[int, int]]:
    """Takes from as few as possible. The tightest fit leaves room for a wider job."""
    room = dict(room)
    while count:
        if enough := [each for each in room if room[each] >= count]:
            best = min(enough, key=lambda each: (each not in near, room[each]))
        else:
            best = max(room, key=lambda each: (room[each], each in near))
        share = min(count, room.pop(best))
        count -= share
        yield best, share


def _packed(cores: list[list[Threads]], count: int) -> list[Threads]:
    """Fills whole cores first, and puts what is left over on a core that is already shared."""
    chosen: list[Threads] = []
    cores = sorted(cores, key=len, reverse=True)
    while len(cores[0]) < count - len(chosen):
        chosen += cores.pop(0)
    rest = count - len(chosen)
    return chosen + min((slots for slots in cores if len(slots) >= rest), key=len)[:rest]
