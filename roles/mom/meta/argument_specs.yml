---
# scripts/generate_ansible_docs.py writes this. Do not edit it by hand.
argument_specs:
  main:
    short_description: Run pbs_mom, and install the site's prologues and epilogues
    options:
      pbs_mom_config:
        type: dict
        description: 'The options of pbs_mom without the C($), such as C({tmpdir: /scratch}).
          Give a list of values to repeat an option.'
      pbs_mom_scripts:
        type: dict
        description: "Scripts to install in C(mom_priv), such as C({prologue: ../scripts/prologue}).
          Paths start at the inventory's directory. The names are Torque's C(prologue) and C(epilogue)
          with their suffixes, and C(node_check) for a health check. C(site.yml) removes a script
          that you drop, and puts back any file that the script had replaced."
      pbs_job_environment:
        type: dict
        description: 'The environment variables that every job starts with. Default: C(PATH)
          and C(LANG).'
      pbs_shared_dirs:
        type: list
        description: Directories that all hosts already mount. Job output under them is
          written in place, and a node that loses one of them takes itself out of service.
      torsion_cluster:
        type: dict
        required: true
        description: The checked cluster-wide settings and the run's options. The role
          inventory sets this fact.
      torsion_host:
        type: dict
        required: true
        description: The checked settings of this host. The role preflight sets this fact.
