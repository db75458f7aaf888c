"""The batch commands, such as qsub, qstat, qmgr and job, and the framework that they share."""
