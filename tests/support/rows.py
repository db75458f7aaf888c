"""Builds rows such as the server sends, for tests of layouts."""

from datetime import UTC, datetime

from torsion.model.job.ids import RunId
from torsion.model.job.job import Job, JobState
from torsion.model.job.naming import job_id_of
from torsion.model.job.ranges import SOLE_MEMBER
from torsion.model.job.run import Part, Run
from torsion.model.job.spec import Identity, JobSpec, TaskSpec
from torsion.model.job.task import Task
from torsion.protocol.client.replies import JobListing, JobRow

NOON = datetime(2025, 3, 4, 12, 0, tzinfo=UTC).timestamp()


def job_row(number=41, server="hub", task=None, state=JobState.QUEUED, row=None, **spec):
    job = Job(
        number=number,
        owner=Identity("ana", 1000, "lab"),
        submit_host="login",
        queue="batch",
        spec=JobSpec(**{"name": "relax", "workdir": "/home/ana"} | spec),
        tasks=(task or Task(TaskSpec(), waiting=SOLE_MEMBER),),
        environment="hash",
        created_at=NOON,
        modified_at=NOON,
        queued_at=NOON,
        rank=number,
    )
    return JobRow(job_id_of(job, server), job, state, **row or {})


def run_on(**slots_by_node):
    parts = tuple(Part(node, tuple(slots)) for node, slots in slots_by_node.items())
    return Run(RunId(41, 1, 0, 1), parts, started_at=NOON, session=7312)


def job_page(*rows, variables=None):
    """The reader owns the jobs if `variables` is given."""
    readable = frozenset() if variables is None else frozenset(row.job.number for row in rows)
    environments = {"hash": variables or {}}
    return JobListing("hub", NOON + 190, list(rows), environments=environments, readable=readable)
