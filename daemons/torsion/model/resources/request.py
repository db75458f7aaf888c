"""What a job asks for, as numbers and names, whichever dialect it was written in.

Jobs that ask for the same share one request. `parsing.py` makes it from the text of `-l`.
"""

from enum import StrEnum

from torsion.model.record import Record


class Arrangement(StrEnum):
    SCATTER = "scatter"  # each chunk on a host of its own
    FREE = "free"  # chunks may share hosts
    PACK = "pack"  # all chunks on one host


class Chunk(Record, frozen=True):
    """`count` pieces of a job, each of which must fit on one host."""

    count: int = 1
    slots: int = 1
    gpus: int = 0
    memory: int = 0
    ranks: int = 1  # lines in PBS_NODEFILE
    threads: int = 0  # OMP_NUM_THREADS, which only `select` sets
    labels: tuple[str, ...] = ()  # conditions on the host's properties or names; see labels.py


class EnforcedLimits(Record, frozen=True):
    """What a node enforces besides the walltime, in seconds and bytes. Zero means no limit."""

    cpu_time: int = 0
    memory: int = 0
    virtual_memory: int = 0
    process_cpu_time: int = 0
    process_virtual_memory: int = 0
    file_size: int = 0


class ResourceRequest(Record, frozen=True):
    chunks: tuple[Chunk, ...]
    arrangement: Arrangement
    exclusive: bool
    walltime: int  # in seconds; 0 for no limit
    counted: tuple[tuple[str, int], ...]  # cluster-wide resources, such as licences
    reservation: str
    limits: EnforcedLimits = EnforcedLimits()
    nice: int = 0

    @property
    def slots(self) -> int:
        return sum(chunk.count * chunk.slots for chunk in self.chunks)

    @property
    def gpus(self) -> int:
        return sum(chunk.count * chunk.gpus for chunk in self.chunks)

    @property
    def memory(self) -> int:
        return sum(chunk.count * chunk.memory for chunk in self.chunks)

    @property
    def pieces(self) -> int:
        return sum(chunk.count for chunk in self.chunks)
