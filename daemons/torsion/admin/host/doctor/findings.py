"""What a check concludes, and the wording of the usual fixes."""

import shlex
from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

from torsion.admin.host.doctor.facts import ClusterFacts

RUN_SITE = "run `ansible-playbook site.yml`"


class CheckStatus(StrEnum):
    FAULT = "fault"
    WARNING = "warning"
    SKIPPED = "skipped"
    OK = "ok"


class Finding(NamedTuple):
    status: CheckStatus
    text: str  # the same for every host that it is true of, so that they share a line
    fix: str = ""
    hosts: tuple[str, ...] = ()


def fault(text: str, fix: str, *hosts: str) -> Finding:
    return Finding(CheckStatus.FAULT, text, fix, hosts)


def warning(text: str, fix: str, *hosts: str) -> Finding:
    return Finding(CheckStatus.WARNING, text, fix, hosts)


def ok(text: str, *hosts: str) -> Finding:
    return Finding(CheckStatus.OK, text, "", hosts)


def or_else(findings: Iterable[Finding], all_is_well: str) -> list[Finding]:
    return list(findings) or [ok(all_is_well)]


def qmgr(command: str) -> str:
    return f"`qmgr -c {shlex.quote(command)}`"


def local_up(cluster: ClusterFacts) -> str:
    return f"run `torsion local up --dir {shlex.quote(cluster.local_dir)}`"


def start(cluster: ClusterFacts, unit: str) -> str:
    if cluster.local_dir:
        return local_up(cluster)
    return f"run `systemctl start {unit}` there; `journalctl -u {unit}` says why it stopped"


def restart(cluster: ClusterFacts, unit: str) -> str:
    if cluster.local_dir:
        status = f"torsion local status --dir {shlex.quote(cluster.local_dir)}"
        return f"kill it (`{status}` has its id), and {local_up(cluster)}"
    return f"run `systemctl restart {unit}` there, which harms no running job"


def reinstall(cluster: ClusterFacts) -> str:
    return local_up(cluster) if cluster.local_dir else RUN_SITE


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
