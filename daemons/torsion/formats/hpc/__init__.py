"""Parses the options and writes the output of `job`, `task` and `clusrun`."""
