---
# scripts/generate_ansible_docs.py writes this. Do not edit it by hand.
argument_specs:
  main:
    short_description: Run a test job on each node, and go between the nodes over SSH
    options:
      pbs_test_jobs:
        type: bool
        default: true
        description: Whether C(site.yml) ends by running a job on each node, and going
          between nodes over SSH.
      pbs_test_user:
        type: str
        default: nobody
        description: The user of those jobs. Name another if sshd admits only certain
          users or groups.
      torsion_cluster:
        type: dict
        required: true
        description: The checked cluster-wide settings and the run's options. The role
          inventory sets this fact.
      torsion_heads:
        type: dict
        required: true
        description: The heads that take part, and the one to act through. The role
          inventory sets this fact.
