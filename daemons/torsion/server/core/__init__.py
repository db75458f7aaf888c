"""The server's handlers. They take the state, a message and the time, and do no I/O.

Each changes the `ServerState` in memory, which journals what must be committed and what must be
sent after that. `torsion.server.router` calls them, and `ServerState.take` collects the results.
"""
