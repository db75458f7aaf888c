---
# scripts/generate_ansible_docs.py writes this. Do not edit it by hand.
argument_specs:
  main:
    short_description: Run pbs_sched
    options: {}
