from __future__ import annotations

DOCUMENTATION = """
module: outside_limit
short_description: Run a module on hosts that C(--limit) leaves out, on many at once
description:
  - A loop with C(delegate_to) would visit them one by one. This visits as many at a time as
    Ansible has forks. A host that cannot be reached is named, and fails nothing.
  - The collection's roles use this module. It may change in any release.
author: The Torsion project
attributes:
  check_mode:
    description: Can run with C(--check), and then changes nothing.
    support: full
options:
  hosts:
    description: The hosts, by their names in the inventory.
    type: list
    elements: str
    required: true
  module:
    description: The full name of the module.
    type: str
    required: true
  arguments:
    description: The arguments of the module.
    type: dict
    default: {}
"""

EXAMPLES = """
- name: Tell the other hosts their peers
  torsion.cluster.outside_limit:
    hosts: [node1, node2]
    module: torsion.cluster.peers
  run_once: true
"""

RETURN = """
unreached:
  description: The hosts that could not be reached.
  type: list
  elements: str
  returned: always
"""
