from __future__ import annotations

DOCUMENTATION = """
module: pbs_server
short_description: Set attributes of the server and the scheduler
description:
  - The change counts as one made with qmgr. So the next site.yml sets back an attribute that the
    inventory also names.
  - Check mode checks each value, but not what depends on the rest of the cluster, such as whether
    a queue still has jobs.
  - Run it as root on a host of C(pbs_servers), or delegate it to one. It needs no role to have
    run first.
author: The Torsion project
attributes:
  check_mode:
    description: Can run with C(--check), and then changes nothing.
    support: full
options:
  attributes:
    description: >-
      The attributes as qmgr names them, nested or dotted. A null value unsets one. Attributes
      that are not named stay as they are.
    type: dict
    default: {}
"""

EXAMPLES = """
- name: Start no jobs during the maintenance
  torsion.cluster.pbs_server:
    attributes: {scheduling: false}
  delegate_to: "{{ groups.pbs_servers[0] }}"
  become: true
"""

RETURN = """
changes:
  description: One line for each change.
  type: list
  elements: str
  returned: success
attributes:
  description: All attributes that are set after the change, as text.
  type: dict
  returned: success
"""

from ansible.module_utils.basic import AnsibleModule

from ansible_collections.torsion.cluster.plugins.module_utils.server import set_attributes


def main() -> None:
    module = AnsibleModule(
        {"attributes": {"type": "dict", "default": {}}}, supports_check_mode=True
    )
    set_attributes(module)


if __name__ == "__main__":
    main()
