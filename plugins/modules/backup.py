from __future__ import annotations

DOCUMENTATION = """
module: backup
short_description: Write a backup of the store, the accounting files and the install state
description:
  - The controller adds the secret, which never reaches a host.
  - It needs the role C(torsion.cluster.inventory) to have run. The collection's roles use this
    module. It may change in any release.
author: The Torsion project
attributes:
  check_mode:
    description: Can run with C(--check), and then changes nothing.
    support: full
options:
  dest:
    description: A directory on the controller, or a new file if the name ends in C(.tar).
    type: path
    required: true
  before_purge:
    description: >-
      Also read a store whose Redis is stopped, and pass over a head that has no data.
    type: bool
    default: false
  rehearse:
    description: Delete the backup again, to learn only whether one can be made.
    type: bool
    default: false
"""

EXAMPLES = """
- name: Back the head up
  torsion.cluster.backup:
    dest: backups
  delegate_to: "{{ torsion_heads.active }}"
  run_once: true
"""

RETURN = """
path:
  description: The backup's file on the controller.
  type: str
  returned: changed
"""

import io
import os
import shutil
import subprocess
import tarfile
import time
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

from ansible_collections.torsion.cluster.plugins.module_utils.store import (
    ACCOUNTING,
    DATA,
    has_store,
    redis_cli,
)


def add_accounting(archive: tarfile.TarFile, directory: Path) -> None:
    for path in sorted(directory.glob("*")):
        if path.is_file() and not path.is_symlink():
            content = path.read_bytes()
            if path.name.isdigit():  # the server may be in the middle of a record
                content = content[: content.rfind(b"\n") + 1]
            member = archive.gettarinfo(path, f"accounting/{path.name}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


def snapshot_from_files(module: AnsibleModule, snapshot: Path) -> None:
    """Starts a private Redis that loads a copy of the append-only file and saves a snapshot."""
    directory, socket, log = snapshot.parent, "redis.sock", snapshot.with_name("redis.log")
    if has_store():
        shutil.copytree(DATA / "appendonlydir", directory / "appendonlydir")
    argv = ["redis-server", "--port", "0", "--unixsocket", socket, "--appendonly", "yes"]
    argv += ["--dbfilename", snapshot.name, "--logfile", log.name]

    def ask(*command: str) -> str:
        return str(
            module.run_command(["redis-cli", "-s", socket, *command], cwd=directory)[1]
        ).strip()

    redis = subprocess.Popen(argv, cwd=directory, stdout=subprocess.DEVNULL)
    try:
        while redis.poll() is None and ask("PING") != "PONG":
            time.sleep(0.1)
        if ask("SAVE") != "OK":
            output = log.read_text().strip().rpartition("\n")[2]
            module.fail_json(f"Redis cannot copy the store in {DATA}: {output}")
    finally:
        redis.kill()
        redis.wait()


def main() -> None:
    module = AnsibleModule(
        {"archive": {"type": "path"}, "if_stopped": {"type": "bool"}}, supports_check_mode=True
    )
    if not module.params["archive"]:
        module.exit_json(has_data=has_store() or any(ACCOUNTING.glob("*")))
    is_active = ["systemctl", "is-active", "--quiet", "torsion-redis"]
    target, snapshot = Path(module.params["archive"]), Path(module.tmpdir, "store.rdb")
    os.umask(0o077)
    try:
        # The store goes first. A record that has left it by then is in the files, so none is lost.
        if module.params["if_stopped"] and module.run_command(is_active)[0]:
            snapshot_from_files(module, snapshot)
        else:
            redis_cli(module, "--rdb", str(snapshot))
        module.run_command(["redis-check-rdb", str(snapshot)], check_rc=True)
        with tarfile.open(target, "x:gz", compresslevel=3) as archive:
            archive.add(snapshot, "store.rdb")
            add_accounting(archive, ACCOUNTING)
        login = target.parent.stat()
        os.chown(target, login.st_uid, login.st_gid)
    except OSError as error:
        module.fail_json(f"{error.filename or target}: {error.strerror}")
    module.exit_json(changed=True, sha256=module.sha256(str(target)))


if __name__ == "__main__":
    main()
