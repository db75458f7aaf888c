---
- name: Keep the clocks together, or give chrony back to the distribution
  when: torsion_cluster.chrony or "chrony" in torsion_preflight.traces
  block:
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
      ansible.builtin.package:
        name: "{{ torsion_distribution.chrony_package }}"
        update_cache: true
      environment: {NEEDRESTART_SUSPEND: "1"}  # or Ubuntu's apt would restart the machine's services
      when: torsion_cluster.chrony and not torsion_preflight.has_chrony and not ansible_check_mode

    - name: Say that a real run installs chrony
      ansible.builtin.debug:
        var: torsion_distribution.chrony_package
      changed_when: true
      when: torsion_cluster.chrony and not torsion_preflight.has_chrony and ansible_check_mode

    - name: Run chrony
      torsion.cluster.units:
        names: ["{{ torsion_distribution.chrony_unit }}"]
        ours: "{{ torsion_cluster.chrony }}"
