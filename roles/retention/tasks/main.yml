---
# The daemons remove their own logs. systemd-tmpfiles reads this once a day.
- name: Spare running jobs' temporary files, and limit how long undelivered output is kept
  torsion.cluster.managed_files:
    files:
      - {dest: /etc/tmpfiles.d/torsion.conf, template: tmpfiles.conf.j2}
  when: torsion_host.computes or "retention" in torsion_preflight.traces

# This includes those of a daemon that runs here no more, and those that Torque left.
- name: Close the logs that other accounts can read
  ansible.builtin.file:
    path: "{{ item }}"
    mode: go-rwx
    recurse: true
    follow: false
  loop: "{{ torsion_preflight.open_logs }}"
