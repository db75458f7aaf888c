"""Runs an array, a job that fails and one that is cancelled. Prints how each ended."""

import operator
import time

import submitit

from tests.support.cluster import until

executor = submitit.SlurmExecutor(folder="submitit/%j")
executor.update_parameters(time=10, partition="batch", mem="1G", cpus_per_task=1, account="lab")
members = executor.map_array(operator.mul, [2, 3], [5, 7])
failing, endless = executor.submit(operator.truediv, 1, 0), executor.submit(time.sleep, 900)
assert [member.result() for member in members] == [10, 21]
assert "ZeroDivisionError" in str(failing.exception())


def state(job):
    return job.get_info(mode="force").get("State", "").split(" ")[0]


until(lambda: state(endless) == "RUNNING")
endless.cancel()
jobs = (*members, failing, endless)
until(lambda: all(state(job) not in ("", "PENDING", "RUNNING") for job in jobs), timeout=200)
print(*map(state, jobs))
