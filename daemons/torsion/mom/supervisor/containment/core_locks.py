"""Claims cores for a part, by locking one byte of a shared file for each of their threads.

A claim thus ends with its process, and every pbs_mom that uses the file respects it. Further bytes
say which slot has which threads. The server gives out a slot twice only when a suspended job lends
it, and the borrower then gets the same threads, so that they are free when the lender resumes.
"""

import fcntl
import os
import struct
import zlib
from collections import defaultdict
from contextlib import suppress

from torsion.mom.supervisor.containment import topology
from torsion.protocol.supervisor import LaunchSpec

_CHOOSING = 1 << 20  # One supervisor at a time holds this byte, which is beyond any thread's.
# The offset of a slot's byte for a thread is made of a hash of the node, the slot and the thread.
_NODE_BITS, _SLOT_BITS, _THREAD_BITS = 24, 24, 14
_FLOCK = struct.Struct("hhqqi4x")


class CoreLocks:
    def __init__(self) -> None:
        self._file: int | None = None

    def claim(self, spec: LaunchSpec) -> list[topology.Threads]:
        """Returns each slot's threads. If too few are free, the job gets none, and is unpinned."""
        allowed = frozenset(os.sched_getaffinity(0))
        if not 0 < spec.cores <= len(allowed):
            return []
        file = self._file = os.open(spec.cores_file, os.O_RDWR | os.O_CREAT, 0o600)
        fcntl.lockf(file, fcntl.LOCK_EX, 1, _CHOOSING)
        chosen = _choose(file, spec, topology.read_cores(spec.hardware_root, allowed))
        # A supervisor of the previous release takes cores without waiting for its turn.
        with suppress(BlockingIOError, PermissionError):
            for slot, threads in chosen.items():
                for thread in threads:
                    for byte in (thread, _first_byte(spec.home, slot) + thread):
                        fcntl.lockf(file, fcntl.LOCK_SH | fcntl.LOCK_NB, 1, byte)
            fcntl.lockf(file, fcntl.LOCK_UN, 1, _CHOOSING)
            return list(chosen.values())
        self.release()
        return []

    def release(self) -> None:
        if self._file is not None:
            os.close(self._file)
            self._file = None


def _choose(
    file: int, spec: LaunchSpec, cores: tuple[topology.Core, ...]
) -> dict[int, topology.Threads]:
    """Returns the threads of every slot, or of none."""
    lent = _lent(file, spec)
    near = {gpu.numa_node for gpu in spec.given_gpus}
    if borrowed := {thread for threads in lent.values() for thread in threads}:
        near |= {core.numa_node for core in cores if not borrowed.isdisjoint(core.threads)}
    count = len(spec.slots) - len(lent)
    free = topology.choose(cores, _locked(file, 0, _CHOOSING), count, spec.node_slots, near)
    if len(free) < count:
        return {}
    rest = iter(free)
    return {slot: lent.get(slot) or next(rest) for slot in spec.slots}


def _lent(file: int, spec: LaunchSpec) -> dict[int, topology.Threads]:
    """Returns the threads of those of the part's slots that another part has too."""
    first, end = (_first_byte(spec.home, slot) for slot in (min(spec.slots), max(spec.slots) + 1))
    held = defaultdict(list)
    for byte in sorted(_locked(file, first, end)):
        later, thread = divmod(byte - first, 1 << _THREAD_BITS)
        held[min(spec.slots) + later].append(thread)
    return {slot: tuple(held[slot]) for slot in spec.slots if slot in held}


def _first_byte(home: str, slot: int) -> int:
    """The nodes of a local cluster share the file, and each numbers its slots from 0."""
    node = 1 + zlib.crc32(os.fsencode(home)) % (1 << _NODE_BITS)
    return ((node << _SLOT_BITS) + slot) << _THREAD_BITS


def _locked(file: int, first: int, end: int) -> set[int]:
    """Returns the bytes of a range that others hold. The kernel names any one lock in a range."""
    locked: set[int] = set()
    ranges = [(first, end)]
    while ranges:
        first, end = ranges.pop()
        asked = _FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, first, end - first, 0)
        kind, _, start, length, _ = _FLOCK.unpack(fcntl.fcntl(file, fcntl.F_GETLK, asked))
        if kind != fcntl.F_UNLCK:
            locked.update(range(start, start + length))
            ranges += [(a, b) for a, b in ((first, start), (start + length, end)) if a < b]
    return locked
