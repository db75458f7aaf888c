---
- name: Import the site's hook, if it has one
  ansible.builtin.import_playbook: "{{ lookup('torsion.cluster.hook', 'pre') }}"
