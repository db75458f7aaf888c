"""The `torsion` verbs that an operator runs on a host of the cluster."""
