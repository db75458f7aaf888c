"""The scheduler's copy of the jobs and nodes."""
