from __future__ import annotations

DOCUMENTATION = """
module: pbs_queue
short_description: Create, change or delete a queue
description:
  - A new queue is enabled and started unless O(attributes) says otherwise. It is a routing queue
    if it has C(route_destinations).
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
  name:
    description: The name of the queue.
    type: str
    required: true
  state:
    description: Whether the queue exists. A queue that has unfinished jobs cannot be deleted.
    type: str
    choices: [present, absent]
    default: present
  attributes:
    description: >-
      The attributes as qmgr names them, nested or dotted. A null value unsets one. Attributes
      that are not named stay as they are.
    type: dict
    default: {}
"""

EXAMPLES = """
- name: Have a queue for the course
  torsion.cluster.pbs_queue:
    name: course
    attributes:
      Priority: 90
      resources_max: {walltime: "00:30:00"}
  delegate_to: "{{ groups.pbs_servers[0] }}"
  become: true

- name: Delete it
  torsion.cluster.pbs_queue:
    name: course
    state: absent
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
        {
            "name": {"required": True},
            "state": {"choices": ["present", "absent"], "default": "present"},
            "attributes": {"type": "dict", "default": {}},
        },
        supports_check_mode=True,
    )
    set_attributes(module, queue=module.params["name"], present=module.params["state"] == "present")


if __name__ == "__main__":
    main()
