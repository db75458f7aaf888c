# The action plugin of the same name does the work, on the controller.

DOCUMENTATION = """
module: pbs_node
short_description: Take compute nodes offline, or put them back online
description:
  - An offline node takes no new jobs, and its running jobs go on.
  - The module adds C([playbook MARKER]) to the note of each node that it takes offline, and puts
    back online only the nodes with that marker. So it never undoes what an operator did with
    C(pbsnodes -o).
  - Run it as root on a host of C(pbs_servers), or delegate it to one. It needs no role to have
    run first.
author: The Torsion project
attributes:
  check_mode:
    description: Can run with C(--check), and then changes nothing.
    support: full
options:
  name:
    description: The nodes, by name or alias.
    type: list
    elements: str
    required: true
  state:
    description: Whether the nodes take new jobs.
    type: str
    choices: [offline, online]
    required: true
  reason:
    description: Why the nodes go offline. It is shown by C(pbsnodes -ln).
    type: str
    default: ""
  wait:
    description: >-
      How many seconds to wait for the jobs on the offline nodes to end. The task fails if any
      still runs then. With 0 it does not wait.
    type: float
    default: 0
  evict:
    description: >-
      Requeue the jobs on the nodes that go offline, and delete those that may not run twice
      (C(qsub -r n)).
    type: bool
    default: false
  marker:
    description: >-
      A word that says who took the nodes offline. Going offline writes the first one, and going
      online accepts any of them.
    type: list
    elements: str
    default: [pbs_node]
  only_marked:
    description: >-
      Pass over a node that somebody else took offline. Without this, O(state=online) fails for
      such a node, and O(state=offline) waits for its jobs or evicts them too.
    type: bool
    default: false
  fail_if_busy:
    description: >-
      If this is set and any of the nodes has jobs, take none offline, and fail with this text as
      the advice.
    type: str
    default: ""
  ignore_down:
    description: For O(fail_if_busy), do not count the jobs of a node that is down.
    type: bool
    default: false
  ignore_unknown:
    description: Pass over a name that is not exactly a node's, instead of failing.
    type: bool
    default: false
  require_server:
    description: >-
      If false, a head whose server is stopped or not installed is no failure, and RV(refusal)
      says why nothing was done.
    type: bool
    default: true
"""

EXAMPLES = """
- name: Take this node offline, and wait up to an hour for its jobs
  torsion.cluster.pbs_node:
    name: "{{ inventory_hostname }}"
    state: offline
    reason: firmware update
    wait: 3600
  delegate_to: "{{ groups.pbs_servers[0] }}"
  become: true

- name: Put it back online
  torsion.cluster.pbs_node:
    name: "{{ inventory_hostname }}"
    state: online
  delegate_to: "{{ groups.pbs_servers[0] }}"
  become: true
"""

RETURN = """
changes:
  description: One line for each change.
  type: list
  elements: str
  returned: success
busy:
  description: >-
    After O(state=offline), the ids of the jobs on each of the nodes that still has any.
  type: dict
  returned: success
ours:
  description: >-
    After O(state=offline), those of the nodes that a playbook took offline, and not an
    operator.
  type: list
  elements: str
  returned: success
refusal:
  description: Why the server could not be asked, or empty if it was.
  type: str
  returned: success
installed:
  description: Whether Torsion is installed on the head.
  type: bool
  returned: success
"""
