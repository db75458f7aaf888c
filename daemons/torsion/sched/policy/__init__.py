"""Chooses which jobs start, and on which nodes."""
