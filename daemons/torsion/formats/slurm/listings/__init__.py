"""Slurm's views and layouts of jobs, steps, nodes and partitions."""
