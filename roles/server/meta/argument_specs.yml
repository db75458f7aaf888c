---
# scripts/generate_ansible_docs.py writes this. Do not edit it by hand.
argument_specs:
  main:
    short_description: Run pbs_server
    options:
      torsion_heads:
        type: dict
        required: true
        description: The heads that take part, and the one to act through. The role
          inventory sets this fact.
