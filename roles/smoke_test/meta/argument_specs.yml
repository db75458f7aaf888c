---
# scripts/generate_ansible_docs.py writes this. Do not edit it by hand.
argument_specs:
  main:
    short_description: Run a test job on each node
    options:
      pbs_test_jobs:
        type: bool
        default: true
        description: Whether C(site.yml) ends by running a job on each node.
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
