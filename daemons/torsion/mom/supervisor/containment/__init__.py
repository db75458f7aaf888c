"""Tracking a job's processes and holding them to their limits."""
