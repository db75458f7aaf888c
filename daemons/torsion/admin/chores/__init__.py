"""Programs that the playbooks run on a head to talk to pbs_server.

A chore is one request to such a program. The head runs its own release of this code, which may be
older or newer than the controller's, so these module names and the chores' tags never change.
"""
