"""Computes on two workers, outlives one that fails, and scales to none. Prints the jobs' ids."""

import os
import signal

from dask_jobqueue import SLURMCluster
from distributed import Client

if __name__ == "__main__":
    with (
        SLURMCluster(
            cores=1,
            memory="500MB",
            queue="batch",
            account="lab",
            walltime="00:10:00",
            nanny=False,
            log_directory="logs",
            scheduler_options={"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"},
            worker_extra_args=["--host", "127.0.0.1", "--no-dashboard"],
        ) as cluster,
        Client(cluster) as client,
    ):
        cluster.scale(jobs=2)
        client.wait_for_workers(2)
        jobs, pids = client.run(os.getenv, "SLURM_JOB_ID"), client.run(os.getpid)
        failing, other = jobs
        os.kill(pids[failing], signal.SIGKILL)
        assert sum(client.gather(client.map(abs, range(-9, 0)))) == 45
        print(jobs[failing], jobs[other])
