---
# site and add_node both take their roles from here and from daemons.yml.
- name: Set up the site's services, ahead of the accounts and homes that may come from them
  ansible.builtin.import_role:
    name: torsion.cluster.site_services
    rolespec_validate: false
  tags: site_services

- name: Install the packages, the accounts and the code
  ansible.builtin.import_role:
    name: torsion.cluster.base
    rolespec_validate: false
  tags: base

- name: Synchronize the clock
  ansible.builtin.import_role:
    name: torsion.cluster.chrony
    rolespec_validate: false
  tags: chrony

- name: Share the home directories
  ansible.builtin.import_role:
    name: torsion.cluster.shared_home
    rolespec_validate: false
  tags: shared_home

- name: Limit how long files are kept
  ansible.builtin.import_role:
    name: torsion.cluster.retention
    rolespec_validate: false
  tags: retention

- name: Set up SSH between the hosts
  ansible.builtin.import_role:
    name: torsion.cluster.ssh
    rolespec_validate: false
  tags: ssh
