"""Changing an inventory's files as a careful person would: one place, and nothing else."""
