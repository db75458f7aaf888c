---
- name: Configure pbs_mom
  torsion.cluster.managed_files:
    files:
      - {dest: /var/spool/torque/mom_priv, directory: true, mode: "0751", restarts_unit: pbs_mom}
      - {dest: /var/spool/torque/mom_logs, directory: true, mode: "0700"}
      - {dest: /var/spool/torque/mom_priv/config, template: mom_config.j2, restarts_unit: pbs_mom}
      - {dest: /var/spool/torque/pbs_environment, template: pbs_environment.j2, restarts_unit: pbs_mom}
      - {dest: /etc/systemd/system/pbs_mom.service, template: pbs_mom.service.j2, restarts_unit: pbs_mom}
      # logind must keep jobs' shared memory when their owner logs out.
      - {dest: /etc/systemd/logind.conf.d, directory: true, mode: "0755", reloads_unit: systemd-logind}
      - {dest: /etc/systemd/logind.conf.d/torsion.conf, template: logind.conf.j2, reloads_unit: systemd-logind}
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

- name: Run pbs_mom, and have systemd-logind read a changed file
  torsion.cluster.units:
    names: [systemd-logind, pbs_mom]
    ours: [pbs_mom]
