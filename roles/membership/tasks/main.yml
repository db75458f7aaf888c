---
- name: Refresh the hosts entries
  torsion.cluster.managed_files:
    files: "{{ membership_files }}"
  when: membership_here

- name: Refresh the hosts entries outside the limit  # noqa: run-once[task]
  torsion.cluster.managed_files:
    files: "{{ membership_files }}"
  loop: "{{ membership_elsewhere }}"
  delegate_to: "{{ item }}"
  run_once: true
  ignore_unreachable: true

- name: Exempt just those hosts from sshd's penalties
  torsion.cluster.ssh_exemptions:
  when: membership_here

- name: Exempt them outside the limit  # noqa: run-once[task]
  torsion.cluster.ssh_exemptions:
  loop: "{{ membership_elsewhere }}"
  delegate_to: "{{ item }}"
  run_once: true
  ignore_unreachable: true
