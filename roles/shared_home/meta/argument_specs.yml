---
# scripts/generate_ansible_docs.py writes this. Do not edit it by hand.
argument_specs:
  main:
    short_description: Export the head's /home and mount it, if pbs_shared_home is true
    options:
      pbs_hide_local_home:
        type: bool
        default: false
        description: Whether the shared C(/home), or one from C(pbs_mounts), may cover
          files that this host has in its own C(/home).
      pbs_shared_home:
        type: bool
        default: false
        description: Whether the head exports C(/home) over NFS and the other hosts mount
          it. It then counts among C(pbs_shared_dirs). This cannot be used with three
          heads.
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
      torsion_host:
        type: dict
        required: true
        description: The checked settings of this host. The role preflight sets this fact.
      torsion_preflight:
        type: dict
        required: true
        description: What was found on this host before any change. The role preflight
          sets this fact.
