from __future__ import annotations

DOCUMENTATION = """
module: nfs_export_check
short_description: Mount NFS exports for a moment, where they can do no harm
description:
  - The permanent mount waits for ever for its server, so this module finds its faults first.
  - The collection's roles use this module. It may change in any release.
author: The Torsion project
attributes:
  check_mode:
    description: Can run with C(--check), and then changes nothing.
    support: none
options:
  mounts:
    description: The mounts, each with its C(path), C(source) and C(options).
    type: list
    elements: dict
    required: true
  login:
    description: The account that Ansible must still be able to log in as.
    type: str
    required: true
"""

EXAMPLES = """
- name: Try the export
  torsion.cluster.nfs_export_check:
    mounts:
      - {path: /home, source: "192.0.2.1:/home", options: vers=4}
    login: admin
"""

RETURN = """
# It returns only the values that every module has.
"""

import os
import pwd
import re
import subprocess
import tempfile
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

_FAIL_FAST_OPTIONS = "ro,nosuid,nodev,soft,retry=0,timeo=100,retrans=1"
# Those options do not bound a mount that shares its connection with one that hangs.
_MOUNT = ["timeout", "--verbose", "120", "mount", "-t", "nfs"]


def login_keys(account: pwd.struct_passwd, home: Path) -> set[bytes]:
    """Reads them as their owner, since the file server may squash root."""
    argv = ["cat", str(home / ".ssh/authorized_keys")]
    done = subprocess.run(argv, capture_output=True, user=account.pw_uid, group=account.pw_gid)
    return set(re.findall(rb"(?m)^[^#\n]*?\s(AAAA\S+)", done.stdout))


def lockout(account: pwd.struct_passwd, export: Path, path: str, source: str) -> str:
    """Returns why a mount at `path` would keep the account from logging in, if it would."""
    home = Path(account.pw_dir)
    if not home.is_relative_to(path):
        return ""
    there = export / home.relative_to(path)
    if not (os.path.isdir(there) and there.stat().st_uid == account.pw_uid):
        lacks = f"no {home} that belongs to uid {account.pw_uid}"
    elif (keys := login_keys(account, home)) and keys.isdisjoint(login_keys(account, there)):
        lacks = f"none of the keys in {home}/.ssh/authorized_keys"
    else:
        return ""
    return (
        f"{source} has {lacks}, so the mount would lock Ansible's login {account.pw_name} out of"
        f" this host; copy that there, or give the account a home outside {path}"
    )


def try_mount(module: AnsibleModule, mount: dict[str, str]) -> None:
    account = pwd.getpwnam(module.params["login"])
    source = mount["source"].removesuffix("&")
    options = ",".join(filter(None, (mount["options"], _FAIL_FAST_OPTIONS)))
    # A TemporaryDirectory would try to empty the export if it were still mounted.
    place = tempfile.mkdtemp(prefix="torsion-mount-", dir="/run")
    status, _, output = module.run_command([*_MOUNT, "-o", options, source, place])
    try:
        if status:
            advice = "check `exportfs -v` on the server, its port 2049, and that Linux has NFS"
            module.fail_json(f"cannot mount {source} ({' '.join(output.split())}); {advice}")
        if problem := lockout(account, Path(place), mount["path"], source):
            module.fail_json(problem)
    finally:
        module.run_command(["umount", "--lazy", place])
        os.rmdir(place)


def main() -> None:
    mounts = {"type": "list", "elements": "dict", "required": True}
    module = AnsibleModule({"mounts": mounts, "login": {"required": True}})
    for mount in module.params["mounts"]:
        try_mount(module, mount)
    module.exit_json(changed=False)


if __name__ == "__main__":
    main()
