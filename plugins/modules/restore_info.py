# The action plugin of the same name does the work, on the controller.

DOCUMENTATION = """
module: restore_info
short_description: Check that a backup can be restored on a head
description:
  - Fails if the backup is damaged or belongs to another server, or if the head has data of its
    own.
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
- name: Check the backup
  torsion.cluster.restore_info:
    src: backups/head-20260101-020000.tar
"""

RETURN = """
taken:
  description: When the backup was taken.
  type: str
  returned: success
restored:
  description: Whether this backup has been restored on the head already.
  type: bool
  returned: success
"""
