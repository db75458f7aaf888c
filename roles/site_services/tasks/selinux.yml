---
# managed_files gives each path that it writes its label, so this goes ahead of the other roles.
- name: Label the ports and directories for SELinux, and set its booleans
  torsion.cluster.site_service:
    name: selinux
    steps: "{{ torsion_preflight.services.selinux_steps }}"
