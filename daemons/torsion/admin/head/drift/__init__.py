"""Comparing a configuration with the live server."""
