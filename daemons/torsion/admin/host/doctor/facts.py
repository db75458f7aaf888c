"""The facts that the doctor gathers. They travel between hosts as JSON, and only gain fields."""

from dataclasses import dataclass, field
from functools import cached_property

import msgspec

from torsion.bus.probe import Probe, ReplicationStatus
from torsion.model.cluster.hostnames import HostNames
from torsion.model.record import Record
from torsion.protocol.client.replies import Description, NodeRow, Refusal


class DaemonProcess(Record, frozen=True):
    daemon: str
    host: str
    pid: int = 0  # 0 if it is not running
    frozen: bool = False


class Disk(Record, frozen=True):
    path: str
    free: int = 0
    size: int = 0
    free_inodes: int | None = None  # None where the file system has no such limit
    error: str = ""


class Facts(Record, frozen=True):
    host: str  # its name in the inventory
    version: str = ""
    user: str = ""
    misconfigured: str = ""  # why its settings cannot be read; then no more is known
    server_hosts: tuple[str, ...] = ()
    hostname: str = ""  # the kernel's
    home: str = ""
    local_dir: str = ""  # the directory of a local cluster
    socket: str = ""
    redis_at: str = ""
    ca_file: str = ""
    now: float = 0.0
    redis: Probe | None = None  # with three heads, the probe that got furthest
    silent_heads: tuple[str, ...] = ()  # with three heads, those whose Redis it does not reach
    standings: dict[str, ReplicationStatus] = {}  # of three heads, as root on one sees them
    accounting_gap: bool = False  # this head has missed records
    authd_error: str = msgspec.field(default="", name="door_trouble")  # why trqauthd fails
    redis_error: str = msgspec.field(default="", name="bus_trouble")  # as trqauthd reports it
    server_error: str = msgspec.field(default="", name="server_trouble")
    refusal: Refusal | None = None
    description: Description | None = None
    nodes: tuple[NodeRow, ...] | None = None
    clock_offset: float = 0.0  # this host's clock less the server's
    processes: tuple[DaemonProcess, ...] = ()  # those that belong here, and that the user may see
    credentials: tuple[str, ...] | None = None  # the hosts that Redis admits
    addresses: dict[str, tuple[str, ...]] = {}  # what other hosts' names resolve to
    stale_ssh_certificate: str = ""  # its path, if it is for another key than the host's
    disks: tuple[Disk, ...] = ()
    closed: tuple[str, ...] = ()  # what the user had no right to look at
    libtorque_error: str = ""  # why trqauthd.socket does not serve

    @property
    def serves(self) -> bool:
        return self.host in self.server_hosts


@dataclass(frozen=True)
class InventoryHosts:
    """The hosts that the inventory declares, against which their own facts are checked."""

    addresses: dict[str, str]  # of every host, by its name
    heads: tuple[str, ...]
    nodes: tuple[str, ...]
    clients: tuple[str, ...] = ()


@dataclass(frozen=True)
class ClusterFacts:
    """The facts from every host that was reached, with the heads first."""

    hosts: tuple[Facts, ...]
    inventory: InventoryHosts | None = None  # only the controller has it
    unreachable: dict[str, tuple[str, str]] = field(default_factory=dict)  # the cause and the fix
    unprivileged: dict[str, str] = field(default_factory=dict)  # why `become` failed

    @cached_property
    def configured(self) -> list[Facts]:
        return [facts for facts in self.hosts if not facts.misconfigured]

    @cached_property
    def description(self) -> Description | None:
        return next((facts.description for facts in self.hosts if facts.description), None)

    @cached_property
    def nodes(self) -> dict[str, NodeRow] | None:
        rows = next((facts.nodes for facts in self.hosts if facts.nodes is not None), None)
        return None if rows is None else {row.node.name: row for row in rows}

    @cached_property
    def server_hosts(self) -> tuple[str, ...]:
        if self.inventory:
            return self.inventory.heads
        return self.hosts[0].server_hosts

    @cached_property
    def names(self) -> HostNames:
        return HostNames(self._aliases)

    @cached_property
    def knows_every_host(self) -> bool:
        return self.inventory is not None or self.hosts[0].credentials is not None

    @cached_property
    def members(self) -> list[str]:
        """The hosts of the cluster, as far as they are known."""
        known = [*self.server_hosts, *(self.nodes or ())]
        if self.inventory:
            known += self.inventory.addresses
        else:
            known += [self.hosts[0].host, *(self.hosts[0].credentials or ())]
        if not self.knows_every_host:
            lower = {name.lower() for name in known}
            aliased = (entry.partition(":")[0] for entry in self._aliases)
            known += [name for name in aliased if name.lower() not in lower]
        return list(dict.fromkeys(known))

    @cached_property
    def submit_hosts(self) -> list[str]:
        """The hosts where people log in. A site may well close a queue to its compute nodes."""
        declared = self.inventory or InventoryHosts({}, (), ())
        computing = {*(self.nodes or ()), *declared.nodes}
        only_computing = computing - {*self.server_hosts, *declared.clients}
        return [host for host in self.members if host not in only_computing]

    @cached_property
    def local_dir(self) -> str:
        return self.hosts[0].local_dir if self.hosts else ""

    @property
    def _aliases(self) -> list[str]:
        return self.description.settings.items("host_aliases") if self.description else []
