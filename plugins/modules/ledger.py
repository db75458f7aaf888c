from __future__ import annotations

DOCUMENTATION = """
module: ledger
short_description: Read and keep the head's record of the cluster's past
description:
  - Each step amends the plan for the tasks that follow.
  - Run C(read) on torsion_cluster.server, and the others on each of torsion_cluster.heads in turn.
    The first does the step, and the rest get a copy.
author: The Torsion project
options:
  step:
    description:
      - C(read) comes first. It returns the hosts that are C(new), C(stale) and C(leaving), and
        as C(unapplied) each variable that waits for site.yml, with its hosts.
      - C(record) notes the hosts' keys, and shuts out the leaving hosts that have no jobs.
      - C(settle) notes what the hosts were given, and shuts out the users who have left.
      - C(rotate) brings in a new secret beside the old, and C(retire) drops the old.
    choices: [read, record, settle, rotate, retire]
    required: true
  bare: {description: For read; the head need not be installed., type: bool}
  any_secret: {description: For read; the controller's secret may be another., type: bool}
  dismiss: {description: For read; shut out the hosts that have left the inventory., type: bool}
  remove: {description: For read; shut out these hosts., type: list}
  restored: {description: For read; the text that a dry run of restore has not written., type: str}
  restoring: {description: For read; the heads may be others than before., type: bool}
  admit: {description: For read; the run may let hosts in., type: bool, default: true}
  installed: {description: For settle; the hosts that were given everything., type: list}
  accounts: {description: For settle; those that were given the users and peers., type: list}
  peers: {description: For settle; those that were given the peers., type: list}
  undone: {description: For settle; those that must be installed again., type: list}
"""

EXAMPLES = """
- name: Read the head's ledger
  torsion.cluster.ledger:
    step: read
  delegate_to: "{{ torsion_cluster.server }}"
  run_once: true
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
        if module.params["new"] not in (None, "", text) and not module.check_mode:
            if module.params["old"] not in (None, text):
                module.fail_json("another playbook changed the cluster meanwhile; run this again")
            write_atomically(path, module.params["new"].encode(), 0o644)
    except OSError as error:
        module.fail_json(f"{error.filename}: {error.strerror}")
    module.exit_json(text=text)


if __name__ == "__main__":
    main()
