"""Serves queries beside the main loop. Handlers that need only memory are in `core.queries`."""
