---
# Ansible cannot import a playbook conditionally, so this stands in for a hook that a site lacks.
- name: The site has no such hook
  hosts: localhost
  gather_facts: false
  tasks: []
