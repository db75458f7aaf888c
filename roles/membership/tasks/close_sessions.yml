---
- name: End the removed hosts' SSH sessions
  torsion.cluster.close_ssh_sessions:
    addresses: "{{ torsion_install_state.addresses }}"
  when: membership_here

- name: End them outside the limit  # noqa: run-once[task]
  torsion.cluster.outside_limit:
    hosts: "{{ membership_elsewhere }}"
    module: torsion.cluster.close_ssh_sessions
    arguments:
      addresses: "{{ torsion_install_state.addresses }}"
  run_once: true
  when: membership_elsewhere | length > 0
