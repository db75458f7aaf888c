# The action plugin of the same name does the work, on the controller.

DOCUMENTATION = """
module: restore_secret
short_description: Take the cluster's secret from a backup, if the controller has none
description:
  - It makes the checks of M(torsion.cluster.restore_info) first.
  - It needs the role C(torsion.cluster.inventory) to have run. The collection's roles use this
    module. It may change in any release.
author: The Torsion project
attributes:
  check_mode:
    description: Can run with C(--check), and then changes nothing.
    support: full
options:
  src:
    description: The path of the backup on the controller.
    type: str
    required: true
  force:
    description: Accept a head that has a store of its own, which the restore sets aside.
    type: bool
    default: false
"""

EXAMPLES = """
- name: Take the secret
  torsion.cluster.restore_secret:
    src: backups/head-20260101-020000.tar
  delegate_to: "{{ torsion_heads.active }}"
  run_once: true
"""

RETURN = """
secret:
  description: The secret.
  type: str
  returned: in check mode, if it would be written
"""
