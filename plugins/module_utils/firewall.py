"""Giving firewalld or ufw the cluster's rules, beside those that the site has."""

from __future__ import annotations

import re
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from ansible.module_utils.basic import AnsibleModule

from ansible_collections.torsion.cluster.plugins.module_utils.host import is_active, mark
from ansible_collections.torsion.cluster.plugins.module_utils.site_service import SiteService, Step

# A policy applies ahead of every zone, so no zone of the site's has to change.
POLICY = "/etc/firewalld/policies/torsion.xml"
_UFW_SETTINGS = Path("/etc/ufw/ufw.conf")
_PROGRAMS = {"firewalld": "/usr/sbin/firewalld", "ufw": "/usr/sbin/ufw"}
_UFW_RULE = re.compile(r"ufw ((?:allow|deny|limit|reject)(?: log\S*)?) (.*?)(?: comment '[^']*')?")
_SWITCHES = {
    "firewalld": Step("systemctl enable --now firewalld", "systemctl disable --now firewalld"),
    "ufw": Step("ufw --force enable", "ufw disable"),
}


class Opening(NamedTuple):
    source: str  # a network; empty for any address
    port: str  # empty for all ports and protocols
    protocol: str


def is_on(module: AnsibleModule, tool: str) -> bool:
    if tool == "firewalld":
        return is_active(module, "firewalld")
    return _UFW_SETTINGS.exists() and "\nENABLED=yes" in f"\n{_UFW_SETTINGS.read_text()}"


def host_firewall(module: AnsibleModule, usual: str) -> str:
    """Returns the firewall that is on, or else one that is installed, preferring the `usual`."""
    return max(
        _PROGRAMS,
        key=lambda tool: (is_installed(tool), is_on(module, tool), tool == usual),
    )


def is_installed(tool: str) -> bool:
    return Path(_PROGRAMS[tool]).exists()


def ssh_ports(module: AnsibleModule) -> set[str]:
    """Returns the ports of sshd, including those on which systemd listens for it."""
    sshd = module.run_command([shutil.which("sshd") or "/usr/sbin/sshd", "-T"])[1]
    listed = ["systemctl", "list-sockets", "--no-legend", "ssh.socket", "sshd.socket"]
    sockets = module.run_command(listed)[1]
    found = re.findall(r"(?m)^listenaddress \S+:([0-9]+)", sshd)
    return {*found, *re.findall(r"(?m)^[0-9.:a-f\[\]]+:([0-9]+) ", sockets)} or {"22"}


def openings(rules: Iterable[dict[str, Any]], ssh: Iterable[str], public: bool) -> list[Opening]:
    """With `public`, anybody may reach sshd, as they could before there was a firewall."""
    found = [Opening("", port, "tcp") for port in ssh if public]
    for rule in rules:
        if rule["port"] != "ssh" or not public:
            found += [
                Opening(source, port, rule["protocol"])
                for port in (ssh if rule["port"] == "ssh" else [rule["port"]])
                for source in rule["sources"] or [""]
            ]
    return found


def policy_lines(wanted: Iterable[Opening]) -> Iterator[str]:
    yield '<?xml version="1.0" encoding="utf-8"?>'
    yield '<policy target="CONTINUE" priority="-1">'
    yield "  <description>From Torsion's inventory. site.yml undoes any edit.</description>"
    yield '  <ingress-zone name="ANY"/>'
    yield '  <egress-zone name="HOST"/>'
    for source, number, protocol in wanted:
        port = f'<port port="{number}" protocol="{protocol}"/>' if number else ""
        if source:
            family = "ipv6" if ":" in source else "ipv4"
            yield f'  <rule family="{family}"><source address="{source}"/>{port}<accept/></rule>'
        else:
            yield f"  {port}"
    yield "</policy>"


def ufw_traffic(opening: Opening) -> str:
    """Returns what follows a rule's action, as `ufw show added` spells it."""
    source, port, protocol = opening
    if not source:
        return f"{port}/{protocol}"
    address = source.removesuffix("/128" if ":" in source else "/32")
    return f"from {address}" + (f" to any port {port} proto {protocol}" if port else "")


def _ufw_steps(wanted: Iterable[Opening], shown: str, undos: Iterable[str]) -> Iterator[Step]:
    """ufw keeps one rule for the same traffic. So ours replaces the site's, until it is undone."""
    present = {rule[2]: rule for rule in map(_UFW_RULE.fullmatch, shown.splitlines()) if rule}
    replaced = {rule[2]: rule[0] for rule in map(_UFW_RULE.fullmatch, undos) if rule}
    for opening in wanted:
        traffic = ufw_traffic(opening)
        add = f"allow {traffic} comment Torsion"
        undo = replaced.get(traffic, f"ufw delete allow {traffic}")
        if not (rule := present.get(traffic)):
            # The first rule that fits decides, and `limit ssh` would refuse MPI's launcher.
            yield Step(f"ufw prepend {add}" if opening.source else f"ufw {add}", undo)
        elif rule[1].startswith("allow"):
            yield Step("", undo, done=True)
        else:
            yield Step(f"ufw {add}", rule[0])


def apply_rules(module: AnsibleModule, firewall: dict[str, Any], usual: str = "") -> SiteService:
    """Before the package is installed, this prepares for a firewall that starts at once."""
    service, tool = SiteService(module, "firewall"), host_firewall(module, usual)
    switch = _SWITCHES[tool]._replace(done=is_on(module, tool))
    # A firewall that the site had switched on keeps its own say on who may log in.
    public = not switch.done or switch.undo in service.undos
    ssh = sorted({*ssh_ports(module), *firewall["login_ports"]})
    wanted = openings(firewall["rules"], ssh, public)
    files, steps = [], []
    if tool == "firewalld":
        files = [{"dest": POLICY, "content": "".join(f"{line}\n" for line in policy_lines(wanted))}]
    elif is_installed(tool):
        shown = module.run_command(["ufw", "show", "added"], check_rc=True)[1]
        steps = list(_ufw_steps(wanted, shown, service.undos))
    steps.append(switch if is_installed(tool) else switch._replace(run=""))
    service.keep_files(files, (), ["firewalld"])
    service.apply(steps)
    service.undo_unlisted(steps)  # last, so that no host is shut out in between
    if (due := mark("reload", "firewalld")).exists() and not module.check_mode:
        if switch.done:
            service.run("firewall-cmd --reload")
        due.unlink()
    return service
