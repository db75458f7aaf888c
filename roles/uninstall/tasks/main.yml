---
- name: Stop the daemons, and put the host's files back
  torsion.cluster.uninstall:
    purge: "{{ torsion_cluster.options.purge }}"
  register: uninstall_undone

- name: Remove the code and the commands
  torsion.cluster.release:
    state: absent

- name: Name the data that is kept
  ansible.builtin.debug:
    msg: "kept: {{ uninstall_undone.kept | join(', ') }}"
  when: uninstall_undone.kept | length > 0
