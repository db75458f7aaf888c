"""Reads job scripts as people save them, and the options of qsub and qalter."""
