"""The `torsion` verbs that need the server's or the scheduler's code, which only heads have."""
