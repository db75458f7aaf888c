"""Torque's and PBS Pro's texts: scripts, listings, configuration files, accounting and mail."""
