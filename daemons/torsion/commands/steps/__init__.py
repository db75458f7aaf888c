"""Runs steps from the caller's side, for pbsdsh and srun alike.

A driver runs in the caller's process, and has an agent on each node that it uses. The agents ask
the job's supervisors to start the processes, and carry their streams.
"""
