from __future__ import annotations

DOCUMENTATION = """
module: restore
short_description: Put a backup's store, accounting files and install state in place on a head
description:
  - It makes the checks of M(torsion.cluster.restore_info) first. Of three heads, the active one
    gets the data, and the others copy it from there.
  - It needs the role C(torsion.cluster.inventory) to have run. The collection's roles use this
    module. It may change in any release.
author: The Torsion project
attributes:
  check_mode:
    description: Can run with C(--check), and then changes nothing.
    support: full
options:
  src:
    description: The path of the backup on the controller.
    type: str
    required: true
  force:
    description: Accept a head that has a store of its own, which the restore sets aside.
    type: bool
    default: false
  redis_account:
    description: The account that Redis runs as.
    type: str
    required: true
"""

EXAMPLES = """
- name: Unpack the backup
  torsion.cluster.restore:
    src: backups/head-20260101-020000.tar
    redis_account: redis
"""

RETURN = """
set_aside:
  description: Where the head's former data is now.
  type: list
  elements: str
  returned: changed
install_state:
  description: The text that would be written to C(ledger.json).
  type: str
  returned: in check mode
"""

import os
import shutil
import tarfile
import tempfile
import time
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

from ansible_collections.torsion.cluster.plugins.module_utils.host import write_atomically
from ansible_collections.torsion.cluster.plugins.module_utils.journal import DIRECTORY
from ansible_collections.torsion.cluster.plugins.module_utils.store import (
    ACCOUNTING,
    DATA,
    SERVER_FILES,
    forget_role,
)

LOG = DATA / "appendonlydir"
MARKER = SERVER_FILES / "restored"  # the first pbs_server to lead acts on it, and no other
LAST = DIRECTORY / "last-restore"
BASE = "appendonly.aof.1.base.rdb"
INCREMENT = "appendonly.aof.1.incr.aof"


def stage(archive: Path, log: Path, accounting: Path, commands: list[list[str]]) -> None:
    """Redis ignores a dump.rdb when its log is on, so the snapshot becomes the log's base."""
    log.mkdir(mode=0o700)
    accounting.mkdir()
    with tarfile.open(archive) as opened:
        for member in opened:
            target = (
                log / BASE if member.name == "store.rdb" else accounting / Path(member.name).name
            )
            if member.isfile() and (source := opened.extractfile(member)):
                with target.open("wb") as file:
                    shutil.copyfileobj(source, file)
    (log / INCREMENT).write_bytes("".join(map(as_aof_entry, commands)).encode())
    manifest = f"file {BASE} seq 1 type b\nfile {INCREMENT} seq 1 type i\n"
    (log / "appendonly.aof.manifest").write_text(manifest)


def as_aof_entry(command: list[str]) -> str:
    return f"*{len(command)}\r\n" + "".join(f"${len(w.encode())}\r\n{w}\r\n" for w in command)


def clear(module: AnsibleModule, *directories: Path) -> list[str]:
    """Stops the daemons, and renames these directories. Returns their new paths."""
    module.run_command(["systemctl", "stop", "pbs_server", "pbs_sched"])
    forget_role(module)
    name = time.strftime("before-restore-%Y%m%d-%H%M%S")
    return [str(each.rename(each.with_name(name))) for each in directories if each.exists()]


def record_restore(module: AnsibleModule) -> None:
    for path in (MARKER, LAST):
        write_atomically(path, module.params["id"].encode(), 0o644)
    os.sync()


def unpack(module: AnsibleModule, scratch: Path) -> list[str]:
    draft, accounting = DATA / "restoring", scratch / "accounting"
    shutil.rmtree(draft, ignore_errors=True)
    stage(Path(module.params["archive"]), draft, accounting, module.params["commands"])
    status, output, _ = module.run_command(["redis-check-rdb", str(draft / BASE)])
    if status:
        shutil.rmtree(draft)
        advice = "the head needs a Redis as recent as the one that wrote it"
        module.fail_json(f"this Redis cannot read the backup; {advice}", redis=output.splitlines())
    for path in (draft, *draft.iterdir()):
        shutil.chown(path, module.params["redis_account"])
    aside, directory = clear(module, LOG), ACCOUNTING
    directory.mkdir(exist_ok=True)
    shutil.chown(directory, "torsion-server")
    for path in accounting.iterdir():
        if not os.path.lexists(directory / path.name):  # one that is here is newer
            write_atomically(
                directory / path.name, path.read_bytes(), 0o644, (directory.stat().st_uid, -1)
            )
    record_restore(module)
    draft.rename(LOG)
    return aside


def main() -> None:
    module = AnsibleModule(
        {
            "id": {"required": True},
            "replace": {"type": "bool"},
            "archive": {"type": "path"},
            "commands": {"type": "list", "elements": "list", "default": []},
            "redis_account": {},
        },
        supports_check_mode=True,
    )
    os.umask(0o022)
    try:
        if module.params["archive"]:
            # Ansible removes the module's own directory as the login user, who lacks the right.
            with tempfile.TemporaryDirectory(dir=DATA) as scratch:
                module.exit_json(changed=True, set_aside=unpack(module, Path(scratch)))
        if module.params["replace"]:  # This head copies both from the one with the backup.
            aside = clear(module, LOG, ACCOUNTING)
            record_restore(module)
            module.exit_json(changed=True, set_aside=aside)
        ours = LAST.exists() and LAST.read_text() == module.params["id"]
    except OSError as error:
        module.fail_json(f"{error.filename}: {error.strerror}; fix that, and run this again")
    module.exit_json(has_store=LOG.exists(), restored=ours and LOG.exists())


if __name__ == "__main__":
    main()
