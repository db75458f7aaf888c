"""Redis as the store: commits, the event log, the history and the outbox."""
