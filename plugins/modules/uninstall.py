from __future__ import annotations

DOCUMENTATION = """
module: uninstall
short_description: Stop Torsion's units, and put back every file that the install changed
description:
  - The collection's roles use this module. It may change in any release.
author: The Torsion project
attributes:
  check_mode:
    description: Can run with C(--check), and then changes nothing.
    support: full
options:
  purge:
    description: Also delete the data and the daemons' accounts.
    type: bool
    default: false
"""

EXAMPLES = """
- name: Put the host's files back
  torsion.cluster.uninstall:
"""

RETURN = """
kept:
  description: The directories of data that remain.
  type: list
  elements: str
  returned: success
"""

import os
import pwd
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

from ansible_collections.torsion.cluster.plugins.module_utils.host import find, is_active, renewal
from ansible_collections.torsion.cluster.plugins.module_utils.journal import DIRECTORY, Journal
from ansible_collections.torsion.cluster.plugins.module_utils.service_problems import (
    would_lose_login,
)
from ansible_collections.torsion.cluster.plugins.module_utils.site_service import (
    SiteService,
    recorded_services,
    reporting_failures,
)

UNITS = Path("/etc/systemd/system")
STORE = Path("/var/lib/torsion-redis/appendonlydir")  # its directory may be a disk of the site's
RUNTIME_DIRECTORIES = (Path("/run/torsion"), Path("/run/torsion-stale"))
ACCOUNTS = ("torsion-authd", "torsion-server", "torsion-sched", "torsion-web")


def run(module: AnsibleModule, *argv: str) -> str:
    if not module.check_mode:
        status, _, stderr = module.run_command(list(argv))
        if status:
            module.warn(f"{' '.join(argv)}: {stderr.strip()}")
    return " ".join(argv)


def undo_services(module: AnsibleModule) -> Iterator[str]:
    if would_lose_login(recorded_services(), login := os.environ.get("SUDO_USER", "root")):
        module.fail_json(
            f"Ansible's login {login} comes from LDAP, so uninstalling would lock it out of this"
            " host halfway; run uninstall for this host with a local account in ansible_user"
        )
    for name in recorded_services():
        # A mount may stay in use for good, as when it has the home of Ansible's own login.
        service = SiteService(module, name, persist=True)
        service.remove()
        yield from (diff["prepared"].rstrip() for diff in service.diffs)


def undo(module: AnsibleModule, journal: Journal) -> Iterator[str]:
    entries = {Path(name): entry for name, entry in journal.entries.items()}
    made = [path for path in entries if path.parent == UNITS and entries[path]["kind"] == "file"]
    ours = [path.name for path in made if path.is_file()]
    # Unmasked, such a service would start at the next boot, as Redis does with no password.
    masked = [path.name for path in made if path.is_symlink() and "found" not in entries[path]]
    others = {
        unit for each in entries.values() if each["kind"] != "folder" for unit in each["units"]
    }
    if ours:
        yield run(module, "systemctl", "disable", "--now", *ours)
    yield from journal.undo_files(module.check_mode)
    if made:
        run(module, "systemctl", "daemon-reload")
    for unit in masked:
        yield run(module, "systemctl", "disable", unit)
    for unit in sorted(others):
        if unit not in ours and f"{unit}.service" not in ours and is_active(module, unit):
            yield run(module, "systemctl", *renewal("reload-or-restart", unit))
    if not module.check_mode:
        for path in RUNTIME_DIRECTORIES:
            shutil.rmtree(path, ignore_errors=True)
        for path in journal.directories(made=True):
            with suppress(OSError):  # it holds data, or something of the site's
                path.rmdir()
        for path in journal.directories(made=False):
            journal.undo_directory(path)


def data_directories(journal: Journal) -> list[Path]:
    made = [path for path in journal.directories(made=True) if path.is_relative_to("/var")]
    every = [path for path in (*made, STORE, DIRECTORY) if path.exists()]
    return sorted(path for path in every if not set(path.parents) & set(every))


def main() -> None:
    module = AnsibleModule({"purge": {"type": "bool", "default": False}}, supports_check_mode=True)
    with reporting_failures(module):
        done = list(undo_services(module))
        journal = Journal()
        done += undo(module, journal)
        data = data_directories(journal)
        if module.params["purge"]:
            for path in sorted(data, key=DIRECTORY.__eq__):  # the journal goes last
                done.append(f"{path}: deleted, with all in it")
                if not module.check_mode:
                    shutil.rmtree(path)
            done += [run(module, "userdel", name) for name in ACCOUNTS if find(pwd.getpwnam, name)]
    module.exit_json(
        changed=bool(done),
        kept=[] if module.params["purge"] else list(map(str, data)),
        diff={"prepared": "\n".join(done)} if done else {},
    )


if __name__ == "__main__":
    main()
