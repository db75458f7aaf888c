"""Which connections each host's firewall must admit, as docs/reference/ports.md lists them."""

from collections.abc import Iterable
from ipaddress import collapse_addresses, ip_network
from typing import Any

import msgspec

from torsion.admin.controller.site.description import Host, Site

SSH = "ssh"  # stands for the ports of the host's sshd, which only the host knows
_NFS_PORT, _NTP_PORT = "2049", "123"


class Rule(msgspec.Struct, frozen=True):
    port: str  # empty for all ports and protocols
    protocol: str
    sources: tuple[str, ...]  # networks; none means any address


def networks_of(hosts: Iterable[Host]) -> tuple[str, ...]:
    """Returns exactly the hosts' addresses, with adjacent ones joined to keep lists short."""
    every: list[Any] = [ip_network(host.address) for host in hosts]
    families = ([each for each in every if each.version == version] for version in (4, 6))
    return tuple(str(each) for family in families for each in collapse_addresses(family))


def is_file_server(site: Site, host: Host) -> bool:
    exports = any(host.is_called(mount.server) for mount in site.services.mounts)
    return exports or (host.serves and site.shared_home)


def rules_for(site: Site, host: Host) -> list[Rule]:
    cluster = networks_of(site.hosts)
    rules = [Rule(SSH, "tcp", cluster)]
    if host.computes:  # MPI libraries and other parallel programs choose their ports themselves
        rules.append(Rule("", "", networks_of(site.nodes)))
    if host.serves:
        rules.append(Rule(str(site.redis_port), "tcp", cluster))
        if site.replicated:
            rules.append(Rule(str(site.sentinel_port), "tcp", networks_of(site.servers)))
        if site.chrony:
            rules.append(Rule(_NTP_PORT, "udp", cluster))
        if site.web.enabled:
            rules.append(Rule(str(site.web.port), "tcp", ()))
    if is_file_server(site, host):
        rules.append(Rule(_NFS_PORT, "tcp", cluster))
    return rules
