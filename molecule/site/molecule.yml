---
prerun: false
dependency:
  name: galaxy
  enabled: false
driver:
  name: default
  options:
    managed: false
    ansible_connection_options:
      ansible_connection: ssh
# files and ldap are the site's own servers, which are not in the cluster's inventory.
platforms:
  - {name: head, suite: trixie, own_kernel: true}
  - {name: node1, suite: trixie, own_kernel: true}
  - {name: node2, suite: trixie, own_kernel: true}
  - {name: files, suite: trixie, own_kernel: true}
  - {name: ldap, suite: trixie}
provisioner:
  name: ansible
  playbooks:
    create: ../default/create.yml
    destroy: ../default/destroy.yml
  config_options:
    defaults:
      callback_result_format: yaml
  inventory:
    group_vars:
      all:
        ansible_user: ansible
        ansible_ssh_executable: /var/lib/torsion-lab/ssh
        ansible_ssh_transfer_method: piped
verifier:
  name: testinfra
  options: {v: true}
scenario:
  create_sequence: [create, prepare]
  destroy_sequence: [destroy]
  converge_sequence: [create, prepare, converge]
  test_sequence: [destroy, create, prepare, converge, verify, destroy]
