---
prerun: false
dependency:
  name: galaxy
  enabled: false
driver:
  name: default
  options:
    managed: false
platforms:
  - name: head
  - name: head2
  - name: head3
  - name: node1
  - name: node2
provisioner:
  name: ansible
  playbooks:
    create: ../default/create.yml
    destroy: ../default/destroy.yml
  config_options:
    defaults:
      callback_result_format: yaml
verifier:
  name: testinfra
  options: {v: true}
scenario:
  create_sequence: [create]
  destroy_sequence: [destroy]
  converge_sequence: [create, converge]
  test_sequence: [destroy, create, converge, verify, destroy]
