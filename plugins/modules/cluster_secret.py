# The action plugin of the same name does the work, on the controller.

DOCUMENTATION = """
module: cluster_secret
short_description: Replace the cluster's secret in two stages
description:
  - Run it after the role C(torsion.cluster.install_state), on each of C(torsion_heads.available)
    in turn. The first head is updated, and the others get a copy. The collection's roles use this
    module. It may change in any release.
author: The Torsion project
attributes:
  check_mode:
    description: Can run with C(--check), and then changes nothing.
    support: full
options:
  state:
    description: >-
      With V(rotating), a new secret is trusted beside the old one. It is made unless a rotation
      is already under way. With V(rotated), only the new secret is trusted.
    type: str
    choices: [rotating, rotated]
    required: true
"""

EXAMPLES = """
- name: Trust a new secret beside the old one
  torsion.cluster.cluster_secret:
    state: rotating
  loop: "{{ torsion_heads.available }}"
  delegate_to: "{{ item }}"
  run_once: true
"""

RETURN = """
changes:
  description: One line for each change.
  type: list
  elements: str
  returned: success
"""
