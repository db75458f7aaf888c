from __future__ import annotations

DOCUMENTATION = """
module: accounting_fetch
short_description: Fetch a head's accounting files for the heads that lack them
description:
  - It also gives those heads this head's place in the stream of accounting records, so their
    pbs_server must be stopped.
  - It needs the role C(torsion.cluster.inventory) to have run. The collection's roles use this
    module. It may change in any release.
author: The Torsion project
attributes:
  check_mode:
    description: Can run with C(--check), and then changes nothing.
    support: full
options:
  for_heads:
    description: The heads that are to get the files.
    type: list
    elements: str
    required: true
"""

EXAMPLES = """
- name: Fetch the accounting files
  torsion.cluster.accounting_fetch:
    for_heads: "{{ torsion_heads.behind }}"
  delegate_to: "{{ torsion_heads.accounting_source }}"
  run_once: true
"""

RETURN = """
# It returns only the values that every module has.
"""

import os
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

from ansible_collections.torsion.cluster.plugins.module_utils.store import PYTHON


def main() -> None:
    module = AnsibleModule(
        {
            "for_heads": {"type": "list", "elements": "str", "required": True},
            "archive": {"type": "path", "required": True},  # from the action plugin
        }
    )
    archive = Path(module.params["archive"])
    os.umask(0o077)
    argv = [PYTHON, "-I", "-m", "torsion.admin.chores.accounts", str(archive)]
    status, _, error = module.run_command([*argv, *module.params["for_heads"]])
    if status:
        module.fail_json(error.strip())
    login = archive.parent.stat()
    os.chown(archive, login.st_uid, login.st_gid)
    module.exit_json(changed=False)


if __name__ == "__main__":
    main()
