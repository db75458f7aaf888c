from __future__ import annotations

DOCUMENTATION = """
module: restart_replica
short_description: Restart one of three heads' Redis while the other two serve
description:
  - If this head has the primary, it first moves the service to another. It returns once the
    restarted Redis follows the primary again, or has plainly failed to. Run it on one head at a
    time.
  - The collection's roles use this module. It may change in any release.
author: The Torsion project
attributes:
  check_mode:
    description: Can run with C(--check), and then changes nothing.
    support: full
"""

EXAMPLES = """
- name: Restart each Redis in turn
  torsion.cluster.restart_replica:
  throttle: 1
"""

RETURN = """
# It returns only the values that every module has.
"""

import time

from ansible.module_utils.basic import AnsibleModule

from ansible_collections.torsion.cluster.plugins.module_utils.host import mark
from ansible_collections.torsion.cluster.plugins.module_utils.store import PYTHON, replication

_UNIT = "torsion-redis"
_LINKING_SECONDS = 15


def await_link(module: AnsibleModule) -> None:
    """wait_for_replicas reports a link that never comes up, once every head has restarted."""
    deadline = time.monotonic() + _LINKING_SECONDS
    while time.monotonic() < deadline:
        facts = replication(module)
        if facts.get("master_link_status") == "up" or int(facts.get("min_slaves_good_slaves", 0)):
            return
        if int(facts.get("master_sync_read_bytes", 0)):
            deadline = time.monotonic() + _LINKING_SECONDS
        time.sleep(0.25)


def main() -> None:
    module = AnsibleModule({}, supports_check_mode=True)
    if not module.check_mode:
        if replication(module).get("role") == "master":
            # If this fails, the restart causes a failover, which only takes longer.
            module.run_command([PYTHON, "-I", "-m", "torsion.admin.cli", "heads", "move"])
        module.run_command(["systemctl", "daemon-reload"], check_rc=True)
        if not module.run_command(["systemctl", "restart", _UNIT])[0]:  # `units` reports a failure
            mark("restart", _UNIT).unlink(missing_ok=True)
            await_link(module)
    module.exit_json(changed=True)


if __name__ == "__main__":
    main()
