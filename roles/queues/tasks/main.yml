---
# The server goes first, so that a declaration which it refuses leaves no file changed either.
- name: Make the live server agree with the inventory  # noqa: run-once[task]
  torsion.cluster.pbs_config:
    require_server: "{{ not ansible_check_mode }}"
  delegate_to: "{{ torsion_heads.active }}"
  run_once: true

- name: Write the nodes file and the queue definitions  # noqa: run-once[task]
  torsion.cluster.managed_files:
    files:
      - {dest: /var/spool/torque/server_priv/nodes, template: nodes.j2}
      - {dest: /etc/torsion/server.qmgr, template: server.qmgr.j2}
  loop: "{{ torsion_heads.available }}"
  delegate_to: "{{ item }}"
  run_once: true
