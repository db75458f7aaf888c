---
- name: Configure pbs_server
  torsion.cluster.managed_files:
    restarts: [pbs_server]
    files:
      - dest: /etc/torsion/secrets/server
        template: credential.j2
        vars: {user: server}
        sensitive: true
        group: torsion-server
        mode: "0640"
      - {dest: /var/spool/torque/server_priv, directory: true, owner: torsion-server, mode: "0750"}
      - {dest: /var/spool/torque/server_logs, directory: true, owner: torsion-server, mode: "0700"}
      - {dest: /etc/systemd/system/pbs_server.service, template: pbs_server.service.j2}

- name: Run pbs_server
  torsion.cluster.units:
    names: [pbs_server]
  throttle: 1  # Of three heads, a standby that has loaded is always there to take over.
  when: inventory_hostname not in torsion_heads.behind

- name: Catch up on accounting
  ansible.builtin.include_tasks:
    file: accounting.yml
    apply: {tags: server}
  when: torsion_heads.behind | length > 0
