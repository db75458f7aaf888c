from __future__ import annotations

DOCUMENTATION = """
module: head_request
short_description: Send one request to pbs_server from a head
description:
  - The collection's action plugins use this module. Playbooks use M(torsion.cluster.pbs_node),
    M(torsion.cluster.pbs_queue) and M(torsion.cluster.pbs_server) instead.
author: The Torsion project
attributes:
  check_mode:
    description: Can run with C(--check), and then changes nothing.
    support: full
options:
  request:
    description: A request as the Python module C(torsion.admin.chores.kinds) defines it.
    type: dict
    required: true
  require_server:
    description: >-
      If false, a head whose server is stopped or not installed is no failure, and RV(refusal)
      says why nothing was done.
    type: bool
    default: true
"""

EXAMPLES = """
- name: Ask for the nodes
  torsion.cluster.head_request:
    request: {do: look}
"""

RETURN = """
changes:
  description: One line for each change.
  type: list
  elements: str
  returned: success
refusal:
  description: Why the server could not be asked, or empty if it was.
  type: str
  returned: success
"""

from ansible.module_utils.basic import AnsibleModule

from ansible_collections.torsion.cluster.plugins.module_utils.server import ask_server


def main() -> None:
    module = AnsibleModule(
        {
            "request": {"type": "dict", "required": True},
            "require_server": {"type": "bool", "default": True},
        },
        supports_check_mode=True,
    )
    module.exit_json(
        **ask_server(module, module.params["request"], module.params["require_server"])
    )


if __name__ == "__main__":
    main()
