"""The `torsion` command, and the Python code behind the playbooks.

definitions/  every verb's options and help; cli.py parses by them
user/         verbs for any user, on every host
host/         verbs for an operator, on the cluster's hosts
head/         verbs that need the server's or the scheduler's code, on heads
chores/       what the playbooks ask of the live server, on heads
controller/   all that needs Ansible or the inventory; no package has it
"""
