---
# Ahead of the package, which starts chronyd at once. AppArmor lets it read /etc/chrony.*.
- name: Configure chrony
  torsion.cluster.managed_files:
    restarts: ["{{ torsion_distribution.chrony_unit }}"]
    files:
      - dest: /etc/chrony.torsion.conf
        template: chrony.conf.j2
        vars: {distribution: "{{ torsion_distribution }}"}
      - dest: /etc/systemd/system/{{ torsion_distribution.chrony_unit }}.service.d/torsion.conf
        template: chrony.service.j2
        vars:
          distribution: "{{ torsion_distribution }}"
          in_container: "{{ torsion_preflight.in_container }}"

- name: Install chrony
  ansible.builtin.import_role:
    name: torsion.cluster.base
    tasks_from: packages
    rolespec_validate: false
  vars:
    base_packages: ["{{ torsion_distribution.chrony_package }}"]
  when: torsion_cluster.chrony and not torsion_preflight.has_chrony

- name: Run chrony
  torsion.cluster.units:
    names: ["{{ torsion_distribution.chrony_unit }}"]
    ours: "{{ [torsion_distribution.chrony_unit] if torsion_cluster.chrony else [] }}"
