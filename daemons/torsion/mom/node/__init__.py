"""The node itself: its configuration, hardware and health."""
