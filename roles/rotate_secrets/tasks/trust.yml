---
- name: Write the authorities that the host trusts
  torsion.cluster.managed_files:
    files:
      - {dest: /etc/torsion/ca.crt, template: ca.crt.j2}
      - {dest: /etc/ssh/ssh_known_hosts, template: ssh_known_hosts.j2, block: last}
