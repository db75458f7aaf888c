from __future__ import annotations

DOCUMENTATION = """
module: head_file
short_description: Read a text file on a head, and replace it unless it has changed meanwhile
description:
  - The collection's action plugins use this module for the install state. It may change in any
    release.
author: The Torsion project
attributes:
  check_mode:
    description: Can run with C(--check), and then changes nothing.
    support: full
options:
  path:
    description: The file.
    type: path
    required: true
  new:
    description: The text to write. Without it the file is only read.
    type: str
  old:
    description: Fail if the file has neither this text nor O(new).
    type: str
"""

EXAMPLES = """
- name: Read the install state
  torsion.cluster.head_file:
    path: /var/lib/torsion/ledger.json
"""

RETURN = """
text:
  description: What the file held before, or empty if it did not exist.
  type: str
  returned: success
"""

import os
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

from ansible_collections.torsion.cluster.plugins.module_utils.host import write_atomically


def main() -> None:
    module = AnsibleModule(
        {"path": {"type": "path", "required": True}, "old": {}, "new": {}}, supports_check_mode=True
    )
    path = Path(module.params["path"])
    os.umask(0o022)
    try:
        text = path.read_text(errors="replace") if path.exists() else ""
        changed = module.params["new"] not in (None, "", text)
        if changed and not module.check_mode:
            if module.params["old"] not in (None, text):
                module.fail_json("another playbook changed the cluster meanwhile; run this again")
            write_atomically(path, module.params["new"].encode(), 0o644)
    except OSError as error:
        module.fail_json(f"{error.filename}: {error.strerror}")
    module.exit_json(changed=changed, text=text)


if __name__ == "__main__":
    main()
