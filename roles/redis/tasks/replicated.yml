---
# No task chooses the primary. The heads' replication managers do, from the stores that they have.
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

- name: See whether a running Redis is to restart
  torsion.cluster.units:
    names: [torsion-redis]
  check_mode: true
  changed_when: false
  register: redis_due

# If Redis refuses a new secret, it reads the users from their file when it restarts.
- name: Give the replication managers the rights that they need on every head
  torsion.cluster.redis_users:
  failed_when: false
  when: inventory_hostname in torsion_heads.replicating

- name: Restart the heads' Redis in turn, so that the service goes on
  when:
    - redis_due.interrupted | length > 0
    - inventory_hostname in torsion_heads.replicating
    - not ansible_check_mode
  block:
    - name: Run the replication managers, which link a Redis that has restarted
      torsion.cluster.units:
        names: [torsion-sentinel]

    - name: Restart Redis
      torsion.cluster.restart_replica:
      throttle: 1
