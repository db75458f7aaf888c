---
- name: Look at each of three heads  # noqa: run-once[task]
  torsion.cluster.heads:
    step: look
  loop: "{{ groups.pbs_servers if torsion_cluster.replicated else [] }}"
  delegate_to: "{{ item }}"
  run_once: true

- name: Choose the head to act through  # noqa: run-once[task] var-naming[no-role-prefix]
  torsion.cluster.heads:
    step: choose
    purpose: "{{ 'restore' if torsion_restoring | default(false) else select_head_purpose }}"
  run_once: true
  register: torsion_cluster
