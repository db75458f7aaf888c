"""Answers a user's questions about their files, from a process that runs as that user."""
