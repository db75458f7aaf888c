---
# A cluster that asks for no service pays only for this one skipped task.
- name: Set up the services that the inventory asks for, and undo those that it has dropped
  ansible.builtin.include_tasks:
    file: services.yml
    apply: {tags: site_services}
  when: (torsion_preflight.services.wanted + torsion_preflight.services.dropped) | length > 0
