"""Replays a workload through the policy, for `torsion simulate`."""
