"""Reads the options and directives that describe a job, and turns them into a request."""
