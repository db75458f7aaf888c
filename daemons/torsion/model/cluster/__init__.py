"""Nodes, queues and the settings that an operator gives them."""
