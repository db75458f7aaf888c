"""`torsion local`: a cluster on one machine, in one directory."""
