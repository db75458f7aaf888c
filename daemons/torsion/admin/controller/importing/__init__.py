"""`torsion import`: an inventory from the files of a Torque site."""
