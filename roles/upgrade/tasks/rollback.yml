---
- name: Switch to the release from before the upgrade
  torsion.cluster.release:
    use: "{{ upgrade_rollback_point.release }}"

- name: Put back the settings that it had
  torsion.cluster.managed_files:
    restarts: "{{ upgrade_rollback_point.units }}"
    files: "{{ upgrade_rollback_point.files }}"

- name: Restart its daemons
  torsion.cluster.units:
    names: "{{ upgrade_rollback_point.units }}"
