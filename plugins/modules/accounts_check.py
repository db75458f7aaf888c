from __future__ import annotations

DOCUMENTATION = """
module: accounts_check
short_description: Compare the inventory's users and groups with those that a host knows
description:
  - The preflight cannot do this on a host that has yet to be joined to its directory.
  - It needs the role C(torsion.cluster.inventory) to have run. The collection's roles use this
    module. It may change in any release.
author: The Torsion project
attributes:
  check_mode:
    description: Can run with C(--check), and then changes nothing.
    support: full
options:
  users:
    description: The users, as in C(torsion_cluster.users).
    type: list
    elements: dict
    required: true
  groups:
    description: The gid of each group.
    type: dict
    required: true
  local_accounts:
    description: Whether Torsion creates those that are missing.
    type: bool
    required: true
"""

EXAMPLES = """
- name: Compare the accounts
  torsion.cluster.accounts_check:
    users: "{{ torsion_cluster.users }}"
    groups: "{{ torsion_cluster.groups }}"
    local_accounts: false
"""

RETURN = """
# It returns only the values that every module has.
"""

from ansible.module_utils.basic import AnsibleModule

from ansible_collections.torsion.cluster.plugins.module_utils.accounts import (
    account_problems,
    directory_problems,
)


def main() -> None:
    module = AnsibleModule(
        {
            "users": {"type": "list", "elements": "dict", "required": True},
            "groups": {"type": "dict", "required": True},
            "local_accounts": {"type": "bool", "required": True},
        },
        supports_check_mode=True,
    )
    compare = account_problems if module.params["local_accounts"] else directory_problems
    if problems := list(compare(module.params["users"], module.params["groups"])):
        module.fail_json("The accounts are not as the inventory says.", problems=problems)
    module.exit_json(changed=False)


if __name__ == "__main__":
    main()
