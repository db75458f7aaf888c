# The action plugin of the same name does the work, on the controller.

DOCUMENTATION = """
module: install_state_info
short_description: Read the install state, and compare it with the inventory
description:
  - The install state is the head's record of what each host was given, and of who has left. It is
    kept in C(/var/lib/torsion/ledger.json).
  - Options that shut hosts out take effect in M(torsion.cluster.cluster_hosts).
  - It needs the role C(torsion.cluster.inventory) to have run. The collection's roles use this
    module. It may change in any release.
author: The Torsion project
attributes:
  check_mode:
    description: Can run with C(--check), and then changes nothing.
    support: full
options:
  origin:
    description: Which secret the controller has, as in C(torsion_cluster.origin).
    type: dict
    required: true
  allow_uninstalled:
    description: Accept a head on which Torsion is not installed.
    type: bool
    default: false
  any_secret:
    description: Accept a head that was installed with another secret than the controller's.
    type: bool
    default: false
  dismiss:
    description: Shut out the hosts that have left the inventory.
    type: bool
    default: false
  remove:
    description: Shut out these hosts.
    type: list
    elements: str
    default: []
  admit:
    description: Whether the run may let hosts into the cluster.
    type: bool
    default: true
  restoring:
    description: A backup is being restored, so the heads may be others than before.
    type: bool
    default: false
  restored_text:
    description: The install state that a restore in check mode has not written.
    type: str
    default: ""
"""

EXAMPLES = """
- name: Read the install state
  torsion.cluster.install_state_info:
    origin: "{{ torsion_cluster.origin }}"
  delegate_to: "{{ torsion_heads.active }}"
  run_once: true
"""

RETURN = """
install_state:
  description: The value for the fact C(torsion_install_state).
  type: dict
  returned: success
"""
