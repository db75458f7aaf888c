"""A queue's resources_max and resources_min bind however the limit and the request are spelt."""

import pytest
from msgspec.structs import replace

from tests.support.server import job, ref
from torsion.model.errors import Code
from torsion.protocol.client.requests import AlterJob

# A limit, a request that is just within it, and one that is beyond it.
CASES = [
    ("max.gres=gpu:1", "gres=gpu:1", "gres=gpu:2"),
    ("max.gres=gpu:1", "nodes=2:gpus=1", "nodes=1:gpus=2"),
    ("max.gres=gpu:1", "select=1:ngpus=1", "ngpus=2"),
    ("max.gres=gpu:0", "nodes=1", "gpus=1"),
    ("min.gres=gpu:1", "nodes=1:gpus=1", "nodes=1"),
    ("max.gpus=1", "gres=gpu", "gres=gpu:2"),
    ("max.gres=matlab:2", "matlab=2", "software=matlab+3"),
    ("max.software=matlab+2", "gres=matlab:2", "matlab=3"),
    ("max.matlab=2", "gres=matlab:2", "gres=matlab:3"),
    ("max.matlab=2", "matlab=2", "matlab=2,gres=matlab:1"),
    ("min.matlab=2", "nodes=1", "gres=matlab:1"),
    ("max.scratch=10gb", "scratch=9000mb", "scratch=1tb"),
    ("max.pmem=1gb", "dmem=1gb", "dmem=2gb"),
    ("max.pmem=1gb", "mppwidth=2,mppmem=1gb", "mppwidth=2,mppmem=2gb"),
    ("max.pmem=1gb", "ncpus=2,mem=2gb", "ncpus=2,mem=3gb"),
    ("max.pmem=1gb", "select=1:ncpus=2:mem=2gb", "select=1:mem=2gb"),
    ("max.pmem=1gb", "nodes=1", "dmem=0"),
    ("min.pmem=1gb", "dmem=1gb", "dmem=100mb"),
    ("max.dmem=1gb", "dmem=1gb", "dmem=2gb"),
    ("max.mppmem=1gb", "pmem=1gb", "pmem=2gb"),
    ("max.mem=1gb", "pmem=1gb", "pmem=0"),
    ("max.mppwidth=2", "mppwidth=2,mppdepth=2", "nodes=1:ppn=3"),
    ("max.size=2", "ncpus=2", "procs=3"),
    ("max.ncpus=2", "mppwidth=2", "mppwidth=3"),
    ("max.mppnppn=2", "nodes=2:ppn=2", "nodes=1:ppn=3"),
    ("max.tpn=2", "mppwidth=4,mppnppn=2", "mppwidth=3,mppnppn=3"),
    ("max.mpiprocs=2", "select=2:ncpus=4:mpiprocs=2", "select=1:ncpus=4:mpiprocs=3"),
    ("max.mppdepth=2", "mppwidth=2,mppdepth=2", "select=1:ncpus=4"),
    ("max.select=1:ncpus=2", "nodes=1:ppn=2", "nodes=1:ppn=3"),
    ("max.select=1:ncpus=2", "procs=2", "nodes=2"),
    ("max.nodes=1:gpus=1", "gres=gpu:1", "gres=gpu:2"),
    ("max.nodes=1:mem=1gb", "mem=1gb", "mem=2gb"),
]


@pytest.fixture
def server(make_server):
    server = make_server("n1 np=4 gpus=4\nn2 np=4 gpus=4")
    server.qmgr("set server resources_available.matlab = 9, extra_resc = scratch")
    return server


@pytest.mark.parametrize(("limit", "within", "beyond"), CASES)
def test_a_limit_admits_what_is_within_it_and_refuses_the_rest(server, limit, within, beyond):
    server.qmgr(f"set queue batch resources_{limit}")
    server.submit(within)
    refusal = server.refused(job(beyond))
    assert refusal.code is Code.EXCEEDS_LIMITS
    assert refusal.detail.endswith(limit.split("=", 1)[1])


def test_the_servers_maximum_binds_qalter_too(server):
    server.qmgr("set server resources_max.gres = gpu:1")
    change = AlterJob(ref(server.submit()), fields={"resources": {"gpus": "2"}})
    assert "2 GPUs on a node" in server.refused(change).detail


def test_a_default_for_memory_is_not_held_against_a_job_that_asks_for_none(server):
    server.qmgr("set queue batch resources_default.mem = 4gb, resources_max.pmem = 1gb")
    assert server.state.jobs[server.submit()].request.memory == 4 << 30


@pytest.mark.parametrize("name", ["gres", "dmem", "mppwidth", "arch"])
def test_a_stored_limit_that_is_no_quantity_blocks_no_job(server, name):
    queue = server.state.queues["batch"]
    server.state.put(replace(queue, values=queue.values | {f"resources_max.{name}": "?"}))
    assert server.submit("dmem=1gb,gres=gpu:1") == 1
