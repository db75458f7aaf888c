"""The command line of `torsion doctor`."""

import getpass
import json
import os
import sys
from collections import Counter
from pathlib import Path

import msgspec

from torsion.admin.host.doctor.facts import ClusterFacts
from torsion.admin.host.doctor.findings import CheckStatus, Finding, counted
from torsion.admin.host.doctor.gather import gather
from torsion.admin.host.doctor.run_checks import run_checks
from torsion.admin.installed_code import CONTROLLER, is_controller, require
from torsion.admin.option_values import one_of
from torsion.commands.framework.definition import Arguments
from torsion.model.errors import listed
from torsion.model.text import one_line
from torsion.runtime.settings import PATH_VARIABLE, default_path

# With the terminal's codes for their colours, since a compute node does not have rich.
_LABELS = {
    CheckStatus.FAULT: ("FAULT", "1;31"),
    CheckStatus.WARNING: ("warning", "33"),
    CheckStatus.SKIPPED: ("skipped", "2"),
    CheckStatus.OK: ("ok", "32"),
}


def run(arguments: Arguments) -> int:
    if extent := arguments.read("--facts", one_of("all", "host")):
        facts = gather(default_path(), with_nodes=extent == "all")
        print(f"\n{json.dumps(msgspec.to_builtins(facts, str_keys=True))}")
        return 0
    checks = run_checks(_gather_cluster(arguments))
    lines = [(name, finding) for name, findings in checks.items() for finding in findings]
    tally = Counter(finding.status for _, finding in lines)
    if "--json" in arguments:
        rows = [{"check": name, **finding._asdict()} for name, finding in lines]
        totals = {"faults": tally[CheckStatus.FAULT], "warnings": tally[CheckStatus.WARNING]}
        print(json.dumps({**totals, "checks": rows}, indent=2))
    else:
        coloured = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
        for name, finding in lines:
            print(_line(name, finding, coloured))
        print(
            ", ".join(
                counted(tally[each], each) for each in (CheckStatus.FAULT, CheckStatus.WARNING)
            )
        )
    return 1 if tally[CheckStatus.FAULT] else 0


def _gather_cluster(arguments: Arguments) -> ClusterFacts:
    if "-i" not in arguments and ("--here" in arguments or not _in_site_directory()):
        return ClusterFacts((gather(default_path()),))
    require(CONTROLLER, "the code for --inventory")
    from torsion.admin.controller.remote.doctor import gather_from_inventory

    password = getpass.getpass("sudo password: ") if "-K" in arguments else ""
    return gather_from_inventory(arguments.values("-i"), password)


def _in_site_directory() -> bool:
    """Whether this is a site directory of the user's own, since an inventory can run programs.

    After `torsion local env`, the local cluster is meant wherever the user is.
    """
    if PATH_VARIABLE in os.environ or not is_controller():
        return False
    files = Path("ansible.cfg"), Path("site.yml")
    return all(os.path.isfile(path) and path.stat().st_uid == os.geteuid() for path in files)


def _line(check: str, finding: Finding, coloured: bool) -> str:
    label, colour = _LABELS[finding.status]
    label = f"\033[{colour}m{label:9}\033[0m" if coloured else f"{label:9}"
    hosts = f"{listed(finding.hosts, 6)}: " if finding.hosts else ""
    fix = f". Fix: {finding.fix}" if finding.fix else ""
    return label + one_line(f"{check:14}{hosts}{finding.text}{fix}")
