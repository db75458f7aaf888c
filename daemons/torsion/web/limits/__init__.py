"""Keeping one client from holding up the others."""
