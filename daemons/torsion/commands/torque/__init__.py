"""Torque's commands."""
