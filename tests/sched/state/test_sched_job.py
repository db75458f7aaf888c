"""The scheduler's own form of a job."""

import msgspec
from msgspec.structs import replace

from tests.support.scheduling import Bench, node
from tests.support.server import Server, job
from torsion.model.job.job import Job
from torsion.model.job.task_definition import TaskDefinition
from torsion.protocol.store.tables import Table
from torsion.sched.policy.cycle import run_cycle
from torsion.sched.state.sched_job import SchedJobMaker


def test_jobs_of_one_shape_share_their_owner_queue_and_request():
    server, maker = Server(), SchedJobMaker()
    for name, walltime in (("first", 60), ("second", 60), ("longer", 120)):
        server.ok(job(f"walltime={walltime}", name=name))
    rows = server.rows[Table.JOBS].values()
    first, second, longer = (maker.make(msgspec.msgpack.decode(row, type=Job)) for row in rows)
    assert first.tasks is second.tasks
    assert [each.task(1).shape.request.walltime for each in (first, longer)] == [60, 120]


def test_each_task_has_the_shape_of_its_own_request():
    server = Server()
    tasks = [TaskDefinition("work", cores=cores) for cores in (1, 4, 1)]
    narrow, wide, other = server.view.jobs[server.compose(*tasks, runtime=600)].tasks
    assert narrow.shape is other.shape
    assert (narrow.shape.request.slots, wide.shape.request.slots) == (1, 4)
    assert wide.shape.request.walltime == 600


def test_an_array_is_named_with_brackets():
    bench = Bench()
    numbers = bench.submit(), bench.submit(array="1-3")
    assert [bench.view.jobs[number].id for number in numbers] == ["1", "2[]"]


def test_a_stored_request_that_cannot_be_parsed_keeps_no_other_job_from_starting():
    bench = Bench(node("n1"))
    bad, good = bench.submit(), bench.submit()
    spec = replace(bench.cluster.jobs[bad].spec, resources={"nodes": "1:ppn=none"})
    bench.change(bad, spec=spec, shape="unreadable")
    assert [each.job for each in run_cycle(bench.view, bench.now).placements] == [good]
    assert "ppn" in bench.view.job_queue.faults["unreadable"]
