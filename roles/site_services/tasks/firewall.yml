---
- name: Install the firewall
  when: site_services_missing.firewall | length > 0
  block:
    - name: Write the rules ahead of the package, which may start the firewall at once
      torsion.cluster.firewall:
        usual: "{{ torsion_distribution.firewall }}"

    - name: Install the firewall's package
      ansible.builtin.import_role:
        name: torsion.cluster.base
        tasks_from: packages
        rolespec_validate: false
      vars:
        base_packages: "{{ site_services_missing.firewall }}"

- name: Open the cluster's ports
  torsion.cluster.firewall:
    usual: "{{ torsion_distribution.firewall }}"
