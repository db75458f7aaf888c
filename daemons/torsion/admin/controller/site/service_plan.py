"""What the role site_services has to do on a host: the services, their packages and the mounts."""

import shlex
from collections.abc import Mapping
from typing import Any

import msgspec

from torsion.admin.controller.site.description import Host, Site
from torsion.admin.controller.site.services import Mount

_MASTER_MAP = "/etc/auto.master.d/torsion.autofs"


def mounts_of(site: Site, host: Host) -> list[Mount]:
    return [each for each in site.services.mounts if not host.has_own(each)]


def services_of(site: Site, host: Host) -> list[str]:
    """Returns the names of the services that the host gets, in the order of their setup."""
    asked = {
        "firewall": site.services.firewall,
        "ldap": site.services.ldap,
        "mounts": mounts_of(site, host),
        "lmod": site.services.lmod,
        "apptainer": host.apptainer,
        "mail": host.serves and site.services.mail_relay,
    }
    return [name for name, wanted in asked.items() if wanted]


def service_packages(data: Mapping[str, Any], site: Site, host: Host) -> dict[str, list[str]]:
    """Returns each service's own package, and under `early` those that are installed together."""
    wanted, relay = services_of(site, host), site.services.mail_relay
    needed = {
        "ldap": "ldap" in wanted,
        "nfs": "mounts" in wanted,
        "autofs": any(mount.autofs for mount in mounts_of(site, host)),
        "tls": "ldap" in wanted or "mail" in wanted,
        "sasl": "mail" in wanted and relay and relay.user,
    }
    early = [name for key in needed if needed[key] for name in data["service_packages"][key]]
    own = {"lmod": data["lmod_package"], "apptainer": host.apptainer, "mail": "postfix"}
    return {"early": early} | {name: [own[name]] if name in wanted else [] for name in own}


def described(mount: Mount) -> dict[str, Any]:
    fields: dict[str, Any] = msgspec.to_builtins(mount)
    return fields | {"unit": mount.unit, "wildcard": mount.wildcard}


def mount_plan(mounts: list[Mount]) -> dict[str, list[Any]]:
    """Returns the arguments for the modules site_service and units."""
    plain = [each for each in mounts if not each.autofs]
    automatic = [each for each in mounts if each.autofs]
    files: list[dict[str, object]] = [
        {"dest": each.file, "template": "nfs.mount.j2", "vars": {"path": each.path}}
        | {"restarts_unit": each.unit}
        for each in plain
    ]
    files += [
        {"dest": each.file, "template": "autofs.map.j2", "vars": {"path": each.path}}
        | {"reloads_unit": "autofs"}
        for each in automatic
    ]
    if automatic:
        paths = {"paths": [each.path for each in automatic]}
        master = {"dest": _MASTER_MAP, "template": "autofs.master.j2", "vars": paths}
        files.append({**master, "reloads_unit": "autofs"})
    # A mount that is in use does not stop, and then stays enabled too. The unit itself would
    # wait for ever for a server that has gone.
    undo = "timeout --verbose 120 systemctl stop {0} && systemctl disable {0}"
    return {
        "mount_files": files,
        "mount_steps": [{"undo": undo.format(shlex.quote(each.unit))} for each in plain],
        "mount_units": [each.unit for each in plain] + ["autofs"] * bool(automatic),
    }
