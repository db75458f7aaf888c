from __future__ import annotations

DOCUMENTATION = """
module: peers
short_description: Tell a host which hosts belong to the cluster, in one round trip
description:
  - It writes the hosts' names for the resolver and for SSH, exempts their addresses from sshd's
    penalties, and admits them through a firewall that site.yml has set up. It then reloads sshd
    if that is due.
  - It needs the role C(torsion.cluster.inventory) to have run. The collection's roles use this
    module. It may change in any release.
author: The Torsion project
attributes:
  check_mode:
    description: Can run with C(--check), and then changes nothing.
    support: full
options:
  not_on_loopback:
    description: Names to remove from the 127.* lines of /etc/hosts.
    type: list
    elements: str
  check_trust:
    description: Also look for settings of the site's that defeat SSH between the hosts.
    type: bool
    default: false
"""

EXAMPLES = """
- name: Tell the host its peers
  torsion.cluster.peers:
"""

RETURN = """
# It returns only the values that every module has.
"""

import os

from ansible.module_utils.basic import AnsibleModule

from ansible_collections.torsion.cluster.plugins.module_utils import openssh
from ansible_collections.torsion.cluster.plugins.module_utils.firewall import apply_rules
from ansible_collections.torsion.cluster.plugins.module_utils.host import is_active, mark
from ansible_collections.torsion.cluster.plugins.module_utils.managed_paths import (
    FILE_OPTIONS,
    FileChanges,
)
from ansible_collections.torsion.cluster.plugins.module_utils.site_service import (
    recorded_services,
    reporting_failures,
)


def configure_openssh(module: AnsibleModule, changes: FileChanges) -> None:
    params = module.params
    running = [unit for unit in openssh.UNITS if is_active(module, unit)][:1]
    if openssh.has_penalties(module):
        text = openssh.exemptions(params["networks"], openssh.EXEMPTIONS)
        changes.write([{"dest": str(openssh.EXEMPTIONS), "content": text}], (), running)
    if params["check_trust"] and running:
        path = openssh.KNOWN_HOSTS_LIST
        if text := openssh.known_hosts_list(module, params["peer"], path):
            changes.write([{"dest": str(path), "content": text}], (), ())
        else:
            changes.put_back([str(path)])
        for warning in (
            () if module.check_mode else openssh.overridden_trust(module, params["peer"])
        ):
            module.warn(f"{params['name']}: {warning}")
    for unit in running:
        if (due := mark("reload", unit)).exists():
            changes.report(f"systemctl reload {unit}")
            if not module.check_mode:
                module.run_command(["systemctl", "reload", unit], check_rc=True)
                due.unlink()


def main() -> None:
    module = AnsibleModule(
        {
            "check_trust": {"type": "bool", "default": False},
            # The action plugin adds these.
            "files": {"type": "list", "elements": "dict", "options": FILE_OPTIONS},
            "name": {"required": True},
            "peer": {"required": True},
            "networks": {"required": True},
            "firewall": {"type": "dict"},
        },
        supports_check_mode=True,
    )
    os.umask(0o022)
    changes = FileChanges(module.check_mode)
    with reporting_failures(module):
        changes.write(module.params["files"], (), ())
        configure_openssh(module, changes)
        if module.params["firewall"] and "firewall" in recorded_services():
            changes.diffs += apply_rules(module, module.params["firewall"]).diffs
    module.exit_json(changed=bool(changes.diffs), diff=changes.diffs if module._diff else [])


if __name__ == "__main__":
    main()
