---
- name: Install Lmod
  when: site_services_missing.lmod | length > 0
  block:
    - name: Record that Lmod is to go when the inventory drops it
      torsion.cluster.site_service:
        name: lmod
        packages: "{{ site_services_missing.lmod }}"
        package_format: "{{ torsion_distribution.package_format }}"
        purge: true  # Its profile script would stay, and fail at every login.

    - name: Install Lmod's package
      ansible.builtin.import_role:
        name: torsion.cluster.base
        tasks_from: packages
        rolespec_validate: false
      vars:
        base_packages: "{{ site_services_missing.lmod }}"

- name: Give every shell the module command and the site's modules
  torsion.cluster.site_service:
    name: lmod
    files:
      # These names sort after those of Lmod's own files.
      - {dest: /etc/profile.d/zz-torsion-modules.sh, template: modules.sh.j2}
      - {dest: "{{ torsion_distribution.csh_profile_directory }}/zz-torsion-modules.csh", template: modules.csh.j2}
    steps: "{{ torsion_distribution.lmod_steps }}"
