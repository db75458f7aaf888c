from __future__ import annotations

DOCUMENTATION = """
module: ssh_exemptions
short_description: Keep sshd from shutting out a cluster host for its users' failed logins
description:
  - From OpenSSH 9.8, sshd drops all connections from an address after a few refused logins. An
    older sshd would not start with the option that exempts addresses, so it is left alone.
  - It needs the role C(torsion.cluster.inventory) to have run. The collection's roles use this
    module. It may change in any release.
author: The Torsion project
attributes:
  check_mode:
    description: Can run with C(--check), and then changes nothing.
    support: full
"""

EXAMPLES = """
- name: Exempt the cluster's hosts from sshd's penalties
  torsion.cluster.ssh_exemptions:
"""

RETURN = """
# It returns only the values that every module has.
"""

import os
import re
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

from ansible_collections.torsion.cluster.plugins.module_utils.host import (
    mark,
    set_marks,
    write_atomically,
)
from ansible_collections.torsion.cluster.plugins.module_utils.journal import Journal

SSHD = "/usr/sbin/sshd"
# sshd takes the first value that it reads, so this file sorts first and repeats the site's list.
FILE = Path("/etc/ssh/sshd_config.d/00-torsion-exemptions.conf")
OPTION = "PerSourcePenaltyExemptList"
UNITS = ("ssh", "sshd")  # the name differs between distributions


def text_for(networks: str, path: Path) -> str:
    others = [each for each in sorted(path.parent.glob("*.conf")) if each != path]
    theirs = [
        found
        for each in (*others, path.parent.with_name("sshd_config"))
        for found in re.findall(
            rf'(?im)^[ \t]*{OPTION}[ \t=]+"?([^\s"]+)', each.read_text(errors="replace")
        )
    ]
    exempt = ",".join([networks, *theirs[:1]])
    return f"# From Torsion's inventory. site.yml undoes any edit.\n{OPTION} {exempt}\n"


def has_penalties(module: AnsibleModule) -> bool:
    """`-G` prints every option that this sshd has. One that lacks `-G` is too old for penalties."""
    if not os.path.exists(SSHD):  # in a dry run
        return False
    return "persourcepenalties" in module.run_command([SSHD, "-G", "-f", os.devnull])[1].lower()


def main() -> None:
    module = AnsibleModule({"networks": {"required": True}}, supports_check_mode=True)
    if not has_penalties(module):
        module.exit_json(changed=False)
    is_active = ["systemctl", "is-active", "--quiet"]
    running = [unit for unit in UNITS if not module.run_command([*is_active, unit])[0]][:1]
    os.umask(0o022)
    try:
        old = FILE.read_text(errors="replace") if FILE.exists() else ""
        new = text_for(module.params["networks"], FILE)
        if old != new and not module.check_mode:
            set_marks("reload", running)
            Journal().note(FILE, False, running)
            write_atomically(FILE, new.encode(), 0o644)
    except OSError as error:
        module.fail_json(f"{error.filename}: {error.strerror}")
    for unit in running:
        if mark("reload", unit).exists() and not module.check_mode:
            module.run_command(["systemctl", "reload", unit], check_rc=True)
            mark("reload", unit).unlink()
    headers = {"before_header": str(FILE), "after_header": str(FILE)}
    module.exit_json(changed=old != new, diff={"before": old, "after": new, **headers})


if __name__ == "__main__":
    main()
