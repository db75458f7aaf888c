from __future__ import annotations

DOCUMENTATION = """
module: rollback_point
short_description: Record the release in use and its settings before an upgrade
description:
  - It returns the last such record, which a rollback goes back to.
  - The collection's roles use this module. It may change in any release.
author: The Torsion project
attributes:
  check_mode:
    description: Can run with C(--check), and then changes nothing.
    support: full
options:
  upgrade:
    description: The release that is about to be installed. Without it, the record is only read.
    type: str
"""

EXAMPLES = """
- name: Record what to roll back to
  torsion.cluster.rollback_point:
    upgrade: "{{ staged.release }}"
"""

RETURN = """
upgrade:
  description: The release of the last upgrade.
  type: str
  returned: success
release:
  description: The release that was in use before that upgrade.
  type: str
  returned: success
files:
  description: The settings files of that earlier release, each with C(dest) and C(content).
  type: list
  elements: dict
  returned: success
current:
  description: The release that is in use now.
  type: str
  returned: success
units:
  description: Torsion's daemons that are enabled on the host.
  type: list
  elements: str
  returned: success
"""

import json
import os
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ansible_collections.torsion.cluster.plugins.module_utils.host import write_atomically
from ansible_collections.torsion.cluster.plugins.module_utils.journal import DIRECTORY

RECORD = DIRECTORY / "way-back.json"
CURRENT = Path("/opt/torsion/current")
UNITS = ("pbs_server", "pbs_sched", "pbs_mom", "trqauthd", "torsion_web")
# Credentials are left out, since they depend on the secret and not on the release.
SETTINGS = (
    "/etc/torsion/torsion.toml",
    "/var/spool/torque/server_name",
    "/etc/systemd/system/trqauthd.socket",
    *(f"/etc/systemd/system/{unit}.service" for unit in UNITS),
)


def main() -> None:
    module = AnsibleModule({"upgrade": {}}, supports_check_mode=True)
    upgrade, current = module.params["upgrade"], CURRENT.resolve().name
    record: dict[str, Any] = {"upgrade": "", "release": "", "files": []}
    if RECORD.exists():
        record = json.loads(RECORD.read_text())
    changed = False
    if upgrade and upgrade != current:
        present = filter(os.path.isfile, SETTINGS)
        files = [{"dest": path, "content": Path(path).read_text()} for path in present]
        fresh = {"upgrade": upgrade, "release": current, "files": files}
        changed, record = fresh != record, fresh
        if changed and not module.check_mode:
            write_atomically(RECORD, json.dumps(record).encode(), 0o644)
    is_enabled = ["systemctl", "is-enabled", "--quiet"]
    units = [unit for unit in UNITS if not module.run_command([*is_enabled, unit])[0]]
    module.exit_json(changed=changed, current=current, units=units, **record)


if __name__ == "__main__":
    main()
