---
- name: Look up the inventory's users and groups
  torsion.cluster.accounts_check:
    users: "{{ torsion_cluster.users }}"
    groups: "{{ torsion_cluster.groups }}"
    local_accounts: "{{ torsion_cluster.local_accounts }}"
  when: torsion_cluster.users | length + torsion_cluster.groups | length > 0
