"""Lets the processes of a step form one MPI world: by PMI for MPICH, and PMIx for Open MPI."""
