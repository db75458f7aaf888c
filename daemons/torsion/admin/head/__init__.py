"""The `torsion` verbs that need the code of pbs_server or pbs_sched, which only a head has."""
