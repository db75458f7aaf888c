"""The names under which a job is limited and charged."""

from typing import NamedTuple

from torsion.model.job.job import Job


class Consumer(NamedTuple):
    user: str
    group: str
    account: str
    project: str
    queue: str
    qos: str

    @staticmethod
    def of(job: Job) -> "Consumer":
        """`job` is from `Job.for_task`, since a task may name a service level of its own."""
        spec = job.spec
        qos = spec.resources.get("qos", "")
        return Consumer(job.owner.user, job.group, spec.account, spec.project, job.queue, qos)
