---
# Redis and Sentinel keep their roles in /var/lib/torsion-redis. No task touches those while two
# heads have the store.
- name: Configure Sentinel
  torsion.cluster.managed_files:
    restarts: [torsion-sentinel]
    files:
      - dest: /etc/torsion/secrets/peer
        template: credential.j2
        vars: {user: peer}
        sensitive: true
        group: "{{ redis_account }}"
        mode: "0640"
      - dest: /etc/torsion/redis/sentinel.conf
        template: sentinel.conf.j2
        sensitive: true
        group: "{{ redis_account }}"
        mode: "0640"
      - dest: /etc/systemd/system/torsion-sentinel.service
        template: torsion-sentinel.service.j2
        vars: {account: "{{ redis_account }}", program: "{{ torsion_distribution.redis_program }}"}
      - {dest: /etc/torsion/redis/sentinel.acl, template: sentinel.acl.j2, restarts: false}

- name: Let the empty heads wait for the first primary
  torsion.cluster.redis_bootstrap:
    founder: false
  when: torsion_heads.founder not in ["", inventory_hostname]
  any_errors_fatal: true

- name: Make that head the first primary
  torsion.cluster.redis_bootstrap:
    founder: true
  when: torsion_heads.founder == inventory_hostname

- name: See whether a running Redis is to restart
  torsion.cluster.units:
    names: [torsion-redis]
  check_mode: true
  changed_when: false
  register: redis_due

# A Redis that restarts forgets its offset, so Sentinel could take the one that is behind.
- name: Allow no failover meanwhile
  ansible.builtin.systemd_service:
    name: torsion-sentinel
    state: stopped
  when:
    - >-
      ansible_play_hosts | intersect(groups.pbs_servers)
      | map('extract', hostvars, ['redis_due', 'interrupted']) | flatten | length > 0
    - not ansible_check_mode
