"""What a job asks for, as numbers and names, whichever dialect it was written in.

Jobs that ask for the same share one request. `parsing.py` makes it from the text of `-l`.
"""

from enum import StrEnum

from msgspec.structs import replace

from torsion.model.record import Record

ALL_MEMORY = -1
Named = tuple[tuple[str, str], ...]  # the site's resources as they were written; see site.py
Counted = tuple[tuple[str, int], ...]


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
    named: Named = ()
    counted: Counted = ()  # what each piece takes of its node's `stock`


class HostRules(Record, frozen=True):
    """What a job asks of its hosts as a set, and of each of them once."""

    least: int = 1
    most: int = 0  # 0 for any number
    grows: bool = False  # its one chunk is repeated on as many as `most` hosts, if they are free
    most_pieces: int = 0  # on one host; 0 for any number
    gpus: int = 0
    memory: int = 0  # or ALL_MEMORY
    whole: bool = False  # it gets all the slots and GPUs of its hosts
    spare_slots: int = 0  # what that gave a run beyond its request
    spare_gpus: int = 0
    required: tuple[str, ...] = ()  # names that must be among the hosts
    group: str = ""  # a resource of which all the hosts must have one value in common
    ungrouped_too: bool = False  # the hosts with no value for it form a group as well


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
    counted: Counted  # cluster-wide resources, such as licences
    reservation: str
    limits: EnforcedLimits = EnforcedLimits()
    nice: int = 0
    named: Named = ()
    hosts: HostRules | None = None
    bound: bool = False  # `SiteResources.bind` made it

    def on_hosts(self, count: int, slots: int = 0, gpus: int = 0) -> "ResourceRequest":
        """The request as a run on so many hosts has it. Until then, its totals are the least.

        `slots` and `gpus` are the run's, which matter if it takes its hosts whole.
        Call this before `SiteResources.bind`, which adds up the totals of the site's resources.
        """
        if self.hosts is None:
            return self
        chunks = (replace(self.chunks[0], count=count),) if self.hosts.grows else self.chunks
        hosts = replace(self.hosts, least=count, most=count, spare_slots=0, spare_gpus=0)
        placed = replace(self, chunks=chunks, hosts=hosts)
        if not hosts.whole:
            return placed
        more_slots, more_gpus = max(0, slots - placed.slots), max(0, gpus - placed.gpus)
        return replace(placed, hosts=replace(hosts, spare_slots=more_slots, spare_gpus=more_gpus))

    @property
    def largest(self) -> "ResourceRequest":
        """The request at the top of its range of nodes, if it has one."""
        return self.on_hosts(self.hosts.most) if self.hosts and self.hosts.grows else self

    @property
    def slots(self) -> int:
        total = self.hosts.spare_slots if self.hosts else 0
        for chunk in self.chunks:  # A generator would take three times as long.
            total += chunk.count * chunk.slots
        return total

    @property
    def gpus(self) -> int:
        total = self.hosts.least * self.hosts.gpus + self.hosts.spare_gpus if self.hosts else 0
        for chunk in self.chunks:
            total += chunk.count * chunk.gpus
        return total

    @property
    def memory(self) -> int:
        of_hosts = self.hosts.least * max(0, self.hosts.memory) if self.hosts else 0
        return of_hosts + sum(chunk.count * chunk.memory for chunk in self.chunks)

    @property
    def pieces(self) -> int:
        return sum(chunk.count for chunk in self.chunks)
