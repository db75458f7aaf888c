"""Jobs, their tasks and their runs."""
