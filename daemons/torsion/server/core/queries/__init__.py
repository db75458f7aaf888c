"""Answering questions about jobs, nodes and queues, without changing anything."""
