---
- name: Configure trqauthd, and the socket for libtorque
  torsion.cluster.managed_files:
    files:
      - {dest: /var/spool/torque/client_priv, directory: true, owner: torsion-authd, mode: "0750", restarts_unit: trqauthd}
      - {dest: /var/spool/torque/client_logs, directory: true, owner: torsion-authd, mode: "0700", restarts_unit: trqauthd}
      - {dest: /var/spool/torque/torque.cfg, template: torque.cfg.j2, restarts_unit: trqauthd}
      - {dest: /etc/systemd/system/trqauthd.service, template: trqauthd.service.j2, restarts_unit: trqauthd}
      # Its addresses are free while it restarts, so only a change to its own file restarts it.
      - {dest: /etc/systemd/system/trqauthd.socket, template: trqauthd.socket.j2, restarts_unit: trqauthd.socket}

- name: Run trqauthd
  torsion.cluster.units:
    names: [trqauthd.socket, trqauthd]
