"""`torsion import --slurm`: turns slurm.conf into the configuration of a site."""
