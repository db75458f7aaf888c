"""Commands that reach a node or a running job."""
