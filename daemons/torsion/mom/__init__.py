"""pbs_mom, the daemon that runs the parts of jobs that the server gives this node.

`state_machine` makes the decisions and `daemon` does their I/O. `launch` turns the server's order
into a launch spec. Each part then runs under a supervisor, a separate process that outlives
pbs_mom; `supervisor/main.py` shows its steps in order. `node` has the health checks and the
hardware.
"""
