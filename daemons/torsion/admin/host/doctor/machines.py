"""Checks what the daemons take for granted: clocks, names, certificates and disk space."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from ipaddress import ip_address

from torsion.admin.host.doctor.facts import ClusterFacts, Disk, Facts
from torsion.admin.host.doctor.findings import (
    RUN_SITE,
    Finding,
    counted,
    fault,
    ok,
    or_else,
    qmgr,
    reinstall,
    warning,
)
from torsion.bus.probe import Stage
from torsion.model.cluster.account_names import host_of, split_host
from torsion.model.cluster.hostnames import short_name
from torsion.model.cluster.settings import AttributeValues
from torsion.model.errors import listed
from torsion.model.units import format_duration, format_size

CLOCK_WARNING_SECONDS = 5
CLOCK_FAULT_SECONDS = 300
EXPIRY_WARNING_SECONDS = 30 * 86400
FULL_BYTES, LOW_BYTES, LOW_SHARE = 64 << 20, 1 << 30, 0.1
FEWEST_INODES = 1000
_HOST_LISTS = ("acl_hosts", "admin_hosts", "submit_hosts", "node_submit_exceptions")
_WITH_HOSTS = ("acl_user_hosts", "acl_group_hosts")
_USER_LISTS = ("acl_users", "acl_roots", "managers", "operators")


def clocks(cluster: ClusterFacts) -> list[Finding]:
    if not cluster.description:
        return []
    rows = (cluster.nodes or {}).items()
    offsets = {name: row.clock_offset for name, row in rows if not row.node.down}
    offsets |= {facts.host: facts.clock_offset for facts in cluster.hosts if facts.description}
    findings = []
    for host, offset in offsets.items():
        if abs(offset) >= CLOCK_WARNING_SECONDS:
            side = "ahead of" if offset > 0 else "behind"
            text = f"its clock is {format_duration(round(abs(offset)))} {side} the server's"
            fix = "run chrony or systemd-timesyncd on both; `timedatectl` shows whether one does"
            grade = fault if abs(offset) >= CLOCK_FAULT_SECONDS else warning
            findings.append(grade(text, fix, host))
    hosts = counted(len(offsets), "host")
    return or_else(findings, f"{hosts} within {CLOCK_WARNING_SECONDS} s of the server")


def names(cluster: ClusterFacts) -> list[Finding]:
    findings = [each for facts in cluster.configured for each in _resolution(cluster, facts)]
    if not cluster.description:
        return findings
    findings += [*_shared_aliases(cluster), *_unknown_hosts(cluster)]
    head = cluster.description.host
    spellings = " or ".join(dict.fromkeys((head, *cluster.names.aliases(head))))
    return or_else(findings, f"each name means one host; the server is {spellings}")


def _resolution(cluster: ClusterFacts, facts: Facts) -> Iterator[Finding]:
    """Checks name resolution, which Torsion does not use, but ssh and MPI do."""
    declared = cluster.inventory.addresses if cluster.inventory else {}
    fix = f"{RUN_SITE}, and remove older lines for these names from /etc/hosts"
    if unknown := [name for name, found in facts.addresses.items() if not found]:
        text = f"cannot resolve {listed(unknown)}, so ssh and MPI do not get there"
        yield fault(text, fix, facts.host)
    for name, found in facts.addresses.items():
        if found and ip_address(found[0]).is_loopback:
            yield fault(f"{name} resolves to {found[0]}, which is this host", fix, facts.host)
        elif found and name in declared and declared[name] not in found:
            text = f"{name} resolves to {listed(found)}, and the inventory says {declared[name]}"
            yield warning(text, fix, facts.host)


def _shared_aliases(cluster: ClusterFacts) -> Iterator[Finding]:
    owners: dict[str, dict[str, None]] = defaultdict(dict)
    for host in cluster.members:
        for name in (host.lower(), *cluster.names.aliases(host)):
            owners[name][host] = None
    for name, hosts in owners.items():
        if len(hosts) > 1:
            fix = qmgr(f"set server host_aliases -= {next(h for h in hosts if h != name)}:{name}")
            yield fault(
                f"the name {name} is given to the hosts {' and '.join(hosts)}",
                f"keep one, as with {fix}",
            )


def _unknown_hosts(cluster: ClusterFacts) -> Iterator[Finding]:
    """Reports ACL entries that match no host, such as a name that nobody declared."""
    assert cluster.description
    holders: dict[str, AttributeValues] = {"the server": cluster.description.settings}
    holders |= {f"queue {queue.name}": queue for queue in cluster.description.queues}
    for whose, holder in holders.items():
        for attribute, typed in _hosts_named(cluster, holder):
            if any(cluster.names.means(typed, host) for host in cluster.members):
                continue
            text = f"{attribute} of {whose} has {typed}, which is no host's name or alias"
            if host := host_called(cluster, typed):
                yield warning(f"{text}, though {host} calls itself so", add_alias(host, typed))
            elif cluster.knows_every_host:
                yield warning(text, "add it to that host's pbs_aliases, or remove the entry")


def _hosts_named(cluster: ClusterFacts, holder: AttributeValues) -> Iterator[tuple[str, str]]:
    def is_host(typed: str) -> bool:
        """What follows the @ is a directory account's domain unless it is like a host's name."""
        alike = any(short_name(typed.lower()) == short_name(host) for host in cluster.members)
        return alike or bool(host_called(cluster, typed))

    for attribute in (*_HOST_LISTS, *_USER_LISTS, *_WITH_HOSTS):
        switch = f"{attribute.removesuffix('s')}_enable"
        in_force = switch not in holder.ATTRIBUTES or holder.flag(switch)
        for entry in holder.items(attribute) if attribute in holder.values and in_force else ():
            if attribute in _HOST_LISTS:
                typed = entry.lstrip("+-")
            else:
                typed = (
                    split_host(entry)[1] if attribute in _WITH_HOSTS else host_of(entry, is_host)
                )
            if typed:
                yield attribute, typed


def host_called(cluster: ClusterFacts, typed: str) -> str | None:
    """Returns the host whose kernel has this host name."""
    called = (f.host for f in cluster.configured if f.hostname.lower() == typed.lower())
    return next(called, None)


def add_alias(host: str, alias: str) -> str:
    command = qmgr(f"set server host_aliases += {host}:{alias}")
    return f"add {alias} to the pbs_aliases of {host}, or run {command}"


def certificates(cluster: ClusterFacts) -> Iterator[Finding]:
    for facts in cluster.configured:
        seen, host = facts.redis, facts.host
        if facts.stale_ssh_certificate:
            text = (
                f"{facts.stale_ssh_certificate} is not for this host's key, so others distrust it"
            )
            yield fault(text, RUN_SITE, host)
        if seen is None:
            continue
        if seen.stage is Stage.AUTHORITY:
            yield fault(f"cannot use {facts.ca_file}: {seen.error}", reinstall(cluster), host)
        elif seen.stage is Stage.CERTIFICATE:
            text = f"the certificate at {facts.redis_at} fails against {facts.ca_file}"
            yield fault(f"{text}: {seen.error}", reinstall(cluster), host)
        elif seen.expires_at and seen.expires_at - facts.now < EXPIRY_WARNING_SECONDS:
            day = datetime.fromtimestamp(seen.expires_at, UTC).date()
            text = f"Redis's certificate or its authority expires on {day}"
            yield warning(text, reinstall(cluster), host)
        elif seen.expires_at and not facts.stale_ssh_certificate:
            yield ok("Redis's certificate is valid, and from the cluster's authority", host)


def disks(cluster: ClusterFacts) -> list[Finding]:
    seen = [(facts.host, disk) for facts in cluster.configured for disk in facts.disks]
    if not seen:
        return []
    host, least = min(seen, key=lambda each: each[1].free)
    well = f"the least free space is {format_size(least.free)}, under {least.path} on {host}"
    return or_else(filter(None, (_disk(host, disk) for host, disk in seen)), well)


def _disk(host: str, disk: Disk) -> Finding | None:
    fix = "free space there; old logs and undelivered output are the usual cause"
    space = f"{format_size(disk.free)} free of {format_size(disk.size)}"
    if disk.error:
        return fault(f"cannot use {disk.path}: {disk.error}", "fix that file system", host)
    if disk.free < FULL_BYTES:
        return fault(f"{disk.path} is full: {space}", fix, host)
    if disk.free_inodes is not None and disk.free_inodes < FEWEST_INODES:
        return fault(f"{disk.path} has {disk.free_inodes} inodes left", "remove files there", host)
    if disk.free < min(LOW_BYTES, disk.size * LOW_SHARE):
        return warning(f"{disk.path} is nearly full: {space}", fix, host)
    return None
