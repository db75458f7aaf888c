"""Claims cores for a part, by locking one byte of a shared file for each of their threads.

A claim thus ends with its process, and every pbs_mom that uses the file respects it.
"""

import fcntl
import os
import struct
from contextlib import suppress

from torsion.mom.supervisor.containment import topology
from torsion.protocol.supervisor import LaunchSpec

_CHOOSING = 1 << 20  # One supervisor at a time holds this byte, which is beyond any thread's.
_FLOCK = struct.Struct("hhqqi4x")


class CoreLocks:
    def __init__(self) -> None:
        self._file: int | None = None

    def claim(self, spec: LaunchSpec) -> list[topology.Threads]:
        """Returns each slot's threads. If too few are free, the job gets none, and is unpinned."""
        allowed = frozenset(os.sched_getaffinity(0))
        if not 0 < spec.cores <= len(allowed):
            return []
        cores = topology.read_cores(spec.hardware_root, allowed)
        near = {gpu.numa_node for gpu in spec.given_gpus}
        file = self._file = os.open(spec.cores_file, os.O_RDWR | os.O_CREAT, 0o600)
        fcntl.lockf(file, fcntl.LOCK_EX, 1, _CHOOSING)
        slots = topology.choose(cores, _locked(file), spec.cores, spec.node_slots, near)
        # A supervisor of the previous release takes cores without waiting for its turn.
        with suppress(BlockingIOError, PermissionError):
            for thread in (thread for slot in slots for thread in slot):
                fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, thread)
            fcntl.lockf(file, fcntl.LOCK_UN, 1, _CHOOSING)
            return slots
        self.release()
        return []

    def release(self) -> None:
        if self._file is not None:
            os.close(self._file)
            self._file = None


def _locked(file: int) -> set[int]:
    """Returns the bytes that others hold. The kernel names any one lock in a range."""
    locked: set[int] = set()
    ranges = [(0, _CHOOSING)]
    while ranges:
        first, end = ranges.pop()
        asked = _FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, first, end - first, 0)
        kind, _, start, length, _ = _FLOCK.unpack(fcntl.fcntl(file, fcntl.F_GETLK, asked))
        if kind != fcntl.F_UNLCK:
            locked.update(range(start, start + length))
            ranges += [(a, b) for a, b in ((first, start), (start + length, end)) if a < b]
    return locked
