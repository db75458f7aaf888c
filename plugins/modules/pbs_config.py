# The action plugin of the same name does the work, on the controller.

DOCUMENTATION = """
module: pbs_config
short_description: Make the live server agree with the inventory
description:
  - Applies the inventory's nodes, queues and server attributes. Either all of them take effect,
    or none.
  - It needs the role C(torsion.cluster.inventory) to have run. The collection's roles use this
    module. It may change in any release.
author: The Torsion project
attributes:
  check_mode:
    description: Can run with C(--check), and then changes nothing.
    support: full
options:
  only_new_nodes:
    description: Apply only the hosts' aliases and those of these nodes that the server lacks.
    type: list
    elements: str
  require_server:
    description: >-
      If false, a head whose server is stopped or not installed is no failure, and RV(refusal)
      says why nothing was done.
    type: bool
    default: true
"""

EXAMPLES = """
- name: Apply the inventory
  torsion.cluster.pbs_config:
  delegate_to: "{{ torsion_heads.active }}"
  run_once: true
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
