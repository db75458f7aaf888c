"""Finds the node's GPUs, keeps their numbers steady, and watches their health and use."""
