"""Accepting a job: validation, queues and limits."""
