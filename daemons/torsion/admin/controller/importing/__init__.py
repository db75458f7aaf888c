"""`torsion import`: makes an inventory from the files of Torque, OpenPBS, Maui or Slurm."""
