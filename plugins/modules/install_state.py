# The action plugin of the same name does the work, on the controller.

DOCUMENTATION = """
module: install_state
short_description: Record what the hosts were given, and shut out the users who have left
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
  installed:
    description: The hosts that were given everything.
    type: list
    elements: str
  accounts:
    description: The hosts that were given the users, and the names and keys of the other hosts.
    type: list
    elements: str
  peers:
    description: The hosts that were given the names and keys of the other hosts.
    type: list
    elements: str
  uninstalled:
    description: >-
      The hosts that must be installed again. With this option the server is not contacted.
    type: list
    elements: str
  skipped_roles:
    description: >-
      The roles that this run skipped. If one of them installs something, the variables are not
      recorded as applied.
    type: list
    elements: str
    default: []
"""

EXAMPLES = """
- name: Record the install
  torsion.cluster.install_state:
    installed: "{{ ansible_play_hosts }}"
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
