---
- name: Try the exports where they can do no harm
  torsion.cluster.nfs_export_check:
    mounts: "{{ torsion_preflight.services.mounts }}"
    login: "{{ torsion_preflight.login }}"
  when: not ansible_check_mode

- name: Describe the mounts, and unmount those that the inventory has dropped
  torsion.cluster.site_service:
    name: mounts
    files: "{{ torsion_preflight.services.mount_files }}"
    steps: "{{ torsion_preflight.services.mount_steps }}"

- name: Mount them now and at every boot
  torsion.cluster.units:
    names: "{{ torsion_preflight.services.mount_units }}"
