"""A compute node as the server stores it."""

from collections.abc import Collection

from msgspec.structs import force_setattr

from torsion.model.cluster.gpu_models import common_names
from torsion.model.cluster.hostnames import short_name
from torsion.model.reasons import Reason
from torsion.model.record import Record
from torsion.model.units import parse_size

GPU_TYPE = "gpu_type"
RUNS = "jobs at once"  # in `Node.stock`, of which each run takes one; no resource has this name


class Gpu(Record, frozen=True):
    """A card, or one MIG slice of it."""

    address: str  # the card's, on the PCI bus
    uuid: str = ""
    model: str = ""
    memory: int = 0
    fault: Reason | None = None  # No job is given it while this is set.


class Hardware(Record, frozen=True):
    """What pbs_mom found on the node. The numbers are 0 until it first reports."""

    cores: int = 0
    memory: int = 0  # what jobs may have, after a reserve for the system
    gpus: int = 0  # those that work
    gpus_assumed: bool = False  # the inventory's count is taken on trust, as in a local cluster
    arch: str = ""  # as `uname -m` prints it
    gpu_models: tuple[str, ...] = ()  # each that it has, as the driver names it
    gpu_list: tuple[Gpu, ...] = ()  # by number, with those that have failed
    physical_cores: int = 0  # set if `cores` counts several threads of each


class Node(Record, frozen=True):
    name: str
    np: int = 1
    gpus: int = 0
    properties: tuple[str, ...] = ()
    aliases: tuple[str, ...] = ()
    note: str = ""
    kept: dict[str, str] = {}  # Torque attributes that have no effect here
    resources: dict[str, str] = {}  # its resources_available, other than slots and GPUs
    rules: dict[str, str] = {}  # the attributes that say which jobs may use it, such as queue
    stock: dict[str, int] = {}  # what runs use up, as the server works it out from those two
    hardware: Hardware = Hardware()
    spool: str = ""  # the random id of its spool, which changes if the disk is wiped
    # A node can be out of service in three separate ways, so that clearing one leaves the others.
    offline: bool = False  # an operator said so
    down: bool = True  # pbs_mom is silent
    fault: Reason | None = None  # pbs_mom found the node unhealthy
    down_since: float = 0.0  # 0 if it has never reported
    down_reason: Reason | None = None
    # These are in use by runs that started after the backup from which the server was restored.
    unknown_slots: tuple[int, ...] = ()
    unknown_gpus: tuple[int, ...] = ()
    capabilities: tuple[str, ...] = ()  # those that its pbs_mom last announced

    def __post_init__(self) -> None:
        if self.kept and self.unenforced_limits:
            force_setattr(self, "offline", True)

    @property
    def unenforced_limits(self) -> list[str]:
        """A store may hold an `acl` or a `TTL`. Neither is enforced, so the node stays offline."""
        return [name for name in ("acl", "TTL") if self.kept.get(name, "0") != "0"]

    @property
    def key(self) -> str:
        return self.name

    @property
    def in_service(self) -> bool:
        return not (self.offline or self.down or self.fault)

    @property
    def usable_gpus(self) -> int:
        """The inventory's count, but no more than pbs_mom has found."""
        counted = self.hardware.cores and not self.hardware.gpus_assumed
        return min(self.gpus, self.hardware.gpus) if counted else self.gpus

    @property
    def gpu_numbers(self) -> list[int]:
        """The numbers of the GPUs that jobs may be given."""
        if self.hardware.gpus_assumed or not self.hardware.gpu_list:
            return list(range(self.gpus))
        return [n for n, gpu in enumerate(self.hardware.gpu_list) if not gpu.fault][: self.gpus]

    def working_among(self, gpus: Collection[int]) -> int:
        """Counts a run's GPUs against `usable_gpus`, which already leaves out those that failed."""
        if not gpus or self.hardware.gpus_assumed:
            return len(gpus)
        return len(gpus) - sum(n in gpus for n, x in enumerate(self.hardware.gpu_list) if x.fault)

    @property
    def memory(self) -> int:
        """What jobs may have; 0 if unknown. As in OpenPBS, a setting overrides what was found."""
        return (
            parse_size(self.resources["mem"]) if "mem" in self.resources else self.hardware.memory
        )

    def is_capable(self, needed: tuple[str, ...]) -> bool:
        return all(each in self.capabilities for each in needed)

    def values(self, name: str) -> tuple[str, ...]:
        """What the node has of a resource that is matched, or of one of its rules."""
        text = self.rules.get(name) or self.resources.get(name)
        given = tuple(text.split(",")) if text else ()
        if self.hardware.gpu_models and name.lower() == GPU_TYPE:
            return (*given, *common_names(self.hardware.gpu_models))
        return given

    @property
    def other_labels(self) -> tuple[str, ...]:
        """The resources that a job may ask for by a bare word, as it does for a property."""
        if not (self.resources or self.hardware.gpu_models):
            return ()
        true = (name for name, value in self.resources.items() if value == "True")
        return (*true, *(x for name in (GPU_TYPE, "arch", "host") for x in self.values(name)))

    def has(self, label: str) -> bool:
        """As in Torque, a node's names count among its properties."""
        if label in self.properties or (label and label == self.hardware.arch):
            return True
        typed, name = label.lower(), self.name.lower()
        if typed in (name, short_name(name), *self.aliases) or short_name(typed) == name:
            return True
        return typed in map(str.lower, self.other_labels)
