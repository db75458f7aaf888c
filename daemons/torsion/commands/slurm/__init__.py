"""Slurm's commands, which send the same requests as Torque's."""
