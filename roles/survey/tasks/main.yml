---
# Nothing here needs root or changes a host.
- name: Find each host's distribution
  become: false
  ansible.builtin.setup:
    gather_subset: ["!all", "!min", distribution, pkg_mgr]

- name: Take the host's part of the inventory  # noqa: var-naming[no-role-prefix]
  ansible.builtin.set_fact:
    torsion_host: "{{ torsion_cluster.hosts[inventory_hostname] }}"

- name: Look at each host  # noqa: var-naming[no-role-prefix]
  become: false
  torsion.cluster.survey:
    users: "{{ torsion_cluster.users }}"
    groups: "{{ torsion_cluster.groups }}"
    origin: "{{ torsion_ledger.origin | default(torsion_cluster.origin) }}"
    host: "{{ torsion_host }}"
    must_be_new: "{{ torsion_ledger.begins_anew | default(false) and not torsion_cluster.options.force }}"
  register: torsion_survey

- name: Stop before any change if a host is unfit
  ansible.builtin.assert:
    that: not torsion_survey.problems
    fail_msg: "{{ torsion_survey.problems }}"
    quiet: true
  any_errors_fatal: true

- name: Keep what sets the host's distribution apart  # noqa: var-naming[no-role-prefix]
  ansible.builtin.set_fact:
    torsion_distribution: "{{ torsion_survey.distribution }}"
