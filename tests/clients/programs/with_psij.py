"""Runs a job that succeeds, one that fails and one that is cancelled. Prints how each ended."""

import getpass
import os
import sys
from datetime import timedelta
from pathlib import Path

from psij import Job, JobAttributes, JobExecutor, JobSpec, JobState, ResourceSpecV1
from psij.executors.batch.pbs_base import PBSExecutorConfig
from psij.executors.batch.slurm import SlurmExecutorConfig

os.getlogin = getpass.getuser  # list() asks who is logged in, and in a test nobody is
config = (SlurmExecutorConfig if sys.argv[1] == "slurm" else PBSExecutorConfig)(
    work_directory=Path("psij").absolute(), queue_polling_interval=1, initial_queue_polling_delay=0
)
executor = JobExecutor.get_instance(sys.argv[1], config=config)


def submitted(command):
    spec = JobSpec(
        name="psij-test",
        executable="/bin/sh",
        arguments=["-c", command],
        directory=Path.cwd(),
        resources=ResourceSpecV1(node_count=1, processes_per_node=2, memory=256 << 20),
        attributes=JobAttributes(duration=timedelta(minutes=10), queue_name="batch", account="lab"),
    )
    job = Job(spec)
    executor.submit(job)
    return job


jobs = [submitted(command) for command in ("echo done > result", "exit 3", "sleep 900")]
jobs[2].wait(target_states=[JobState.ACTIVE])
assert jobs[2].native_id in executor.list()
jobs[2].cancel()
print(*(job.wait().state for job in jobs), jobs[1].status.exit_code)
