---
- name: Check that Redis is recent enough for per-host credentials
  ansible.builtin.command: "{{ torsion_distribution.redis_program }} --version"
  register: redis_version
  check_mode: false
  changed_when: false
  when: not (ansible_check_mode and torsion_distribution.redis_package in torsion_preflight.missing_packages)

- name: Refuse a Redis older than 7
  ansible.builtin.fail:
    msg: "Torsion needs Redis 7 or later, and this host has: {{ redis_version.stdout }}. Upgrade it."
  when: redis_version.stdout | default('') is search(' v=[0-6][.]')

- name: Configure Redis
  torsion.cluster.managed_files:
    restarts: "{{ redis_units }}"
    files:
      - {dest: /etc/torsion/redis, directory: true, group: "{{ redis_account }}", mode: "0750"}
      - dest: /etc/torsion/redis/redis.conf
        template: redis.conf.j2
        sensitive: "{{ torsion_cluster.replicated }}"  # it has the replicas' password
        group: "{{ redis_account if torsion_cluster.replicated else 'root' }}"
        mode: "{{ '0640' if torsion_cluster.replicated else '0644' }}"
      - {dest: /etc/torsion/redis/server.crt, template: redis.crt.j2}
      - dest: /etc/torsion/redis/server.key
        template: redis.key.j2
        sensitive: true
        group: "{{ redis_account }}"
        mode: "0640"
      - dest: /etc/torsion/secrets/redis-admin
        template: redis-admin.env.j2
        sensitive: true
        mode: "0600"
      - dest: /var/lib/torsion-redis
        directory: true
        owner: "{{ redis_account }}"
        group: "{{ redis_account }}"
        mode: "0700"
      - dest: /etc/systemd/system/torsion-redis.service
        template: torsion-redis.service.j2
        vars:
          account: "{{ redis_account }}"
          program: "{{ torsion_distribution.redis_program }}"
          selinux: "{{ 'selinux' in torsion_preflight.services.wanted }}"
      - {dest: /etc/torsion/redis/users.acl, template: redis.acl.j2, restarts: false}

- name: Prepare for failover
  ansible.builtin.import_tasks: replicated.yml
  when: torsion_cluster.replicated

- name: Run Redis
  torsion.cluster.units:
    names: [torsion-redis]

- name: Run Sentinel
  torsion.cluster.units:
    names: [torsion-sentinel]
  when: torsion_cluster.replicated

- name: Give each host and daemon its own user in Redis
  torsion.cluster.redis_users:

- name: Wait until the heads have found one another
  torsion.cluster.wait_for_replicas:
    others: "{{ torsion_heads.available | length - 1 }}"
  when: torsion_cluster.replicated
