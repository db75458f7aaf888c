"""Replaying a workload through the policy."""
