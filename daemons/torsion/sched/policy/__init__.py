"""Choosing which jobs start, and where."""
