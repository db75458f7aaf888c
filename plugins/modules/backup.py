from __future__ import annotations

DOCUMENTATION = """
module: backup
short_description: Fetch a snapshot of the store, the accounting files and the ledger from the head
description: The controller adds the secret, which never reaches a host.
author: The Torsion project
options:
  dest: {description: A folder on the controller; or a new file if it ends in .tar., type: path}
"""

EXAMPLES = """
- name: Back the head up
  torsion.cluster.backup:
    dest: backups
  delegate_to: "{{ torsion_cluster.server }}"
  run_once: true
"""

import io
import os
import tarfile
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

from ansible_collections.torsion.cluster.plugins.module_utils.store import ACCOUNTING, redis_cli


def add_accounting(archive: tarfile.TarFile, folder: Path) -> None:
    for path in sorted(folder.glob("*")):
        if path.is_file() and not path.is_symlink():
            content = path.read_bytes()
            if path.name.isdigit():  # the server may be in the middle of a record
                content = content[: content.rfind(b"\n") + 1]
            member = archive.gettarinfo(path, f"accounting/{path.name}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


def main() -> None:
    module = AnsibleModule({"archive": {"type": "path", "required": True}})
    target, snapshot = Path(module.params["archive"]), Path(module.tmpdir, "store.rdb")
    os.umask(0o077)
    try:
        # The store goes first. A record that has left it by then is in the files, so none is lost.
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
