"""`torsion simulate`: try a policy, or more nodes, on past work."""
