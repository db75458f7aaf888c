---
- name: Configure pbs_sched
  torsion.cluster.managed_files:
    restarts: [pbs_sched]
    files:
      - dest: /etc/torsion/secrets/scheduler
        template: credential.j2
        vars: {user: scheduler}
        sensitive: true
        group: torsion-sched
        mode: "0640"
      - {dest: /var/spool/torque/sched_priv, directory: true, owner: torsion-sched, mode: "0750"}
      - {dest: /var/spool/torque/sched_logs, directory: true, owner: torsion-sched, mode: "0700"}
      - {dest: /etc/systemd/system/pbs_sched.service, template: pbs_sched.service.j2}

- name: Run pbs_sched
  torsion.cluster.units:
    names: [pbs_sched]
  throttle: 1
