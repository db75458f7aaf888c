---
- name: Undo the services that the inventory has dropped
  torsion.cluster.site_service:
    name: "{{ item }}"
    state: absent
  loop: "{{ torsion_preflight.services.dropped }}"

- name: Install the services' packages
  ansible.builtin.import_role:
    name: torsion.cluster.base
    tasks_from: packages
    rolespec_validate: false
  vars:
    base_packages: "{{ site_services_missing.early }}"

- name: Set up each service
  ansible.builtin.include_tasks:
    file: "{{ site_services_name }}.yml"
    apply: {tags: site_services}
  loop: "{{ torsion_preflight.services.wanted }}"
  loop_control: {loop_var: site_services_name}
