"""The commands that show and manage the cluster."""
