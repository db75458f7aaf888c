from __future__ import annotations

DOCUMENTATION = """
module: nfs_export_check
short_description: Mount the head's /home for a moment, where it can do no harm
description:
  - The permanent mount waits for ever for its server, so this module finds its faults first.
  - The collection's roles use this module. It may change in any release.
author: The Torsion project
attributes:
  check_mode:
    description: Can run with C(--check), and then changes nothing.
    support: none
options:
  address:
    description: The address of the head.
    type: str
    required: true
  login:
    description: The account that Ansible must still be able to log in as.
    type: str
    required: true
"""

EXAMPLES = """
- name: Try the export
  torsion.cluster.nfs_export_check:
    address: 192.0.2.1
    login: admin
"""

RETURN = """
# It returns only the values that every module has.
"""

import os
import pwd
import tempfile
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

_FAIL_FAST_OPTIONS = "vers=4,ro,nosuid,nodev,soft,retry=0,timeo=100,retrans=1"


def lockout(account: pwd.struct_passwd, export: Path) -> str:
    """Returns why the mount would keep the account from logging in with a key, if it would."""
    home = Path(account.pw_dir)
    if Path("/home") not in home.parents:
        return ""
    there = export / home.relative_to("/home")
    if there.is_dir() and there.stat().st_uid == account.pw_uid:
        return ""
    return (
        f"the head has no {home} that belongs to uid {account.pw_uid}, so the mount would lock"
        f" Ansible's login {account.pw_name} out of this host; copy that directory to the head,"
        " or give the account a home outside /home"
    )


def main() -> None:
    module = AnsibleModule({"address": {"required": True}, "login": {"required": True}})
    address = module.params["address"]
    source = f"[{address}]:/home" if ":" in address else f"{address}:/home"
    # A TemporaryDirectory would try to empty the export if it were still mounted.
    place = tempfile.mkdtemp(prefix="torsion-home-", dir="/run")
    status, _, output = module.run_command(
        ["mount", "-t", "nfs", "-o", _FAIL_FAST_OPTIONS, source, place]
    )
    try:
        if status:
            advice = "check `exportfs -v` on the head, its port 2049, and that this kernel has NFS"
            module.fail_json(f"cannot mount {source} ({' '.join(output.split())}); {advice}")
        if problem := lockout(pwd.getpwnam(module.params["login"]), Path(place)):
            module.fail_json(problem)
    finally:
        module.run_command(["umount", "--lazy", place])
        os.rmdir(place)
    module.exit_json(changed=False)


if __name__ == "__main__":
    main()
