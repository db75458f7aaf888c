"""Jobs, resources, nodes and queues. Nothing here does I/O."""
