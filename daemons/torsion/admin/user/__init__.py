"""The `torsion` verbs that any user runs."""
