"""The commands that end or change jobs, nodes and partitions."""
