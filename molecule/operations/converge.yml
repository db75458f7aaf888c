---
- name: Install the cluster from a site folder, which the stories go on to edit
  hosts: localhost
  connection: local
  gather_facts: false
  vars:
    site: /var/lib/torsion-lab/site  # so that it goes with the hosts
    programs: "{{ ansible_playbook_python | dirname }}"
  tasks:
    - name: Make the folder
      ansible.builtin.command:
        argv: ["{{ programs }}/torsion", init, "{{ site }}"]
        creates: "{{ site }}"

    - name: Describe the cluster
      ansible.builtin.copy:
        src: "../{{ scenario | default('operations') }}/inventory/hosts.yml"
        dest: "{{ site }}/inventory/hosts.yml"
        mode: "0644"

    - name: Run site.yml there
      ansible.builtin.command:
        argv: ["{{ programs }}/ansible-playbook", site.yml]
        chdir: "{{ site }}"
      environment:
        ANSIBLE_CONFIG: "{{ site }}/ansible.cfg"
      changed_when: true
