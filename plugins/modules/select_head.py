# The action plugin of the same name does the work, on the controller.

DOCUMENTATION = """
module: select_head
short_description: Choose which of three heads a playbook acts through
description:
  - Fails if too few heads answer for the purpose, or if they cannot work together.
  - It needs the role C(torsion.cluster.inventory) to have run. The collection's roles use this
    module. It may change in any release.
author: The Torsion project
attributes:
  check_mode:
    description: Can run with C(--check), and then changes nothing.
    support: full
options:
  heads:
    description: What M(torsion.cluster.head_info) returned for each head that answers.
    type: list
    elements: dict
    required: true
  purpose:
    description: >-
      Decides how many heads must answer. V(renew), which changes the code or the secret, and
      V(restore) need all three, V(uninstall) needs one, and the others need two.
    type: str
    choices: [operate, renew, install, restore, uninstall]
    default: operate
"""

EXAMPLES = """
- name: Choose a head
  torsion.cluster.select_head:
    heads: "{{ inspected.results | selectattr('head', 'defined') | map(attribute='head') }}"
  run_once: true
"""

RETURN = """
heads:
  description: The value for the fact C(torsion_heads).
  type: dict
  returned: success
"""
