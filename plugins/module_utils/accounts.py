"""Comparing the inventory's users and groups with those that a host knows."""

from __future__ import annotations

import grp
import pwd
import re
from collections.abc import Iterator
from typing import Any

from ansible_collections.torsion.cluster.plugins.module_utils.host import find

# Debian 13 cannot create such an account or group, and a local one would hide the directory's.
_DIRECTORY_NAME = re.compile(r"[@\\ ]")
_JOIN = "only a directory gives such a name, so join the host to it, or correct the inventory"


def account_problems(users: list[dict[str, Any]], groups: dict[str, int]) -> Iterator[str]:
    wanted_groups = dict(groups)
    for user in users:
        name, uid = user["name"], user["uid"]
        account, holder = find(pwd.getpwnam, name), find(pwd.getpwuid, uid)
        if account and account.pw_name != name:
            yield f"this host spells {name} as {account.pw_name}; write it so in pbs_users"
        elif not account and _DIRECTORY_NAME.search(name):
            yield f"`getent passwd {name}` finds nobody here; {_JOIN}"
        elif account and account.pw_uid != uid:
            advice = "change pbs_users, or the account and its files (usermod --uid)"
            yield f"{name} has uid {account.pw_uid} here, not {uid}; {advice}"
        elif holder and not account:
            yield f"uid {uid} is {holder.pw_name}'s here; give {name} another in pbs_users"
        elif not (account or user["group"] or find(grp.getgrnam, name)):
            wanted_groups.setdefault(name, uid)
        for group in filter(None, (user["group"], *user["groups"])):
            own = any(each["name"] == group and not each["group"] for each in users)
            if not (group in groups or own or find(grp.getgrnam, group)):
                yield f"{name}'s group {group} does not exist here; add it to pbs_groups"
    for name, gid in wanted_groups.items():
        existing, holder = find(grp.getgrnam, name), find(grp.getgrgid, gid)
        if not existing and _DIRECTORY_NAME.search(name):
            yield f"`getent group {name}` finds nothing here; {_JOIN}"
        elif existing and existing.gr_gid != gid:
            yield f"the group {name} has gid {existing.gr_gid} here, not {gid}; change one"
        elif holder and not existing:
            yield f"gid {gid} is {holder.gr_name}'s here; give {name} another id in the inventory"


def directory_problems(users: list[dict[str, Any]], groups: dict[str, int]) -> Iterator[str]:
    """Torsion creates no account here, so each one in the inventory must exist already."""
    advice = (
        "join the host to the directory, or correct the inventory (pbs_local_accounts is false)"
    )
    for user in users:
        name, account = user["name"], find(pwd.getpwnam, user["name"])
        if not account:
            yield f"`getent passwd {name}` finds nobody here; {advice}"
        elif account.pw_uid != user["uid"]:
            yield f"{name} has uid {account.pw_uid} here, not {user['uid']}; correct pbs_users"
    for name, gid in groups.items():
        if not (group := find(grp.getgrnam, name)):
            yield f"`getent group {name}` finds nothing here; {advice}"
        elif group.gr_gid != gid:
            yield f"the group {name} has gid {group.gr_gid} here, not {gid}; correct pbs_groups"
