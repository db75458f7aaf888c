---
- name: Configure pbs_mom
  torsion.cluster.managed_files:
    restarts: [pbs_mom]
    files:
      - {dest: /var/spool/torque/mom_priv, directory: true, mode: "0751"}
      - {dest: /var/spool/torque/mom_logs, directory: true, mode: "0700", restarts: false}
      - {dest: /var/spool/torque/mom_priv/config, template: mom_config.j2}
      - {dest: /var/spool/torque/pbs_environment, template: pbs_environment.j2}
      - {dest: /etc/systemd/system/pbs_mom.service, template: pbs_mom.service.j2}
    # The site's scripts that an earlier run installed, and that the inventory has dropped.
    put_back: >-
      {{ torsion_cluster.mom_scripts | reject('in', torsion_host.mom_scripts)
         | map('regex_replace', '^', '/var/spool/torque/mom_priv/') }}

- name: Install the site's prologues, epilogues and health check
  torsion.cluster.managed_files:
    files:
      - {dest: "/var/spool/torque/mom_priv/{{ item.key }}", content: "{{ item.value }}", mode: "0755"}
  loop: "{{ torsion_host.mom_scripts | dict2items }}"
  loop_control:
    label: "{{ item.key }}"

- name: Keep jobs' shared memory when their owner logs out
  torsion.cluster.managed_files:
    reloads: [systemd-logind]
    files:
      - {dest: /etc/systemd/logind.conf.d, directory: true, mode: "0755"}
      - {dest: /etc/systemd/logind.conf.d/torsion.conf, template: logind.conf.j2}

- name: Have systemd-logind read that, if it changed
  torsion.cluster.units:
    names: [systemd-logind]
    ours: false

- name: Run pbs_mom
  torsion.cluster.units:
    names: [pbs_mom]
