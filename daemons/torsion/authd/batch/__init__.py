"""Serves Torque's batch protocol to the programs on this host that are linked against libtorque.

Such a program dials trqauthd on loopback as if it were pbs_server. Each of its requests becomes
the one that the command of the same purpose sends.
"""
