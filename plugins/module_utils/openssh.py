"""The settings of OpenSSH that depend on what the host's own files say.

ssh and sshd take the first value that they read. So each file here sorts first, and repeats the
site's value beside ours.
"""

from __future__ import annotations

import os
import re
import stat
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

SSHD = "/usr/sbin/sshd"
UNITS = ("ssh", "sshd")  # the name differs between distributions
EXEMPTIONS = Path("/etc/ssh/sshd_config.d/00-torsion-exemptions.conf")
KNOWN_HOSTS_LIST = Path("/etc/ssh/ssh_config.d/00-torsion-known-hosts.conf")
HOST_KEY = Path("/etc/ssh/ssh_host_ed25519_key")
_KEYSIGN = Path("/usr/libexec/openssh/ssh-keysign")  # where EL9 has it, without setuid
_KNOWN_HOSTS = "/etc/ssh/ssh_known_hosts"
_EXEMPT = "PerSourcePenaltyExemptList"
_NOTICE = "# From Torsion's inventory. site.yml undoes any edit.\n"
# What each option must match for one host to vouch for its users on another.
_SERVER_NEEDS = {
    "HostbasedAuthentication": "yes",
    "HostbasedUsesNameFromPacketOnly": "yes",
    "HostbasedAcceptedAlgorithms": "ssh-ed25519-cert",
    "AuthenticationMethods": r"(^| )(any|hostbased)( |$)",
}
_CLIENT_NEEDS = {"HostbasedAuthentication": "yes", "EnableSSHKeysign": "yes"}


def has_penalties(module: AnsibleModule) -> bool:
    """`-G` prints every option that this sshd has. One that lacks `-G` is too old for penalties."""
    if not os.path.exists(SSHD):  # in a dry run
        return False
    return "persourcepenalties" in module.run_command([SSHD, "-G", "-f", os.devnull])[1].lower()


def exemptions(networks: str, path: Path) -> str:
    """From OpenSSH 9.8, sshd drops all connections from an address after a few refused logins."""
    theirs = [value for _, value in _settings(_EXEMPT, path)]
    return f"{_NOTICE}{_EXEMPT} {','.join([networks, *theirs[:1]])}\n"


def known_hosts_list(module: AnsibleModule, peer: str, path: Path) -> str:
    """Returns nothing unless the site's list, such as FreeIPA's, hides the cluster's authority."""
    if not any(_settings("GlobalKnownHostsFile", path)):
        return ""
    *drop_ins, main = _files_beside(path)
    others = " ".join(map(str, drop_ins)) or os.devnull
    with tempfile.NamedTemporaryFile("w") as config:
        config.write(main.read_text(errors="replace").replace(f"{path.parent}/*.conf", others))
        config.flush()
        theirs = _in_force(module, ["ssh", "-G", "-F", config.name, peer])
    files = [name for name in theirs.get("globalknownhostsfile", "").split() if name != "none"]
    if _KNOWN_HOSTS in files:
        return ""
    return f"{_NOTICE}GlobalKnownHostsFile {' '.join([*files, _KNOWN_HOSTS])}\n"


def overridden_trust(module: AnsibleModule, peer: str) -> Iterator[str]:
    """Yields a warning for each setting of the site's that defeats host-based authentication."""
    client = ["ssh", "-G", "-F", "/etc/ssh/ssh_config", peer]
    yield from overridden(_in_force(module, [SSHD, "-T"]), _SERVER_NEEDS, EXEMPTIONS)
    yield from overridden(_in_force(module, client), _CLIENT_NEEDS, KNOWN_HOSTS_LIST)
    yield from closed_key(_KEYSIGN, HOST_KEY)


def closed_key(keysign: Path, key: Path) -> Iterator[str]:
    """Hardening guides close the host's key to the group through which ssh-keysign reads it."""
    if not keysign.exists() or (program := keysign.stat()).st_mode & stat.S_ISUID:
        return
    if key.stat().st_gid != program.st_gid or not key.stat().st_mode & stat.S_IRGRP:
        advice = f"run `chgrp --reference={keysign} {key}; chmod 0640 {key}`"
        yield f"ssh-keysign cannot read the host's key, so SSH between hosts needs keys; {advice}"


def overridden(in_force: dict[str, str], needs: dict[str, str], path: Path) -> Iterator[str]:
    for option, pattern in needs.items():
        value = in_force.get(option.lower())
        if value is not None and not re.search(pattern, value):
            first = next((file for file, _ in _settings(option, path)), None)
            if first and first.name != "torsion.conf":
                advice = f"remove that setting from {first}"
            else:
                advice = f"see that {path.parent.with_suffix('')} includes {path.parent}/*.conf"
            yield f"`{option} {value}` is in force, so SSH between hosts needs keys; {advice}"


def _in_force(module: AnsibleModule, argv: list[str]) -> dict[str, str]:
    lines = module.run_command(argv)[1].splitlines()
    return {name.lower(): value for name, _, value in (line.partition(" ") for line in lines)}


def _files_beside(path: Path) -> list[Path]:
    """Returns the other drop-in files in their order, and then the main file."""
    others = [each for each in sorted(path.parent.glob("*.conf")) if each != path]
    return [each for each in (*others, path.parent.with_suffix("")) if each.exists()]


def _settings(option: str, path: Path) -> Iterator[tuple[Path, str]]:
    pattern = rf'(?im)^[ \t]*{option}[ \t=]+"?([^\s"]+)'
    for file in _files_beside(path):
        yield from ((file, each) for each in re.findall(pattern, file.read_text(errors="replace")))
