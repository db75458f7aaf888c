"""A job's output, staged files and temporary directory."""
