"""Turning the server's order to start a run into a supervisor's launch spec."""
