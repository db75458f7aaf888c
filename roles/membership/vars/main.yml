---
membership_here: "{{ inventory_hostname in torsion_install_state.installed }}"
# Whatever --limit says, a host must know its peers.
membership_elsewhere: "{{ torsion_install_state.installed | reject('in', ansible_play_hosts_all) }}"
membership_head_files:
  - {dest: /etc/torsion/redis/users.acl, template: redis.acl.j2}
  - {dest: /var/spool/torque/server_priv/nodes, template: nodes.j2}
membership_sentinel_files:
  - {dest: /etc/torsion/redis/sentinel.acl, template: sentinel.acl.j2}
