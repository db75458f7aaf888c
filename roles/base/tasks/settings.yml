---
- name: Write the host's settings and credential
  torsion.cluster.managed_files:
    restarts: "{{ base_daemons }}"
    files:
      - {dest: /etc/torsion, directory: true}
      - {dest: /etc/torsion/torsion.toml, template: torsion.toml.j2}
      - {dest: /var/spool/torque, directory: true}
      - {dest: /var/spool/torque/server_name, template: server_name.j2}
      - {dest: /etc/torsion/ca.crt, template: ca.crt.j2, restarts: false}
      - {dest: /etc/torsion/web-ca.crt, template: web-ca.crt.j2, restarts: false}
      - {dest: /var/spool/torque/.authority, template: authority.j2, restarts: false}
      - {dest: /etc/torsion/secrets, directory: true, mode: "0711"}
      - dest: /etc/torsion/secrets/host
        template: credential.j2
        vars: {user: "host:{{ inventory_hostname }}"}
        sensitive: true
        group: torsion-authd
        mode: "0640"
