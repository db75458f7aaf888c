---
# Nothing here needs root or changes a host.
- name: Find each host's distribution
  become: false
  ansible.builtin.setup:
    gather_subset: ["!all", "!min", distribution, pkg_mgr]

- name: Inspect each host
  become: false
  torsion.cluster.preflight:
    origin: "{{ torsion_install_state.origin | default(torsion_cluster.origin) }}"
    must_be_new: "{{ torsion_install_state.begins_anew | default(false) and not torsion_cluster.options.force }}"
  register: preflight_result

- name: Stop before any change if a host is unfit
  ansible.builtin.assert:
    that: not preflight_result.problems
    fail_msg: "{{ preflight_result.problems }}"
    quiet: true
  any_errors_fatal: true

- name: Publish the findings as facts  # noqa: var-naming[no-role-prefix]
  ansible.builtin.set_fact:
    torsion_host: "{{ preflight_result.host }}"
    torsion_distribution: "{{ preflight_result.distribution }}"
    torsion_preflight: "{{ preflight_result.findings }}"
