---
# scripts/generate_ansible_docs.py writes this. Do not edit it by hand.
argument_specs:
  main:
    short_description: Configure systemd-tmpfiles for jobs' files, and protect the logs
    options:
      pbs_undelivered_keep_days:
        type: int
        default: 0
        description: How many days a node keeps job output that it could not deliver,
          which may be the only copy. With 0 it keeps all.
      torsion_host:
        type: dict
        required: true
        description: The checked settings of this host. The role preflight sets this fact.
      torsion_preflight:
        type: dict
        required: true
        description: What was found on this host before any change. The role preflight
          sets this fact.
