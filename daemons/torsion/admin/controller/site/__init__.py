"""A cluster as its operator describes it, and the files that follow from that."""
