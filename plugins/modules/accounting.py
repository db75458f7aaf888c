from __future__ import annotations

DOCUMENTATION = """
module: accounting
short_description: Bring the accounting files to the heads that lack them
description: C(pack) fetches them from torsion_cluster.bookkeeper. The others must not serve yet.
author: The Torsion project
options:
  step: {description: Pack once; then unpack on each., choices: [pack, unpack], required: true}
"""

EXAMPLES = """
- name: Fetch the accounting files
  torsion.cluster.accounting:
    step: pack
  delegate_to: "{{ torsion_cluster.bookkeeper }}"
  run_once: true
"""

import os
import shutil
import tarfile
import time
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

from ansible_collections.torsion.cluster.plugins.module_utils.store import (
    ACCOUNTING,
    ACCOUNTING_GAP,
    PYTHON,
)


def pack(module: AnsibleModule, archive: Path) -> None:
    os.umask(0o077)
    argv = [PYTHON, "-I", "-m", "torsion.admin.chores.accounts", str(archive)]
    status, _, complaint = module.run_command([*argv, *module.params["heads"]])
    if status:
        module.fail_json(complaint.strip())
    login = archive.parent.stat()
    os.chown(archive, login.st_uid, login.st_gid)


def unpack(archive: Path) -> None:
    """The folder appears whole or not at all, since that it exists says that it is whole."""
    os.umask(0o022)
    draft = ACCOUNTING.with_suffix(".new")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir()
    with tarfile.open(archive) as opened:
        for member in opened:
            if member.isfile() and (source := opened.extractfile(member)):
                with (draft / Path(member.name).name).open("wb") as file:
                    shutil.copyfileobj(source, file)
    for path in (*draft.iterdir(), draft):
        shutil.chown(path, "torsion-server")
    os.sync()
    if ACCOUNTING.exists():
        ACCOUNTING.rename(ACCOUNTING.with_suffix(time.strftime(".before-%Y%m%d-%H%M%S")))
    draft.rename(ACCOUNTING)
    ACCOUNTING_GAP.unlink(missing_ok=True)


def main() -> None:
    module = AnsibleModule(
        {
            "archive": {"type": "path", "required": True},
            "heads": {"type": "list", "elements": "str"},
        }
    )
    try:
        if module.params["heads"]:
            pack(module, Path(module.params["archive"]))
        else:
            unpack(Path(module.params["archive"]))
    except OSError as error:
        module.fail_json(f"{error.filename}: {error.strerror}; mend that, and run this again")
    module.exit_json(changed=True)


if __name__ == "__main__":
    main()
