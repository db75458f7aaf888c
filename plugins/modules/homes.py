from __future__ import annotations

DOCUMENTATION = """
module: homes
short_description: Give each user a home directory, an ed25519 key and their authorized keys
description:
  - Everything inside a home directory is done as its owner. A private key is never replaced.
  - The collection's roles use this module. It may change in any release.
author: The Torsion project
attributes:
  check_mode:
    description: Can run with C(--check), and then changes nothing.
    support: full
options:
  users:
    description: The users, as in C(torsion_cluster.users).
    type: list
    elements: dict
    required: true
  skip_under:
    description: Directories in which another host makes the home directories.
    type: list
    elements: path
    default: []
"""

EXAMPLES = """
- name: Make homes and keys
  torsion.cluster.homes:
    users: "{{ torsion_cluster.users }}"
"""

RETURN = """
# It returns only the values that every module has.
"""

import json
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ansible_collections.torsion.cluster.plugins.module_utils.host import (
    find,
    with_block,
    write_atomically,
)

_SECONDS_FOR_A_HOME = 30


def as_user(account: pwd.struct_passwd, work: Callable[[], Iterator[str]]) -> dict[str, Any]:
    """Runs `work` in a child process as the user, so that a symlink cannot mislead root."""
    reader, writer = os.pipe()
    if not (child := os.fork()):
        try:
            signal.alarm(_SECONDS_FOR_A_HOME)
            os.initgroups(account.pw_name, account.pw_gid)
            os.setgid(account.pw_gid)
            os.setuid(account.pw_uid)
            try:
                result: dict[str, Any] = {"changes": list(work())}
            except (OSError, subprocess.CalledProcessError) as error:
                result = {"error": str(error)}
            os.write(writer, json.dumps(result).encode())
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader, "rb") as pipe:
        output = pipe.read()
    os.waitpid(child, 0)
    return dict(json.loads(output)) if output else {"error": "the home directory does not answer"}


def set_up_home(home: Path, new: bool, listed: list[str], dry_run: bool) -> Iterator[str]:
    key, authorized = home / ".ssh/id_ed25519", (home / ".ssh/authorized_keys").resolve()
    public = key.with_suffix(".pub")
    if new and os.path.isdir("/etc/skel"):
        shutil.copytree("/etc/skel", home, symlinks=True, dirs_exist_ok=True)
        home.chmod(0o750)
    if not (os.path.lexists(key) or os.path.lexists(public)):
        yield str(key)
        if not dry_run:
            generate(key)
    own = [public.read_text(errors="replace").strip()] if public.is_file() else []
    old = authorized.read_bytes().decode(errors="surrogateescape") if authorized.exists() else ""
    text = with_block(old, "\n".join([*own, *listed]))
    if text != old:
        yield str(authorized)
        if not dry_run:
            write_atomically(authorized, text.encode(errors="surrogateescape"), 0o600)


def generate(key: Path) -> None:
    key.parent.mkdir(mode=0o700, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=key.parent) as scratch:
        draft = Path(scratch, key.name)
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", draft], check=True)
        with suppress(FileExistsError):  # a host that shares the home was quicker
            os.link(draft, key)
            draft.with_suffix(".pub").rename(key.with_suffix(".pub"))


def seen(home: Path) -> Iterator[str]:
    if os.path.lexists(home):
        yield str(home)


def make_directory(home: Path) -> Iterator[str]:
    home.mkdir(exist_ok=True)
    yield str(home)


def make_home(account: pwd.struct_passwd, home: Path) -> str:
    """Returns why it cannot be made. The owner tries first, since root may be squashed."""
    if "error" not in as_user(account, lambda: make_directory(home)):
        return ""
    try:
        home.mkdir(parents=True, exist_ok=True)
        os.chown(home, account.pw_uid, account.pw_gid, follow_symlinks=False)
    except OSError as error:
        with suppress(OSError):  # a squashed root may make a directory, and not give it away
            home.rmdir()
        return str(error.strerror)
    return ""


def converge(module: AnsibleModule, user: dict[str, Any]) -> list[str]:
    account = find(pwd.getpwnam, user["name"])
    home = Path(account.pw_dir if account else user["home"] or f"/home/{user['name']}")
    if any(Path(directory) in (home, *home.parents) for directory in module.params["skip_under"]):
        return []
    if module.check_mode and not account:
        return [str(home)]
    # The owner looks first, since that has a time limit, and a file server may squash root.
    looked = as_user(account, lambda: seen(home))
    if "error" in looked:
        module.warn(f"{home} was left as it is: {looked['error']}")
        return []
    new = not looked["changes"] and not os.path.lexists(home)
    if new and module.check_mode:
        return [str(home)]
    if new and (fault := make_home(account, home)):
        advice = f"if it is on a file server, create it there for uid {account.pw_uid}"
        module.warn(f"{user['name']} has no home, as {home} cannot be made ({fault}); {advice}")
        return []
    result = as_user(account, lambda: set_up_home(home, new, user["ssh_keys"], module.check_mode))
    if "error" in result:  # one user's full quota must not stop the run
        module.warn(f"the SSH keys of {user['name']} were left as they are: {result['error']}")
    return [str(home)] * new + list(result.get("changes", []))


def main() -> None:
    module = AnsibleModule(
        {
            "users": {"type": "list", "elements": "dict", "required": True},
            "skip_under": {"type": "list", "elements": "path", "default": []},
        },
        supports_check_mode=True,
    )
    os.umask(0o022)
    changes = []
    for user in module.params["users"]:
        changes += converge(module, user)
    module.exit_json(
        changed=bool(changes), diff={"prepared": "\n".join(changes)} if changes else {}
    )


if __name__ == "__main__":
    main()
