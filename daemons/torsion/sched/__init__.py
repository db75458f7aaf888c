"""pbs_sched follows the event log and proposes to the server which jobs to start."""
