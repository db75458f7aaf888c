"""Runs every check on the gathered facts, and merges the findings into lines."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from torsion.admin.host.doctor import daemons, machines
from torsion.admin.host.doctor.acls import acls
from torsion.admin.host.doctor.facts import ClusterFacts
from torsion.admin.host.doctor.failover import failover
from torsion.admin.host.doctor.findings import CheckStatus, Finding
from torsion.admin.host.doctor.queues import queues
from torsion.model.errors import listed

Check = Callable[[ClusterFacts], Iterable[Finding]]
CHECKS: dict[str, Check] = {
    "trqauthd": daemons.trqauthd,
    "redis": daemons.redis,
    "failover": failover,
    "server": daemons.server,
    "scheduler": daemons.scheduler,
    "nodes": daemons.nodes,
    "clocks": machines.clocks,
    "names": machines.names,
    "certificates": machines.certificates,
    "disk": machines.disks,
    "queues": queues,
    "acls": acls,
}
# A fault in one of these checks can leave a later check with no facts. They are in job order.
_PREREQUISITES = ("ssh", "trqauthd", "redis", "server", "certificates", "acls")


def run_checks(cluster: ClusterFacts) -> dict[str, list[Finding]]:
    checks = {"ssh": daemons.ssh, **CHECKS} if cluster.inventory else CHECKS
    if len(cluster.server_hosts) < 2:
        checks = {name: check for name, check in checks.items() if check is not failover}
    found = {name: _merged(check(cluster)) for name, check in checks.items()}
    broken = next((name for name in _PREREQUISITES if has_fault(found.get(name, ()))), None)
    text = (
        f"not checked, for the fault in {broken}" if broken else "not checked: no host could tell"
    )
    found = {name: lines or [Finding(CheckStatus.SKIPPED, text)] for name, lines in found.items()}
    if "failover" in found and found["failover"][0].status is CheckStatus.SKIPPED and not broken:
        found["failover"] = [Finding(CheckStatus.SKIPPED, "only root on a head can check it")]
    closed = [
        Finding(
            CheckStatus.SKIPPED, f"only root can check {listed(facts.closed)}", "", (facts.host,)
        )
        for facts in cluster.hosts
        if facts.closed
    ]
    return found | ({"root": _merged(closed)} if closed else {})


def has_fault(findings: Iterable[Finding]) -> bool:
    return any(finding.status is CheckStatus.FAULT for finding in findings)


def _merged(findings: Iterable[Finding]) -> list[Finding]:
    """Merges the findings that hold for several hosts, and puts the worst first."""
    hosts: dict[Finding, dict[str, None]] = defaultdict(dict)
    for finding in findings:
        hosts[finding._replace(hosts=())] |= dict.fromkeys(finding.hosts)
    merged = [finding._replace(hosts=tuple(names)) for finding, names in hosts.items()]
    return sorted(merged, key=lambda finding: list(CheckStatus).index(finding.status))
