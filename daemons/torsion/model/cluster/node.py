"""A compute node as the server stores it."""

from msgspec.structs import force_setattr

from torsion.model.cluster.hostnames import short_name
from torsion.model.reasons import Reason
from torsion.model.record import Record


class Hardware(Record, frozen=True):
    """What pbs_mom found on the node. The numbers are 0 until it first reports."""

    cores: int = 0
    memory: int = 0  # what jobs may have, after a reserve for the system
    gpus: int = 0
    gpus_assumed: bool = False  # the inventory's count is taken on trust, as in a local cluster
    arch: str = ""  # as `uname -m` prints it


class Node(Record, frozen=True):
    name: str
    np: int = 1
    gpus: int = 0
    properties: tuple[str, ...] = ()
    aliases: tuple[str, ...] = ()
    note: str = ""
    kept: dict[str, str] = {}  # Torque attributes that have no effect here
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

    def has(self, label: str) -> bool:
        """As in Torque, a node's names count among its properties."""
        if label in self.properties or (label and label == self.hardware.arch):
            return True
        typed, name = label.lower(), self.name.lower()
        return typed in (name, short_name(name), *self.aliases) or short_name(typed) == name
