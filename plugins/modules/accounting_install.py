from __future__ import annotations

DOCUMENTATION = """
module: accounting_install
short_description: Give a head the accounting files that were fetched from another
description:
  - Run M(torsion.cluster.accounting_fetch) first. Files that the head has are set aside.
  - It needs the role C(torsion.cluster.inventory) to have run. The collection's roles use this
    module. It may change in any release.
author: The Torsion project
attributes:
  check_mode:
    description: Can run with C(--check), and then changes nothing.
    support: full
"""

EXAMPLES = """
- name: Give the files to the heads that lack them
  torsion.cluster.accounting_install:
  when: inventory_hostname in torsion_heads.behind
"""

RETURN = """
# It returns only the values that every module has.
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
)


def unpack(archive: Path) -> None:
    """The directory appears in one step, since other code takes it for complete if it exists."""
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
    module = AnsibleModule({"archive": {"type": "path", "required": True}})
    try:
        unpack(Path(module.params["archive"]))
    except OSError as error:
        module.fail_json(f"{error.filename}: {error.strerror}; fix that, and run this again")
    module.exit_json(changed=True)


if __name__ == "__main__":
    main()
