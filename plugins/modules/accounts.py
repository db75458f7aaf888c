from __future__ import annotations

DOCUMENTATION = """
module: accounts
short_description: Create and update all groups and accounts in one round trip
description:
  - It makes no home directory, since hosts may share them. M(torsion.cluster.homes) does that.
  - The collection's roles use this module. It may change in any release.
author: The Torsion project
attributes:
  check_mode:
    description: Can run with C(--check), and then changes nothing.
    support: full
options:
  groups:
    description: The gid of each group.
    type: dict
    required: true
  users:
    description: The users, as in C(torsion_cluster.users).
    type: list
    elements: dict
    required: true
  daemons:
    description: System accounts that cannot log in.
    type: list
    elements: str
    required: true
"""

EXAMPLES = """
- name: Create the accounts
  torsion.cluster.accounts:
    groups: {chemistry: 3000}
    users: "{{ torsion_cluster.users }}"
    daemons: [torsion-server]
"""

RETURN = """
# It returns only the values that every module has.
"""

import grp
import pwd
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ansible_collections.torsion.cluster.plugins.module_utils.host import find


def group_commands(groups: dict[str, int], users: list[dict[str, Any]]) -> Iterator[list[str]]:
    new = [user for user in users if not (user["group"] or find(pwd.getpwnam, user["name"]))]
    for name, gid in {**{user["name"]: user["uid"] for user in new}, **groups}.items():
        if not find(grp.getgrnam, name):
            yield ["groupadd", "--gid", str(gid), name]


def creation(user: dict[str, Any]) -> list[str]:
    options = {
        "--uid": str(user["uid"]),
        "--gid": user["group"] or user["name"],
        "--groups": ",".join(user["groups"]),
        "--home-dir": user["home"],
        "--shell": user["shell"] or "/bin/bash",
        "--comment": user["comment"],
        "--password": "*",  # none, but not locked, which sshd may take to bar keys too
    }
    given = [f"{option}={value}" for option, value in options.items() if value]
    return ["useradd", "--no-create-home", "--no-log-init", *given, user["name"]]


def updates(user: dict[str, Any], declared_groups: dict[str, int]) -> Iterator[list[str]]:
    name = user["name"]
    account = pwd.getpwnam(name)
    primary = find(grp.getgrgid, account.pw_gid)
    for option, wanted, actual in (
        ("--gid", user["group"], primary and primary.gr_name),
        ("--home", user["home"], account.pw_dir),
        ("--shell", user["shell"], account.pw_shell),
        ("--comment", user["comment"], account.pw_gecos),
    ):
        if wanted and wanted != actual:
            yield ["usermod", f"{option}={wanted}", name]
    for group in dict.fromkeys((*user["groups"], *declared_groups)):
        existing = find(grp.getgrnam, group)
        member = bool(existing and name in existing.gr_mem)
        if member != (group in user["groups"]):
            yield ["gpasswd", "--delete" if member else "--add", name, group]


def commands(params: dict[str, Any]) -> Iterator[list[str]]:
    yield from group_commands(params["groups"], params["users"])
    local = {line.partition(b":")[0] for line in Path("/etc/passwd").read_bytes().splitlines()}
    for user in params["users"]:
        if user["name"].encode() in local:
            yield from updates(user, params["groups"])
        elif not find(pwd.getpwnam, user["name"]):  # or else a directory service has it
            yield creation(user)
    for name in params["daemons"]:
        if not find(pwd.getpwnam, name):
            closed = ["--home-dir=/nonexistent", "--no-create-home", "--shell=/usr/sbin/nologin"]
            yield ["useradd", "--system", "--user-group", *closed, name]


def main() -> None:
    module = AnsibleModule(
        {
            "groups": {"type": "dict", "required": True},
            "users": {"type": "list", "elements": "dict", "required": True},
            "daemons": {"type": "list", "elements": "str", "required": True},
        },
        supports_check_mode=True,
    )
    needed = list(commands(module.params))
    for command in [] if module.check_mode else needed:
        status, _, stderr = module.run_command(command, expand_user_and_vars=False)
        if status:
            module.fail_json(f"{' '.join(command)}: {stderr.strip()}")
    said = "\n".join(" ".join(command) for command in needed)
    module.exit_json(changed=bool(needed), diff={"prepared": said} if needed else {})


if __name__ == "__main__":
    main()
