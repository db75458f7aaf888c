---
# These daemons connect to Redis, so the heads are set up between main.yml and this file.
- name: Run trqauthd
  ansible.builtin.import_role:
    name: torsion.cluster.client
    rolespec_validate: false
  tags: client

- name: Run pbs_mom
  ansible.builtin.import_role:
    name: torsion.cluster.mom
    rolespec_validate: false
  when: torsion_host.computes
  tags: mom
