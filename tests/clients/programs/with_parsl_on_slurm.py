"""Runs an app in a block, and watches blocks end in each way. Prints the id of the first's job."""

import os
import sys

import parsl
from parsl.executors import HighThroughputExecutor
from parsl.jobs.states import JobState
from parsl.launchers import SimpleLauncher, SrunLauncher
from parsl.providers import SlurmProvider

from tests.support.cluster import until


@parsl.python_app
def job_id():
    import os

    return os.environ["SLURM_JOB_ID"]


if __name__ == "__main__":
    provider = SlurmProvider(
        partition="batch",
        account="lab",
        walltime="00:10:00",
        max_blocks=1,
        launcher=SrunLauncher(),
        worker_init=f"export PATH=$PATH:{os.path.dirname(sys.executable)}",
    )
    executor = HighThroughputExecutor(
        provider=provider, address="127.0.0.1", max_workers_per_node=1
    )
    with parsl.load(parsl.Config(executors=[executor], strategy="none", strategy_period=0.5)):
        job = job_id().result()
        assert provider.status([job])[0].state is JobState.RUNNING
        provider.launcher = SimpleLauncher()
        for command, state in (("true", JobState.COMPLETED), ("false", JobState.FAILED)):
            block = provider.submit(command, 1)
            until(lambda: provider.status([block])[0].state is state)  # noqa: B023
    print(job)
