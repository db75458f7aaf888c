"""Redis as the message bus: one module for each end of a channel."""
