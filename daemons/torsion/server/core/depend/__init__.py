"""Dependencies between jobs."""
