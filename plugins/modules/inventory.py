# The action plugin of the same name does the work, on the controller.

DOCUMENTATION = """
module: inventory
short_description: Check the whole inventory and the playbook's options
description:
  - It contacts no host. It saves the checked inventory on the controller for the other modules.
  - The collection's roles use this module. It may change in any release.
author: The Torsion project
attributes:
  check_mode:
    description: Can run with C(--check), and then changes nothing.
    support: full
options:
  playbook:
    description: The playbook whose C(torsion_) options are accepted.
    type: str
    required: true
"""

EXAMPLES = """
- name: Check the inventory
  torsion.cluster.inventory:
    playbook: check
  run_once: true
"""

RETURN = """
cluster:
  description: The value for the fact C(torsion_cluster).
  type: dict
  returned: success
heads:
  description: The value for the fact C(torsion_heads), if there is one head.
  type: dict
  returned: success
mistakes:
  description: Each mistake, with its file and line.
  type: list
  elements: str
  returned: failure
"""
