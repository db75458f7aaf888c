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
  torsion.cluster.preflight:
    users: "{{ torsion_cluster.users }}"
    groups: "{{ torsion_cluster.groups }}"
    origin: "{{ torsion_install_state.origin | default(torsion_cluster.origin) }}"
    host: "{{ torsion_host }}"
    must_be_new: "{{ torsion_install_state.begins_anew | default(false) and not torsion_cluster.options.force }}"
  register: torsion_preflight

- name: Stop before any change if a host is unfit
  ansible.builtin.assert:
    that: not torsion_preflight.problems
    fail_msg: "{{ torsion_preflight.problems }}"
    quiet: true
  any_errors_fatal: true

- name: Keep what sets the host's distribution apart  # noqa: var-naming[no-role-prefix]
  ansible.builtin.set_fact:
    torsion_distribution: "{{ torsion_preflight.distribution }}"
