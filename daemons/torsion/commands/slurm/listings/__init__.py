"""The commands that list jobs, nodes and accounts."""
