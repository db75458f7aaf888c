# The action plugin of the same name does the work, on the controller.

DOCUMENTATION = """
module: cluster_hosts
short_description: Record the hosts' SSH keys, and shut out the hosts that have left
description:
  - A host's former key is revoked. A host that is leaving stays until its jobs have ended.
  - Run it after the role C(torsion.cluster.install_state), on each of C(torsion_heads.available)
    in turn. The first head is updated, and the others get a copy. The collection's roles use this
    module. It may change in any release.
author: The Torsion project
attributes:
  check_mode:
    description: Can run with C(--check), and then changes nothing.
    support: full
options:
  host_keys:
    description: The public key of each host, by the host's name.
    type: dict
    default: {}
"""

EXAMPLES = """
- name: Shut out the hosts that have left
  torsion.cluster.cluster_hosts:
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
