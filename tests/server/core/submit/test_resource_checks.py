"""What a job asks for changes where and how it runs, or the job is refused."""

import msgspec
import pytest
from msgspec.structs import replace

from tests.support.server import ANA, BATCH, composed, job, ref
from torsion.model.errors import Code
from torsion.model.job.task_definition import TaskDefinition
from torsion.model.resources.resource_names import UNSUPPORTED
from torsion.protocol.client.requests import AlterJob, MoveJob
from torsion.protocol.store.tables import Table
from torsion.server.core.jobs import transitions

NODES = "n1 np=4\nn2 np=4 lena\nn3 np=4 gpus=2 k80\nn4 np=4 gpus=2 a100"


@pytest.fixture
def server(make_server):
    return make_server(NODES)


def started(server):
    """The slots and GPUs on each node of the one run that the scheduler starts."""
    [run_id] = server.schedule()
    parts = server.state.runs[str(run_id)].parts
    return " ".join(f"{part.node}:{len(part.slots)}{'g' * len(part.gpus)}" for part in parts)


def alter(number, **resources):
    return AlterJob(ref(number), fields={"resources": resources})


@pytest.mark.parametrize(
    ("asked", "given"),
    [
        ("gres=gpu:1", "n3:1g"),
        ("gres=GPU", "n3:1g"),
        ("gres=gpu@2,nodes=2:ppn=2", "n3:2gg n4:2gg"),
        ("gres=gpu:a100:2", "n4:1gg"),
        ("gres=gpu:2,nodes=1:gpus=1", "n3:1gg"),
        ("hostlist=n4", "n4:1"),
        ("hostlist=N2.lab.example+n4,procs=6", "n2:4 n4:2"),
        ("hostlist=^n[3-4],nodes=2", "n3:1 n4:1"),
        ("excludenodes=n1:n2", "n3:1"),
        ("partition=lena", "n2:1"),
        ("partition=ALL,opsys=linux,arch=linux,qos=high", "n1:1"),
        ("os=a100", "n4:1"),
        ("feature=a100|lena,nodes=2", "n2:1 n4:1"),
        ("nodeset=ONEOF:FEATURE:lena", "n2:1"),
        ("mppwidth=6", "n1:4 n2:2"),
        ("size=3", "n1:3"),
        ("mppwidth=3,mppnppn=2,mppdepth=2", "n1:4 n2:2"),
        ("procs=4,tpn=2", "n1:2 n2:2"),
        ("nodes=2,tpn=3", "n1:3 n2:3"),
    ],
)
def test_an_extension_decides_what_the_job_gets(server, asked, given):
    server.submit(asked)
    assert started(server) == given


@pytest.mark.parametrize(
    ("hint", "given"),
    [
        ("HOSTLIST:n4", "n4:1"),
        ('"hostlist=n3,n4;GRES:gpu@2"', "n3:1gg"),
        ("PARTITION:lena", "n2:1"),
    ],
)
def test_w_x_is_read_like_a_resource(server, hint, given):
    server.submit(hints=(hint,))
    assert started(server) == given


def test_a_job_waits_for_its_listed_node_while_others_are_free(server):
    server.submit("nodes=n2:ppn=4")
    assert started(server) == "n2:4"
    server.submit("hostlist=n2")
    assert server.schedule() == []


def test_a_queues_default_a_task_and_qalter_are_honoured_too(server):
    server.qmgr("s q batch resources_default.gres=gpu:1,resources_default.nodes=1")
    server.submit("mppwidth=1")
    assert started(server) == "n3:1g"
    server.compose(TaskDefinition("true", resources={"hostlist": "n4"}))
    assert started(server) == "n4:1g"
    server.ok(alter(server.submit("hostlist=n3"), hostlist="n2", gres="gpu:0"))
    assert started(server) == "n2:1"


def test_a_queues_default_yields_to_another_way_of_asking(server):
    server.qmgr("s q batch resources_default.mem=1gb,resources_default.gpus=1")
    request = server.state.jobs[server.submit("pmem=4gb,gres=gpu:2")].request
    assert (request.memory, request.gpus) == (4 << 30, 2)
    server.qmgr("s q batch resources_default.gpus=2")
    for asked in ("gres=gpu:1", "nodes=1:gpus=1", "select=1:ngpus=1"):
        assert server.state.jobs[server.submit(asked)].request.gpus == 1


@pytest.mark.parametrize("asked", ["naccesspolicy=singleuser", "flags=RESTARTABLE:DEDICATED"])
def test_a_job_that_may_not_share_gets_whole_nodes(server, asked):
    assert server.state.jobs[server.submit(asked)].request.exclusive


def test_memory_for_each_rank_and_vmem_in_chunks_become_limits(server):
    assert server.state.jobs[server.submit("mppwidth=2,mppmem=1gb")].request.memory == 2 << 30
    assert (
        server.state.jobs[server.submit("select=2:vmem=1gb")].spec.resources["vmem"] == "2097152kb"
    )


@pytest.mark.parametrize(
    ("asked", "words"),
    [
        ("gres=gpu:3", "3 GPUs"),
        ("gres=gpu:h100:1", "'h100'"),
        ("gres=gpu:1,procs=4", "nodes=N:ppn=M"),
        ("gres=gpu:1+matlab:2", "does not count matlab"),
        ("software=ansys", "resources_available.ansys"),
        ("hostlist=n7", "'n7'"),
        ("hostlist=n1+n2,nodes=3", "3 nodes"),
        ("hostlist=n[1-99999999]", "at most 10000"),
        ("hostlist=n1*", "nodes=NAME+COUNT"),
        ("excludenodes=n[1-4]", "excludes every node"),
        ("feature=fast&big", "'fast&big'"),
        ("feature=2080", "'2080'"),
        ("partition=other", "'other'"),
        ("arch=sparc", "'sparc'"),
        ("flags=ADVRES:none", "no reservation 'none'"),
        ("flags=ADVRES", "name the reservation"),
        ("jobflags=PREEMPTOR", "PREEMPTOR is not supported"),
        ("nodeset=ONEOF:FEATURE:k80:a100", "feature=NAME"),
        ("naccesspolicy=alone", "singlejob"),
        ("mppwidth=4,nodes=2", "keep one"),
        ("nodes=1:ppn=2,tpn=4", "keep one"),
        ("mppdepth=2", "mppwidth"),
        ("nodes=2:ppn=4,mpiprocs=2", "select="),
        ("queuejob=false", "leave it out"),
        *((f"{name}=1", f"{name} is not supported") for name in UNSUPPORTED),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(server, asked, words):
    assert words in server.refused(job(asked)).detail
    pairs = dict(pair.split("=", 1) for pair in asked.split(","))
    assert words in server.refused(alter(server.submit(), **pairs)).detail
    assert words in server.refused(composed(TaskDefinition("true", resources=pairs))).detail


@pytest.mark.parametrize(
    "fields", [{"hints": ("BANDWIDTH:120",)}, {"hints": ("fast",)}, {"checkpoint": "periodic"}]
)
def test_the_server_refuses_what_qsub_would(server, fields):
    assert server.refused(job(**fields)).code in (Code.BAD_VALUE, Code.UNKNOWN_RESOURCE)


@pytest.mark.parametrize(
    "asked",
    [
        "mem=4", "pmem=2000", "vmem=16kb", "pvmem=1mb", "select=1:mem=4", "select=1:vmem=4",
        "nodes=1:mem=4", "nodes=4,mem=8mb", "mppwidth=1,mppmem=4",
    ],
)  # fmt: skip
def test_too_little_memory_to_start_is_refused(server, asked):
    pairs = dict(pair.split("=", 1) for pair in asked.split(","))
    number = server.submit("mem=4mb,vmem=0")
    server.ok(alter(number, mem="", vmem=""))
    for request in (
        job(asked),
        alter(number, **pairs),
        composed(TaskDefinition("true", resources=pairs)),
    ):
        assert "at least 4mb of memory" in server.refused(request).detail


def test_a_kill_delay_over_the_queues_is_refused(make_server):
    server = make_server(qmgr=BATCH + "c q slow queue_type=e,enabled=t,kill_delay=600")
    assert "ask for -K 30 or less" in server.refused(job(kill_delay=31)).detail
    number = server.submit(kill_delay=600, queue="slow")
    assert "-K 601" in server.refused(AlterJob(ref(number), fields={"kill_delay": 601})).detail
    assert "queue batch" in server.refused(MoveJob(ref(number), queue="batch")).detail


@pytest.mark.parametrize(
    ("typed", "group"),
    [
        ("hpc@ad.example.com", "hpc@ad.example.com"),
        ("HPC@AD.example.com@head", "hpc@ad.example.com"),
        ("domain users@ad.example.com", "domain users@ad.example.com"),
        ("hpc@head,hpc@n1", "hpc"),
    ],
)
def test_a_group_may_have_a_domain_or_a_host(server, typed, group):
    carol = replace(ANA, groups=("hpc", "hpc@ad.example.com", "domain users@ad.example.com"))
    number = server.submit(who=carol, group=typed, mail_users=("carol@ad.example.com@head",))
    assert server.state.jobs[number].group == group


@pytest.mark.parametrize("typed", ["lab@ad.example.com", "lab@head,imaging@n1"])
def test_a_group_is_never_exchanged_for_another(server, typed):
    server.refused(job(group=typed))


@pytest.fixture
def stored(server):
    """A job as the release before these refusals stored it."""
    accepted = server.state.jobs[server.submit()]
    asked = {"signal": "USR1@300", "partition": "gone", "gres": "gpu:9+ansys", "mppwidth": "x"}
    spec = replace(
        accepted.spec,
        resources=asked,
        hints=("BANDWIDTH:120",),
        checkpoint="periodic",
        kill_delay=86400,
        strict=False,
    )
    old = transitions.with_shape(replace(accepted, spec=spec))
    server.rows[Table.JOBS][old.key] = msgspec.msgpack.encode(old)
    server.restart()
    return old.number


def test_a_stored_job_that_would_be_refused_can_be_altered_and_runs(server, stored):
    server.ok(AlterJob(ref(stored), fields={"name": "renamed"}))
    server.ok(alter(stored, walltime="60", mem="1gb"))
    assert started(server) == "n1:1"


def test_a_change_to_a_stored_job_is_honoured_or_refused(server, stored):
    assert "memory" in server.refused(alter(stored, mem="4")).detail
    server.ok(alter(stored, hostlist="n2", partition="", gres="", mppwidth=""))
    assert started(server) == "n2:1"
