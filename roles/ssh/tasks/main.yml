---
- name: Make a host key where there is none
  vars:
    ssh_key: /etc/ssh/ssh_host_ed25519_key
    ssh_group: "{{ torsion_distribution.ssh_keysign_group }}"
  ansible.builtin.shell:
    cmd: >-
      ssh-keygen -A >&2 &&
      {% if ssh_group %}chgrp {{ ssh_group }} {{ ssh_key }} && chmod 0640 {{ ssh_key }} &&{% endif %}
      cat {{ ssh_key }}.pub
  when: not torsion_preflight.host_key
  changed_when: true
  register: ssh_new_key

- name: Record the hosts' keys, and shut out those that have left  # noqa: run-once[task]
  vars:
    # For each host, one of these two is empty.
    ssh_old_keys: "{{ ansible_play_batch | map('extract', hostvars, ['torsion_preflight', 'host_key']) }}"
    ssh_new_keys: "{{ ansible_play_batch | map('extract', hostvars, 'ssh_new_key') | map(attribute='stdout', default='') }}"
  torsion.cluster.cluster_hosts:
    host_keys: "{{ dict(ansible_play_batch | zip(ssh_old_keys | zip(ssh_new_keys) | map('join'))) }}"
  loop: "{{ torsion_heads.available }}"
  delegate_to: "{{ item }}"
  run_once: true

- name: Certify the host's key, and configure ssh and sshd
  torsion.cluster.managed_files:
    reloads: ["{{ torsion_distribution.ssh_unit }}"]
    files:
      - {dest: /etc/ssh/ssh_config.d/torsion.conf, template: ssh_config.j2, restarts: false}
      - dest: /etc/ssh/ssh_host_ed25519_key-cert.pub
        template: host_certificate.j2
        vars:
          public_key: "{{ torsion_preflight.host_key or ssh_new_key.stdout | default('') }}"
          current: "{{ torsion_preflight.host_certificate }}"
      - dest: /etc/ssh/sshd_config.d/torsion.conf
        template: sshd_config.j2
        vars: {admins: "{{ ssh_admins }}", admin_groups: "{{ torsion_distribution.admin_groups }}"}
      # With SSSD, the distribution's lines admit a local user at once, and PAM reads no further.
      - {dest: /etc/pam.d/sshd, template: pam_sshd.j2, vars: {admins: "{{ ssh_admins }}"}, block: always_first}

- name: List the cluster's hosts and trust them, and reload sshd if that is due
  torsion.cluster.peers:
    check_trust: true
    not_on_loopback: >-
      {{ [] if torsion_host.address is match('127[.]|::1$')
         else [inventory_hostname] + torsion_host.aliases }}

# The unit of the stage that writes it was renamed in cloud-init 24.3.
- name: Keep cloud-init from dropping that list at the next boot
  torsion.cluster.managed_files:
    files:
      - {dest: /etc/systemd/system/cloud-init.service.d/torsion.conf, template: cloud-init.service.j2}
      - {dest: /etc/systemd/system/cloud-init-network.service.d/torsion.conf, template: cloud-init.service.j2}
  when: torsion_preflight.has_cloud_init and torsion_preflight.several_hosts

# A head goes first, so that hosts which share its homes find the work done.
- name: Make users' homes and keys on the server
  torsion.cluster.homes:
    users: "{{ torsion_cluster.users }}"
  when: inventory_hostname == ssh_home_maker and torsion_cluster.users | length > 0

- name: Make users' homes and keys where they are not shared
  torsion.cluster.homes:
    users: "{{ torsion_cluster.users }}"
    skip_under: "{{ torsion_cluster.shared_dirs }}"
  when: inventory_hostname != ssh_home_maker and torsion_cluster.users | length > 0
