"""Slurm's texts, in and out: options, scripts, variables and listings."""

DIALECT = "slurm"  # JobSpec.dialect
VERSION = "22.05.8"  # the release whose behaviour the commands follow
