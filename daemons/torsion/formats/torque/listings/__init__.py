"""Torque's layouts of jobs, queues, nodes and traces. Records go in and text comes out.

A name may be cut to fit its column, as in Torque. An id or a figure never is: it pushes the rest
of its row to the right.
"""
