---
- name: Tell each host its peers
  torsion.cluster.peers:
  when: membership_here

- name: Tell those outside the limit  # noqa: run-once[task]
  torsion.cluster.outside_limit:
    hosts: "{{ membership_elsewhere }}"
    module: torsion.cluster.peers
  run_once: true
  when: membership_elsewhere | length > 0
