from __future__ import annotations

DOCUMENTATION = """
module: preflight
short_description: Inspect a host, and find what stands in the way of an install
description:
  - It changes nothing, and needs no privileges. It needs the host's distribution facts.
  - It needs the role C(torsion.cluster.inventory) to have run. The collection's roles use this
    module. It may change in any release.
author: The Torsion project
attributes:
  check_mode:
    description: Can run with C(--check), and then changes nothing.
    support: full
options:
  origin:
    description: Which secret the controller has, as in C(torsion_cluster.origin).
    type: dict
    required: true
  must_be_new:
    description: Refuse a node that has worked for a server before.
    type: bool
    default: false
"""

EXAMPLES = """
- name: Inspect the host
  torsion.cluster.preflight:
    origin: "{{ torsion_cluster.origin }}"
"""

RETURN = """
problems:
  description: What must be fixed before the install.
  type: list
  elements: str
  returned: success
findings:
  description: The value for the fact C(torsion_preflight).
  type: dict
  returned: success
host:
  description: The value for the fact C(torsion_host).
  type: dict
  returned: success
distribution:
  description: The value for the fact C(torsion_distribution).
  type: dict
  returned: success
"""

import os
import pwd
import re
import shutil
import socket
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ansible_collections.torsion.cluster.plugins.module_utils import service_problems
from ansible_collections.torsion.cluster.plugins.module_utils.accounts import (
    account_problems,
    directory_problems,
)
from ansible_collections.torsion.cluster.plugins.module_utils.firewall import host_firewall
from ansible_collections.torsion.cluster.plugins.module_utils.host import selinux_mode
from ansible_collections.torsion.cluster.plugins.module_utils.openssh import HOST_KEY
from ansible_collections.torsion.cluster.plugins.module_utils.shared_home import (
    is_heads,
    local_files,
    mount_problems,
    mounted_at,
)
from ansible_collections.torsion.cluster.plugins.module_utils.site_service import recorded_services

HOME = Path("/home")
_EXPORTS = "/var/lib/nfs/etab"  # those that are in force
_FIPS_MODE = "/proc/sys/crypto/fips_enabled"
_MANUAL_PAGE = "the manual's site-services.md"
LAST_SERVER = "/var/spool/torque/mom_priv/runs/epoch"  # pbs_mom writes it at its first order
OLDEST = {"Python": "3.11", "Redis": "7.0", "glibc": "2.34"}
# These files show that a feature was once on, so its role has something to undo or report.
_TRACES = {
    "chrony": "/etc/chrony.torsion.conf",
    "retention": "/etc/tmpfiles.d/torsion.conf",
    "export": "/etc/exports.d/torsion.exports",
    "mount": "/etc/systemd/system/home.mount",
}


def text_of(path: str) -> str:
    return Path(path).read_text().strip() if os.access(path, os.R_OK) else ""


def numbers(text: str) -> list[int]:
    """Returns the parts of the first version number in the text."""
    version = re.search(r"[0-9]+(\.[0-9]+)+", text)
    return list(map(int, version[0].split("."))) if version else []


def versions(module: AnsibleModule) -> dict[str, list[int]]:
    """Returns the versions of glibc, Python and Redis that the host has or is about to get."""
    data = module.params["distribution"]
    found = {"glibc": numbers(os.confstr("CS_GNU_LIBC_VERSION") or "")}
    if os.access(data["python"], os.X_OK):
        found["Python"] = numbers(module.run_command([data["python"], "--version"])[1])
    else:
        found["Python"] = numbers(data.get("python_package", ""))
    if module.params["host"]["serves"] and os.access(data["redis_program"], os.X_OK):
        found["Redis"] = numbers(module.run_command([data["redis_program"], "--version"])[1])
    return found


def version_problems(found: dict[str, list[int]], data: dict[str, Any]) -> Iterator[str]:
    for what, version in found.items():
        if version < numbers(OLDEST[what]):
            has = f"{what} {'.'.join(map(str, version))}" if version else f"no working {what}"
            advice = data["redis_upgrade"] if what == "Redis" else "upgrade the distribution"
            yield f"this {data['name']} has {has}, and Torsion needs {OLDEST[what]}; {advice}"


def home_problems(params: dict[str, Any], mount: tuple[str, str]) -> Iterator[str]:
    host = params["host"]
    if host["serves"] and mount[1].startswith("nfs"):
        advice = "use pbs_shared_dirs in place of pbs_shared_home"
        yield f"the head's /home is itself a mount of {mount[0]}; {advice}"
    elif not (host["serves"] or is_heads(mount, params["head"])):
        yield from mount_problems(HOME, mount, host["hide_local_home"])


def problems(params: dict[str, Any]) -> Iterator[str]:
    host, origin = params["host"], params["origin"]
    if not Path("/run/systemd/system").is_dir():
        yield (
            "this host does not run systemd, which site.yml needs; for a cluster on one machine"
            " without systemd or root, run `torsion local up`"
        )
    family = socket.AF_INET6 if ":" in host["address"] else socket.AF_INET
    try:
        with socket.socket(family) as probe:
            probe.bind((host["address"], 0))
    except OSError:
        advice = "set pbs_address to the one at which the other hosts reach it"
        yield f"no interface of this host has the address {host['address']}; {advice}"
    # Either copy will do, so that one edited by hand is repaired and not refused.
    copies = [text_of("/etc/torsion/ca.crt"), text_of("/var/spool/torque/.authority")]
    ours = {origin["authority"], *origin.get("former", [])}
    if all(copies) and ours.isdisjoint(copies) and not origin["replace"]:
        yield (
            f"this host was installed with another secret; restore {origin['file']} or"
            " pbs_secret, or give all hosts new credentials with `-e pbs_replace_secret=true`"
        )
    elif params["must_be_new"] and os.path.exists(LAST_SERVER) and not origin["replace"]:
        yield (
            "this node has worked for a server, but no head has that server's data; bring it back"
            " with torsion.cluster.restore, or begin with no jobs and from job 1 with"
            " `-e torsion_force=true`"
        )
    if "ldap" not in params["services"]:  # or else they are compared once SSSD runs
        accounts = account_problems if params["local_accounts"] else directory_problems
        yield from accounts(params["users"], params["groups"])


def broken_combinations(params: dict[str, Any], enforcing: bool, fips: bool) -> Iterator[str]:
    host, data = params["host"], params["distribution"]
    for name, fault in data["broken_mpi"].items() if data["known"] else ():
        if name in host["mpi"]:
            advice = f"take {name} out of pbs_mpi, and use another library or install a fixed one"
            yield f"on {data['name']}, {fault}; {advice}"
    if enforcing and host["ssh_needs_job"]:
        yield (
            "SELinux is enforcing, and would keep sshd from asking pbs_mom about a user's jobs, so"
            " that no job could log in here; set pbs_ssh_needs_job: false for this host"
        )
    if fips:
        yield (
            "this host is in FIPS mode, which forbids the Ed25519 keys of the cluster's SSH"
            " authority; switch that off, or use another host"
        )


def warnings(params: dict[str, Any], mount: tuple[str, str], traces: list[str]) -> Iterator[str]:
    host, data, hostname = params["host"], params["distribution"], socket.gethostname()
    name = host["name"]
    known = {each.lower() for each in (name, *host["aliases"])}
    if hostname.lower() not in known and host["computes"] and host["address"] != "127.0.0.1":
        yield f"{name} calls itself {hostname}; for MPI, add that to its pbs_aliases"
    if not data["known"]:
        yield f"site.yml has no data for {data['name']}, and treats it as {data['releases'][-1]}"
    if not params["shared_home"]:
        left = [_TRACES[each] for each in ("export", "mount") if each in traces]
        if left and not any(each["path"] == str(HOME) for each in params["mounts"]):
            yield f"pbs_shared_home is off, but {name} has {left[0]}; see {_MANUAL_PAGE}"
    elif host["hide_local_home"] and not (host["serves"] or mount[0]) and local_files(HOME):
        yield f"the head's /home will hide what {name} has there: {local_files(HOME)}"


def open_logs() -> list[str]:
    """Returns the daemons' log directories that other accounts may enter."""
    directories = Path("/var/spool/torque").glob("*_logs")
    return sorted(
        str(path) for path in directories if path.is_dir() and path.stat().st_mode & 0o077
    )


def missing_packages(module: AnsibleModule, wanted: list[str]) -> list[str]:
    names = {each: each.lstrip("@").partition(":")[0] for each in wanted}  # @NAME:STREAM, for dnf
    if module.params["distribution"]["package_format"] == "deb":
        query = ["dpkg-query", "--show", "--showformat=${Package}=${db:Status-Status}\n"]
    else:
        query = ["rpm", "--query", "--queryformat=%{NAME}=installed\n"]
    present = module.run_command([*query, *names.values()])[1].splitlines()
    return [each for each, name in names.items() if f"{name}=installed" not in present]


def login() -> str:
    return pwd.getpwuid(os.getuid()).pw_name


def survey_services(module: AnsibleModule, table: str) -> tuple[dict[str, Any], list[str]]:
    """Returns the findings for the role site_services, and the problems."""
    params, data = module.params, module.params["distribution"]
    wanted, recorded = params["services"], recorded_services()
    # While SELinux is off, its tools could undo nothing, and its labels do no harm.
    dropped = [name for name in recorded if name not in (*wanted, "selinux")]
    packages = {**params["service_packages"], "firewall": []}
    if selinux_mode() != "disabled":
        wanted = ["selinux", *wanted]
        packages["early"] = [*packages["early"], *data["service_packages"]["selinux"]]
    if "firewall" in wanted:
        packages["firewall"] = [host_firewall(module, data["firewall"])]
    if shutil.which("apptainer"):
        packages["apptainer"] = []
    every = [name for names in packages.values() for name in names]
    missing = missing_packages(module, every) if every else []
    new = [name for name in wanted if name not in recorded]
    found = [
        *service_problems.takeover_problems(module, new),
        *service_problems.drop_problems(dropped, login()),
        *service_problems.package_problems(module, missing, data),
    ]
    if "firewall" in new:
        own_exports = not params["file_server"] and bool(text_of(_EXPORTS))
        found += service_problems.firewall_problems(module, data["firewall"], own_exports)
    for mount in params["mounts"]:
        found += service_problems.mount_problems(mount, table, params["host"]["hide_local_home"])
    lacking = {key: [name for name in names if name in missing] for key, names in packages.items()}
    findings = {"wanted": wanted, "dropped": dropped}
    return {**findings, "missing_packages": lacking, "mounts": params["mounts"]}, found


def main() -> None:
    module = AnsibleModule(
        {
            "origin": {"type": "dict", "required": True},
            "must_be_new": {"type": "bool", "default": False},
            # The action plugin adds these.
            "host": {"type": "dict", "required": True},
            "users": {"type": "list", "elements": "dict", "required": True},
            "groups": {"type": "dict", "required": True},
            "distribution": {"type": "dict", "required": True},
            "packages": {"type": "list", "elements": "str", "required": True},
            "head": {"type": "list", "elements": "str", "required": True},
            "shared_home": {"type": "bool", "required": True},
            "local_accounts": {"type": "bool", "required": True},
            "services": {"type": "list", "elements": "str", "required": True},
            "service_packages": {"type": "dict", "required": True},
            "mounts": {"type": "list", "elements": "dict", "required": True},
            "file_server": {"type": "bool", "required": True},
        },
        supports_check_mode=True,
    )
    params, data = module.params, module.params["distribution"]
    installed = versions(module)
    table = Path("/proc/mounts").read_text(errors="replace")
    mount = mounted_at(HOME, table)
    traces = [role for role, path in _TRACES.items() if os.path.exists(path)]
    services, unfit = survey_services(module, table)
    found = [*problems(params), *version_problems(installed, data), *unfit]
    enforcing = selinux_mode() == "enforcing"
    found += broken_combinations(params, enforcing, text_of(_FIPS_MODE) == "1")
    if params["shared_home"]:
        found += home_problems(params, mount)
    for warning in warnings(params, mount, traces):
        module.warn(warning)
    missing = missing_packages(module, [*params["packages"], data["chrony_package"]])
    findings = {
        "platform": {"python": installed["Python"], "machine": os.uname().machine},
        "missing_packages": [name for name in missing if name in params["packages"]],
        "has_chrony": data["chrony_package"] not in missing,
        "has_heads_home": is_heads(mount, params["head"]),
        "head_address": f"[{params['head'][0]}]" if ":" in params["head"][0] else params["head"][0],
        "has_cloud_init": os.path.exists("/etc/cloud/cloud.cfg"),
        "in_container": os.path.exists("/run/systemd/container"),
        "traces": traces,
        "services": services,
        "open_logs": open_logs(),
        "login": login(),
        "host_key": text_of(f"{HOST_KEY}.pub"),
        "host_certificate": text_of(f"{HOST_KEY}-cert.pub"),
    }
    module.exit_json(problems=found, findings=findings)


if __name__ == "__main__":
    main()
