---
- name: Install Apptainer
  when: site_services_missing.apptainer | length > 0
  vars:
    # dnf takes a file or a URL as a name, and apt does not.
    site_services_is_deb: "{{ '/' in torsion_host.apptainer and torsion_distribution.package_format == 'deb' }}"
  block:
    - name: Record that Apptainer is to go when the inventory drops it
      torsion.cluster.site_service:
        name: apptainer
        packages: "{{ ['apptainer'] if '/' in torsion_host.apptainer else [torsion_host.apptainer] }}"
        package_format: "{{ torsion_distribution.package_format }}"

    - name: Install it from a repository
      ansible.builtin.import_role:
        name: torsion.cluster.base
        tasks_from: packages
        rolespec_validate: false
      vars:
        base_packages: "{{ site_services_missing.apptainer }}"
      when: ansible_check_mode or not site_services_is_deb

    - name: Install it from a file
      ansible.builtin.apt:
        deb: "{{ torsion_host.apptainer }}"
        update_cache: true
      environment: {NEEDRESTART_SUSPEND: "1"}  # or Ubuntu's apt would restart the machine's services
      when: site_services_is_deb and not ansible_check_mode
