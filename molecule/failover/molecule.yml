---
prerun: false
dependency:
  name: galaxy
  enabled: false
driver:
  name: default
  options:
    managed: false
platforms:  # with Redis 8, since the soak has 7.0
  - {name: head, suite: trixie}
  - {name: head2, suite: trixie}
  - {name: head3, suite: trixie}
  - {name: node1, suite: trixie}
  - {name: node2, suite: trixie}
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
