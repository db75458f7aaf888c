"""Changing a job that exists, and recording what happens to it."""
