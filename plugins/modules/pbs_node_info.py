from __future__ import annotations

DOCUMENTATION = """
module: pbs_node_info
short_description: Get the state of the compute nodes
description:
  - Returns what pbs_server knows about each node.
  - Run it as root on a host of C(pbs_servers), or delegate it to one. It needs no role to have
    run first.
author: The Torsion project
attributes:
  check_mode:
    description: Can run with C(--check), and then changes nothing.
    support: full
"""

EXAMPLES = """
- name: Ask for the nodes
  torsion.cluster.pbs_node_info:
  delegate_to: "{{ groups.pbs_servers[0] }}"
  become: true
  register: cluster

- name: Show the jobs on node1
  ansible.builtin.debug:
    var: cluster.nodes.node1.jobs
"""

RETURN = """
nodes:
  description: >-
    Each node by name, with its C(states) (C(free), C(job-exclusive), C(down) or C(offline)),
    C(note), C(np), C(gpus), C(properties), C(aliases) and the ids of its C(jobs).
  type: dict
  returned: success
working:
  description: The nodes that are neither down nor faulty. They may be offline or full.
  type: list
  elements: str
  returned: success
free:
  description: The nodes that could start a job now.
  type: list
  elements: str
  returned: success
"""

from ansible.module_utils.basic import AnsibleModule

from ansible_collections.torsion.cluster.plugins.module_utils.server import ask_server


def main() -> None:
    module = AnsibleModule({}, supports_check_mode=True)
    result = ask_server(module, {"do": "look"})
    # A head of the previous release, which upgrade asks, does not report `nodes`.
    module.exit_json(**{key: result[key] for key in ("nodes", "working", "free") if key in result})


if __name__ == "__main__":
    main()
