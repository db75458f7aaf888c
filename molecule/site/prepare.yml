---
# Scripts, since each of Ansible's modules takes seconds on User-Mode Linux.
- name: Set up what a site has before its cluster
  hosts: all
  gather_facts: false
  become: true
  tasks:
    - name: Run the host's script
      ansible.builtin.script: "{{ inventory_hostname if inventory_hostname in ['files', 'ldap'] else 'firewall' }}.sh"
      changed_when: true

    - name: Fetch the certificate of the directory and the mail relay
      ansible.builtin.fetch:
        src: /etc/ssl/site.crt
        dest: /var/lib/torsion-lab/site.crt  # where the inventory names it
        flat: true
      when: inventory_hostname == 'ldap'
