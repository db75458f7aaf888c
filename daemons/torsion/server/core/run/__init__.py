"""The life of a run: `start` begins it, `stop` kills it, and `obits` handles its end.

A run has a part on each of its nodes. The sisters are sent first, and the first part, which runs
the script, is sent once they are all up. When any part ends, the others are killed. When all have
ended, the run is over. The states and their transitions are in `torsion.model.job.states`.
"""
