"""`torsion import`: makes an inventory from the files of a Torque site."""
