---
- name: Configure trqauthd
  torsion.cluster.managed_files:
    restarts: [trqauthd]
    files:
      - {dest: /var/spool/torque/client_priv, directory: true, owner: torsion-authd, mode: "0750"}
      - {dest: /var/spool/torque/client_logs, directory: true, owner: torsion-authd, mode: "0700"}
      - {dest: /var/spool/torque/torque.cfg, template: torque.cfg.j2}
      - {dest: /etc/systemd/system/trqauthd.service, template: trqauthd.service.j2}

# Its addresses are free while it restarts, so only a change to its own file restarts it.
- name: Configure the socket for libtorque
  torsion.cluster.managed_files:
    restarts: [trqauthd.socket]
    files:
      - {dest: /etc/systemd/system/trqauthd.socket, template: trqauthd.socket.j2}

- name: Run trqauthd
  torsion.cluster.units:
    names: [trqauthd.socket, trqauthd]
