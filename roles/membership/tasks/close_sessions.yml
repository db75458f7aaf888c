---
- name: End the removed hosts' SSH sessions
  torsion.cluster.close_ssh_sessions:
    addresses: "{{ torsion_install_state.addresses }}"
  when: membership_here

- name: End them outside the limit  # noqa: run-once[task]
  torsion.cluster.close_ssh_sessions:
    addresses: "{{ torsion_install_state.addresses }}"
  loop: "{{ membership_elsewhere }}"
  delegate_to: "{{ item }}"
  run_once: true
  ignore_unreachable: true
