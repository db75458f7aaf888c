---
- name: Put the new code beside the old
  torsion.cluster.release:
    python: "{{ torsion_distribution.python }}"
    platform: "{{ torsion_preflight.platform }}"
    switch: false
  register: upgrade_staged

- name: Record what to roll back to
  torsion.cluster.rollback_point:
    upgrade: "{{ upgrade_staged.release }}"
  register: upgrade_rollback_point

- name: Find the nodes that work now, since only those can fail a test  # noqa: run-once[task]
  torsion.cluster.pbs_node_info:
  delegate_to: "{{ torsion_heads.active }}"
  run_once: true
  register: upgrade_before
