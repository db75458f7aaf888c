---
- name: Share the head's /home
  ansible.builtin.include_tasks:
    file: install.yml
    apply: {tags: shared_home}
  when: torsion_cluster.shared_home
