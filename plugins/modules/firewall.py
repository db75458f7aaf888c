from __future__ import annotations

DOCUMENTATION = """
module: firewall
short_description: Open Torsion's ports in firewalld or ufw, and switch that firewall on
description:
  - The site's own rules stay. If this switches the firewall on, anybody may still reach sshd.
  - It needs the role C(torsion.cluster.inventory) to have run. The collection's roles use this
    module. It may change in any release.
author: The Torsion project
attributes:
  check_mode:
    description: Can run with C(--check), and then changes nothing.
    support: full
options:
  usual:
    description: The firewall to use on a host that has neither, or has both switched off.
    choices: [firewalld, ufw]
    required: true
"""

EXAMPLES = """
- name: Open the cluster's ports
  torsion.cluster.firewall:
    usual: firewalld
"""

RETURN = """
# It returns only the values that every module has.
"""

import os

from ansible.module_utils.basic import AnsibleModule

from ansible_collections.torsion.cluster.plugins.module_utils.firewall import apply_rules
from ansible_collections.torsion.cluster.plugins.module_utils.site_service import reporting_failures


def main() -> None:
    module = AnsibleModule(
        {
            "usual": {"choices": ["firewalld", "ufw"], "required": True},
            # The action plugin adds these.
            "rules": {"type": "list", "elements": "dict", "required": True},
            "login_ports": {"type": "list", "elements": "str", "required": True},
        },
        supports_check_mode=True,
    )
    os.umask(0o022)
    with reporting_failures(module):
        diffs = apply_rules(module, module.params, module.params["usual"]).diffs
    module.exit_json(changed=bool(diffs), diff=diffs if module._diff else [])


if __name__ == "__main__":
    main()
