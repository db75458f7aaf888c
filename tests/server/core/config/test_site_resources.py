"""A site's own resources, from `create resource` to the start of a job."""

import pytest

from tests.support.server import BATCH, ROOT, Server, directives, job, ref
from torsion.formats.reasons import sentence
from torsion.model.cluster.node import Hardware
from torsion.protocol.client.requests import Configure, Declare, RunJob
from torsion.protocol.mom import Heartbeat
from torsion.sched.explain.node_reasons import node_verdicts
from torsion.sched.explain.pending_reasons import PendingExplainer
from torsion.sched.policy.cycle import run_cycle

NODES = "n1 np=4 gpus=2\nn2 np=4 gpus=2\nn3 np=4\nn4 np=4"
SITE = """
create resource gpu_type type=string_array,flag=h
create resource scratch type=size,flag=nh
create resource storage type=string
create resource Switch type=string,flag=h
create resource ssd type=boolean,flag=h
create resource clock type=float,flag=h
create resource share type=float,flag=nh
create resource dongle type=long,flag=fh
create resource quota type=size,flag=q
create resource tier type=string,flag=r
set server resources_available.quota = 1tb
set node n1 resources_available.gpu_type="a100,ampere",resources_available.scratch=2TB
set node n2 resources_available.gpu_type=v100,resources_available.scratch=500gb
set node n1,n3 resources_available.switch=s1
set node n2,n4 resources_available.switch=s2,resources_available.clock=3.5
set node n3 resources_available.ssd=t,resources_available.clock=2,resources_available.share=0.3
set node n4 resources_available.dongle=1
"""


@pytest.fixture
def site():
    server = Server(NODES, BATCH + SITE)
    yield server
    server.check()


def placed(server):
    """Runs a cycle, and returns each new run as `node:slots ...`."""
    runs = (server.state.runs[str(run_id)] for run_id in server.schedule())
    return [" ".join(f"{part.node}:{len(part.slots)}" for part in run.parts) for run in runs]


def why(server, number):
    cycle = run_cycle(server.view, server.state.now)
    key = server.view.jobs[number].tasks[0].shape.key
    group, explainer = server.view.job_queue.groups[key], PendingExplainer(cycle)
    nodes = node_verdicts(cycle, explainer, number, group)
    return sentence(explainer.reason(group)), {
        n: sentence(v.reason) for v in nodes for n in v.nodes
    }


def refusal(server, text):
    return server.refused(Configure(directives(text)), ROOT).detail


@pytest.mark.parametrize(
    ("asked", "where"),
    [
        ("select=2:ncpus=2:ngpus=1:gpu_type=a100:scratch=200gb,storage=proj/x1", "n1:4"),
        ("select=1:gpu_type=Ampere", "n1:1"),
        ("nodes=1:ppn=2:gpu_type=v100", "n2:2"),
        ("gpu_type=v100,ncpus=3", "n2:3"),
        ("gres=gpu:v100:1", "n2:1"),
        ("select=3:scratch=500gb,place=pack", "n1:3"),
        ("nodes=2,scratch=1000gb", "n1:1 n2:1"),
        ("select=1:ssd=true", "n3:1"),
        ("select=1:SSD=y", "n3:1"),
        ("nodes=1:ssd", "n3:1"),
        ("select=1:ssd=false", "n4:1"),
        ("select=1:clock=2.5", "n4:1"),
        ("select=3:share=0.1", "n3:3"),
        ("select=2:ncpus=4:dongle=1", "n4:4 n3:4"),
        ("select=1:gpu_type=v100+1:SWITCH=s1:ssd=1", "n2:1 n3:1"),
        ("select=2:ncpus=4,place=scatter:group=switch", "n3:4 n1:4"),
        ("select=5,place=group=switch,clock=3", "n4:4 n2:1"),
        ("select=2:ncpus=2,place=group=host", "n3:4"),
    ],
)
def test_a_job_gets_nodes_that_have_what_it_asks_for(site, asked, where):
    site.submit(asked)
    assert placed(site) == [where]


@pytest.mark.parametrize(
    ("asked", "words"),
    [
        ("select=1:gpu_type=h100", "the values of gpu_type are: a100, ampere, v100"),
        ("switch=S1", "did you mean s1"),
        ("select=1:clock=4", "the values of clock are: 2, 3.5"),
        ("select=1:scratch=3tb", "3tb of scratch, and the cluster has 2 nodes of 4 slots + 0b"),
        ("select=1:scratch=lots", "scratch=lots: write a size"),
        ("select=1:scrach=1gb", "did you mean scratch"),
        ("select=1:storage=x", "put a comma before it"),
        ("select=4:share=0.1", "0.1 of share"),
        ("ssd=maybe", "True or False"),
        ("quota=2tb", "2tb of quota, and the cluster has 1tb"),
        ("tier=gold", "only the site's defaults"),
        ("nodes=3,place=group=switch", "no one Switch has enough for it; the values of Switch are"),
        ("nodes=2,place=group=storage", "nodes have no resource storage"),
    ],
)
def test_what_no_node_has_is_refused_with_what_there_is(site, asked, words):
    assert words in site.refused(job(asked)).detail


def test_a_counted_resource_is_used_up_and_given_back_also_over_a_restart(site):
    first, second = (site.submit("select=1:scratch=1500gb") for _ in range(2))
    assert placed(site) == ["n1:1"]
    site.restart()
    reason, nodes = why(site, second)
    assert "it needs 1 slot with 1.5tb of scratch" in reason
    assert nodes["n1"] == "busy: too little scratch is free (it needs 1.5tb)"
    assert nodes["n2"] == "too little scratch: 500gb, and it needs 1.5tb"
    assert "does not fit" in site.refused(RunJob(ref(second)), ROOT).detail
    site.end(site.state.runs_of(first)[0].id)
    assert placed(site) == ["n1:1"]


def test_backfill_keeps_a_counted_resource_for_the_job_ahead(site):
    site.submit("select=1:scratch=1tb,walltime=100")
    assert placed(site) == ["n1:1"]
    site.submit("select=1:scratch=2tb,walltime=100")
    site.wait(1)
    long = site.submit("select=1:scratch=600gb,walltime=1000")
    assert placed(site) == []
    assert "would delay job 2" in why(site, long)[0]
    site.submit("select=1:scratch=600gb,walltime=50")
    assert placed(site) == ["n1:1"]


def test_a_size_is_counted_for_the_cluster_and_limited_for_a_user(site):
    site.qmgr('set server max_run_res.scratch = "[u:PBS_GENERIC=300gb]"')
    numbers = [site.submit(asked) for asked in ("quota=600gb", "select=2:scratch=100gb") * 2]
    assert len(placed(site)) == 2
    assert "600gb of the 1tb" in why(site, numbers[2])[0]
    assert "200gb of the 300gb" in why(site, numbers[3])[0]


def test_a_queue_bounds_the_total_of_the_chunks(site):
    site.qmgr("set queue batch resources_max.scratch = 300gb")
    assert "scratch=400gb" in site.refused(job("select=2:scratch=200gb")).detail


def test_a_job_waits_for_one_group_although_others_have_room_together(site):
    for node in ("n1", "n2"):
        site.submit(f"nodes={node}:ppn=4,walltime=100")
    assert len(placed(site)) == 2
    number = site.submit("select=2:ncpus=4,place=group=switch,walltime=100")
    assert placed(site) == []
    assert "busy, and it needs 2 chunks with 4 slots, all in one Switch" in why(site, number)[0]
    site.end(site.state.runs_of(2)[0].id)
    assert placed(site) == ["n4:4 n2:4"]


def test_the_sites_grouping_holds_unless_no_group_is_large_enough(site):
    site.qmgr("set server node_group_enable = t, node_group_key = switch")
    site.submit("nodes=2")
    site.submit("nodes=3")
    small, large = placed(site)
    assert (small, large.count(":")) == ("n3:1 n1:1", 3)


def test_a_model_that_pbs_mom_finds_needs_no_setting():
    server = Server(NODES)
    for node, models in ("n1", ("NVIDIA A100-SXM4-80GB", "Tesla T4")), ("n2", ("Tesla T4",)):
        hardware = Hardware(4, 8 << 30, 2, gpu_models=models)
        server.tell(node, Heartbeat(f"spool-{node}", server.state.now, hardware, []))
    server.submit("select=1:ngpus=1:gpu_type=T4")
    assert placed(server) == ["n2:1"]
    assert "are: t4, tesla_t4" in server.refused(job("gpus=1,gpu_type=a100")).detail


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("create resource x type=string,flag=nh", "cannot be counted"),
        ("create resource x type=long,flag=n", "write nh"),
        ("create resource x type=integer", "choose one of long"),
        ("create resource SCRATCH", "one name"),
        ("set node n1 resources_available.scrach = 1", "did you mean scratch"),
        ("set node n1 resources_available.scratch = big", "write a size"),
        ("set resource switch type = long", "did you mean Switch"),
        ("set resource Switch type = long", "node n1: resources_available.Switch=s1"),
        ("set server default_chunk.storage = x", "resources_default.storage"),
        ("set server resources_default.select = 1:nosuch=1", "not nosuch"),
        ("set server node_group_key = nosuch", "no resource nosuch"),
        ("set node n1 queue = nosuch", "nosuch"),
    ],
)
def test_a_setting_that_cannot_work_is_refused(site, text, words):
    assert words in refusal(site, text)


def test_a_resource_stays_while_jobs_ask_for_it_and_then_goes_with_its_values(site):
    number = site.submit("select=1:scratch=1gb")
    assert "1 unfinished jobs" in refusal(site, "delete resource scratch")
    assert "must stay" in refusal(site, "set resource scratch flag = h")
    site.end(site.schedule()[0])
    assert site.state.jobs[number].ended
    site.qmgr("delete resource scratch")
    node = site.state.nodes["n1"]
    assert ("scratch" in node.resources, node.stock) == (False, {})


def test_the_inventory_takes_back_what_it_no_longer_declares(site):
    assert site.ok(Declare(directives(BATCH + SITE, NODES)), ROOT).lines == ()
    site.ok(Declare(directives(BATCH, NODES)), ROOT)
    assert not site.state.settings.objects
    assert not any(node.resources or node.stock for node in site.state.nodes.values())


def test_default_chunk_fills_each_chunk_and_yields_to_the_job(site):
    site.qmgr("set server default_chunk.ncpus = 2, default_chunk.mem = 1gb")
    site.qmgr("set queue batch default_chunk.switch = s2")
    asked = ["", "select=1:ncpus=1:mem=2gb", "nodes=1,mem=3gb,switch=s1"]
    numbers = [site.submit(each) for each in asked]
    assert placed(site) == ["n4:2", "n4:1", "n3:1"]
    assert [site.state.runs_of(n)[0].parts[0].memory >> 30 for n in numbers] == [1, 2, 3]


def test_wd_starts_the_job_where_it_was_submitted(site):
    for asked, directory in ("wd=true", "/work/a"), ("wd=false", ""):
        assert site.state.jobs[site.submit(asked, workdir="/work/a")].spec.init_dir == directory


def test_a_node_that_is_tied_to_a_queue_serves_only_that(site):
    site.qmgr("create queue own queue_type=e,enabled=t,started=t\nset node n3 queue = own")
    site.submit("ncpus=4", queue="own")
    second = site.submit("ncpus=4", queue="own")
    site.submit("ncpus=1")
    assert placed(site) == ["n3:4", "n4:1"]
    assert why(site, second)[1]["n1"] == "queue is not set, and it needs own"


@pytest.mark.parametrize(
    ("rule", "most"), [("sharing = force_exclhost", 1), ("max_running = 2", 2)]
)
def test_a_node_runs_no_more_jobs_than_it_allows(site, rule, most):
    site.qmgr(f"set node n3 {rule}")
    numbers = [site.submit("host=n3") for _ in range(3)]
    assert len(placed(site)) == most
    assert why(site, numbers[-1])[1]["n3"].endswith(f"may run there is {most}")


@pytest.mark.parametrize(
    ("asked", "parts"),
    [
        ("select=5,hosts=2", [("n3", 4, 0, 0), ("n4", 1, 0, 0)]),
        ("select=3,hosts=2-4", [("n3", 2, 0, 0), ("n4", 1, 0, 0)]),
        ("select=3,host_pieces=2", [("n3", 2, 0, 0), ("n4", 1, 0, 0)]),
        ("select=6,host_mem=4gb,host_gpus=1", [("n1", 4, 1, 4), ("n2", 2, 1, 4)]),
        ("select=1,host_mem=all", [("n3", 1, 0, 8)]),
        ("select=1-9:ncpus=2:ngpus=1,place=scatter", [("n1", 2, 1, 0), ("n2", 2, 1, 0)]),
        ("select=2,required_hosts=n[2-3]", [("n2", 1, 0, 0), ("n3", 1, 0, 0)]),
        ("select=1:host=n2,place=whole", [("n2", 4, 2, 0)]),
    ],
)
def test_rules_for_the_hosts_decide_the_parts(site, asked, parts):
    site.submit(asked)
    run = site.state.runs[str(site.schedule()[0])]
    assert [(p.node, len(p.slots), len(p.gpus), p.memory >> 30) for p in run.parts] == parts


def test_a_range_grows_only_as_far_as_a_limit_and_counts_in_full(site):
    site.qmgr("set server max_user_slots = 6")
    site.submit("select=1-4:ncpus=2,place=scatter")
    site.submit("ncpus=1")
    assert placed(site) == ["n3:2 n4:2 n1:2"]
    assert placed(site) == []


@pytest.mark.parametrize(
    ("asked", "accepted"),
    [
        ("select=1:scratch=1gb,scratch=2gb", False),
        ("select=1:gpu_type=a100,gpu_type=v100", False),
        ("select=2:scratch=1gb,scratch=2gb", True),
        ("select=1:gpu_type=a100,gpu_type=a100", True),
        ("select=1:gpu_type=a100+1:ncpus=2,gpu_type=v100", True),
    ],
)
def test_a_value_for_the_whole_job_that_every_chunk_overrides_is_refused(site, asked, accepted):
    if accepted:
        site.submit(asked)
    else:
        assert "select gives each chunk another" in site.refused(job(asked)).detail
