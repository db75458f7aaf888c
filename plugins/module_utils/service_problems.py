"""What would keep a host from getting the site's services. Nothing here needs root."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ansible_collections.torsion.cluster.plugins.module_utils.firewall import host_firewall, is_on
from ansible_collections.torsion.cluster.plugins.module_utils.host import is_active
from ansible_collections.torsion.cluster.plugins.module_utils.shared_home import local_files

_PASSWD = Path("/etc/passwd")
_SENDMAIL = "/usr/sbin/sendmail"
_DIRECTORY_CLIENTS = ("sssd", "nslcd", "winbind")
_RULE_LOADERS = ("nftables", "iptables", "netfilter-persistent")


def mount_problems(mount: dict[str, Any], table: str, may_hide_home: bool) -> Iterator[str]:
    """`table` is the text of /proc/mounts. The directory itself is not touched once mounted."""
    path = mount["path"]
    rows = [row for row in map(str.split, table.splitlines()) if row[1] == path]
    if rows:
        source, _, kind, options = rows[0][:4]
        unit = Path("/etc/systemd/system", mount["unit"])
        if kind == "autofs" and source.startswith("/etc/auto.torsion"):
            if not mount["autofs"] or mount["wildcard"] != ("indirect" in options.split(",")):
                advice = "take it out of pbs_mounts for one run of site.yml, and then put it back"
                yield f"autofs cannot change the way in which {path} is mounted; {advice}"
        elif not (unit.exists() and "Description=Torsion: a mount" in unit.read_text()):
            advice = "unmount it for good, or list it in pbs_shared_dirs in place of pbs_mounts"
            yield f"{path} is already a mount of {source} ({kind}); {advice}"
    elif os.path.islink(path):
        yield f"{path} is a link to {os.readlink(path)}; name that in pbs_mounts, or remove it"
    elif os.path.isfile(path):
        yield f"{path} is a file; remove it, or choose another path in pbs_mounts"
    elif (files := local_files(Path(path))) and not (path == "/home" and may_hide_home):
        advice = "move that to the file server"
        advice += ", or set pbs_hide_local_home: true for this host" if path == "/home" else ""
        yield f"mounting {path} would hide what this host has there ({files}); {advice}"


def takeover_problems(module: AnsibleModule, new: list[str]) -> Iterator[str]:
    """Yields a problem for each of the `new` services that the site provides in its own way."""
    for unit in _DIRECTORY_CLIENTS if "ldap" in new else ():
        if is_active(module, unit):
            advice = "stop it, or unset pbs_ldap_uri and keep your own settings"
            yield f"this host runs {unit}, which Torsion has not configured; {advice}"
    if "mail" in new and os.path.exists(_SENDMAIL) and not _has_idle_postfix(module):
        advice = "remove its package, or unset pbs_mail_relay and give that program the relay"
        yield f"this head has a mail program already, as {_SENDMAIL}; {advice}"


def firewall_problems(module: AnsibleModule, usual: str, own_exports: bool) -> Iterator[str]:
    """Yields what switching the firewall on would break. No rule of ours admits `own_exports`."""
    if is_on(module, tool := host_firewall(module, usual)):
        return
    for unit in _RULE_LOADERS:
        if is_active(module, unit):
            advice = "disable it, or unset pbs_firewall and open the ports of ports.md there"
            yield f"{unit}.service loads firewall rules that {tool} would override; {advice}"
    if own_exports and is_active(module, "nfs-server"):
        advice = f"switch {tool} on yourself with SSH and NFS open, or unset pbs_firewall"
        yield f"this host serves NFS, and its clients would hang once {tool} is on; {advice}"


def would_lose_login(dropped: Collection[str], login: str) -> bool:
    """Whether the account would go with the `dropped` services."""
    return "ldap" in dropped and f"\n{login}:" not in f"\n{_PASSWD.read_text(errors='replace')}"


def drop_problems(dropped: Collection[str], login: str) -> Iterator[str]:
    if would_lose_login(dropped, login):
        advice = "set it again, or name a local account in ansible_user"
        yield f"dropping pbs_ldap_uri would lock Ansible's login {login} out of this host; {advice}"


def _has_idle_postfix(module: AnsibleModule) -> bool:
    return os.path.exists("/usr/sbin/postfix") and not is_active(module, "postfix")


def package_problems(
    module: AnsibleModule, missing: list[str], data: dict[str, Any]
) -> Iterator[str]:
    """Yields a problem for each package that the distribution lacks and no added source has."""
    for name, advice in data["packages_from_elsewhere"].items():
        if name not in missing:
            continue
        if data["package_format"] == "deb":
            offered = bool(module.run_command(["apt-cache", "show", name])[1])
        else:  # dnf would have to download its lists to say more
            offered = "epel" in module.run_command(["dnf", "repolist", "--enabled"])[1].lower()
        if not offered:
            yield f"{data['name']} has no package {name} of its own; {advice}"
