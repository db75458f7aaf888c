"""OpenPBS's limits, from qmgr's text to the jobs that they keep back or refuse."""

import pytest

from tests.support.server import ANA, BEN, ROOT, directives, job, ref
from tests.support.sharing import end_after, why
from torsion.formats.torque.listings.qmgr import set_commands
from torsion.model.errors import Code
from torsion.model.job.task_definition import TaskDefinition
from torsion.protocol.client import requests
from torsion.protocol.client.task_requests import AddTasks


@pytest.fixture
def server(make_server):
    return make_server("n1 np=16 gpus=8")


def started(server):
    owners = [server.state.jobs[run.job].owner.user for run in server.schedule()]
    return owners.count("ana"), owners.count("ben")


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ('server max_run = "[u:PBS_GENERIC=1]"', (1, 1)),
        ('server max_run = "[u:PBS_GENERIC=1], [u:ana=3]"', (3, 1)),
        ("queue batch max_run = [u:ben=0]", (4, 0)),
        ("server max_run = [g:PBS_GENERIC=3],[u:ana=2]", (2, 3)),
        ("server max_run = [o:PBS_ALL=2]", (1, 1)),
        ("server max_run = [p:_pbs_project_default=1],[p:x=2]", (2, 1)),
        ("server max_run_res.ncpus = [u:PBS_GENERIC=5]", (2, 2)),
        ("server max_run_res.ngpus = [u:ana=1]", (1, 4)),
        ("server max_run_res.gpus = [g:guests=2]", (4, 2)),
        ("server max_run_res.ngpus = [a:PBS_GENERIC=3]", (3, 4)),
        ("server max_run_res.mem = [u:PBS_GENERIC=1gb]", (2, 2)),
        ("server max_run_res.walltime = [u:ana=3:00:00]", (3, 4)),
        ("queue batch max_user_res.ncpus = 2", (1, 1)),
        ("server max_group_res.ngpus = 3", (3, 3)),
    ],
)
def test_a_limit_on_running_jobs_binds_those_that_it_names(server, setting, expected):
    server.qmgr(f"set {setting}")
    asked = "nodes=1:ppn=2:gpus=1,mem=512mb,walltime=3600"
    server.submit(asked, ANA, array="1-4", account="chem", project="x")
    server.submit(asked, BEN, array="1-4")
    assert started(server) == expected
    assert not server.schedule()


@pytest.mark.parametrize(
    ("definition", "most", "asked"),
    [
        ("type = size, flag = nh", "1tb", "select=2:ncpus=1:thing=200gb"),
        ("type = float", "1.5", "thing=0.75"),
        ("type = long, flag = q", "5", "thing=2"),
    ],
)
def test_a_resource_of_the_site_can_be_limited(server, definition, most, asked):
    server.qmgr(f"create resource thing {definition}")
    if "nh" in definition:
        server.qmgr("set node n1 resources_available.thing = 9tb")
    server.qmgr(
        f"set server max_run_res.thing = [u:ana={most}], max_queued_res.thing = [u:ben={most}]"
    )
    server.submit(asked, array="1-3")
    server.refused(job(asked, array="1-3"), BEN)
    server.submit(asked, BEN, array="1-2")
    assert started(server) == (2, 2)


def test_jobs_that_differ_only_in_project_are_limited_apart(server):
    server.qmgr("set server max_run = [p:PBS_GENERIC=1]")
    numbers = [server.submit(project=name) for name in "aab"]
    assert [run.job for run in server.schedule()] == [numbers[0], numbers[2]]


def test_the_advice_for_a_limit_that_is_too_low_lets_the_job_start(server):
    server.qmgr("set server max_run_res.ngpus = [a:PBS_GENERIC=1]")
    number = server.submit("gpus=2", account="chem")
    assert "allows account chem 1 GPUs, and it needs 2" in why(server, number)
    server.qmgr(why(server, number).split("'")[1])
    assert server.schedule()


def test_a_list_is_edited_by_name_and_prints_as_it_loads(server):
    server.qmgr(
        'set server max_run_res.MEM = "[ U : pbs_generic = 1.5GB ]"\n'
        "set server max_run_res.mem += [u:ana=1gb],[g:lab=2gb]\n"
        "set server max_run_res.mem += [u:ana=3gb]\n"
        "set server max_run_res.mem -= [g:lab]"
    )
    values = server.state.settings.values
    assert values["max_run_res.mem"] == "[u:PBS_GENERIC=1536mb],[u:ana=3gb]"
    printed = set_commands(requests.QmgrObject.SERVER, "", values.items())
    server.qmgr("unset server max_run_res")
    assert "max_run_res.mem" not in server.state.settings.values
    server.qmgr(printed)
    assert server.state.settings.values == values


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("max_run = 4", "write [u:NAME=N]"),
        ("max_run = [x:ana=4]", "write [u:NAME=N]"),
        ("max_run = [u:PBS_ALL=4]", "[o:PBS_ALL=N]"),
        ("max_run = [u:ana]", "whole number"),
        ("max_run = [u:ana=1],[u:ana=2]", "two limits for one name"),
        ("max_run_res = [u:ana=1]", "max_run_res.NAME"),
        ("max_run_res.place = [u:ana=1]", "are added up"),
        ("max_run_res.gpu_type = [u:ana=1]", "only an amount can be limited"),
        ("max_run_res.ncpu = [u:ana=1]", "did you mean ncpus"),
    ],
)
def test_a_limit_that_could_not_be_enforced_is_refused(server, setting, words):
    request = requests.Configure(directives(f"set server {setting}"))
    assert words in server.refused(request, ROOT).detail


def test_max_queued_counts_running_jobs_and_members_also_after_a_restart(server):
    run = server.start(server.submit())
    server.qmgr("set queue batch max_queued = [u:PBS_GENERIC=3]")
    assert server.refused(job(array="1-4")).code is Code.EXCEEDS_LIMITS
    server.submit(array="1-2")
    for _ in range(2):
        refusal = server.refused(job())
        assert refusal.code is Code.USER_QUEUE_FULL
        assert "allows user ana 3 jobs, and this asks for 1 besides the 3" in refusal.detail
        server.restart()
    server.submit(who=BEN)
    end_after(server, run, 1)
    server.submit()
    server.refused(requests.RerunJob(ref(run.job)), ROOT)


def test_the_threshold_counts_only_jobs_that_do_not_run(server):
    server.qmgr("set server queued_jobs_threshold = [o:PBS_ALL=1]")
    number = server.submit()
    assert server.refused(job(), BEN).code is Code.QUEUE_FULL
    server.start(number)
    server.submit(who=BEN)


def test_no_change_to_a_job_takes_it_past_max_queued_res(server):
    server.qmgr(
        "create queue other queue_type = e, enabled = t\n"
        "set queue batch max_queued_res.ncpus = [u:ana=6]"
    )
    outside, number = server.submit("ncpus=2", queue="other"), server.submit("ncpus=4")
    tasks = server.compose(TaskDefinition("a"))

    def resize(slots):
        return requests.AlterJob(ref(number), fields={"resources": {"ncpus": slots}})

    for request in (
        resize("6"),
        requests.MoveJob(ref(outside), queue="batch"),
        AddTasks(ref(tasks), (TaskDefinition("b", cores=2),)),
    ):
        assert "max_queued_res.ncpus (queue batch)" in server.refused(request).detail
    server.ok(resize("3"))
    server.ok(requests.MoveJob(ref(outside), queue="batch"))


def test_a_job_waits_in_its_routing_queue_until_there_is_room(server):
    server.qmgr(
        "create queue feed queue_type = r, route_destinations = batch, enabled = t, started = t\n"
        "set queue batch max_queued = [u:PBS_GENERIC=1]; set server max_queued = [o:PBS_ALL=2]"
    )
    first, second = server.submit(queue="feed"), server.submit(queue="feed")
    assert server.state.jobs[second].queue == "feed"
    server.finish(first)
    server.wait(5)
    assert server.state.jobs[second].queue == "batch"


@pytest.mark.parametrize("asked", ["select=2:ncpus=4", "procs=8", "nodes=2:ppn=4"])
def test_a_limit_on_nodes_counts_those_that_a_job_is_on_however_it_asks(make_server, asked):
    server = make_server("n[1-4] np=4")
    server.qmgr("set server max_run_res.nodect = [u:ana=1],[u:ben=3]")
    too_wide, _ = server.submit(asked, ANA), server.submit(asked, BEN, array="1-2")
    assert started(server) == (0, 1)
    assert "max_run_res.nodect" in why(server, too_wide)
    assert not server.schedule()


def test_a_job_under_a_limit_on_nodes_is_not_spread_over_more_of_them(make_server):
    server = make_server("n[1-3] np=4")
    server.qmgr("set server max_run_res.nodect = [u:ana=1]")
    server.start(server.submit("nodes=n1:ppn=2+n2:ppn=2", BEN))
    first = server.submit("select=4:ncpus=1", ANA)
    server.schedule()
    assert [part.node for part in server.state.runs_of(first)[0].parts] == ["n3"]
    server.qmgr("set server max_run_res.nodect = [u:ana=2]")
    server.submit("select=4:ncpus=1", ANA)
    assert not server.schedule()


def test_each_chunk_of_a_queued_job_counts_as_a_node(server):
    server.qmgr("set server max_queued_res.nodect = [u:PBS_GENERIC=2]")
    assert "this asks for 3" in server.refused(job("select=3:ncpus=2")).detail
    server.submit("ncpus=8")


@pytest.mark.parametrize("limit", ["max_run = [u:ana=1]", "max_run_res.ncpus = [o:PBS_ALL=3]"])
def test_two_proposals_from_one_view_do_not_pass_a_limit_together(server, limit):
    server.qmgr(f"set server {limit}")
    first, second = server.submit("ncpus=2"), server.submit("ncpus=2")
    run = server.start(first)
    assert server.propose(second) is None
    server.restart()
    assert server.propose(second) is None
    server.end(run)
    assert server.propose(second)


def test_a_run_that_is_shortened_does_not_keep_the_server_from_starting_another(server):
    server.qmgr("set server max_run_res.walltime = [u:ana=3:00:00]")
    first, second = server.submit("walltime=2:00:00"), server.submit("walltime=2:00:00")
    server.start(first)
    server.ok(requests.AlterJob(ref(first), fields={"resources": {"walltime": "1:00:00"}}))
    assert server.propose(second) or server.propose(second)


def test_smaller_jobs_pass_an_overdue_one_only_if_they_leave_its_limit_in_time(server):
    server.qmgr("set server max_run_res.ngpus = [u:PBS_GENERIC=4]")
    running = server.start(server.submit("nodes=1:gpus=1,walltime=10:00:00"))
    wide = server.submit("nodes=1:gpus=4,walltime=1:00:00")
    server.state.now += 9 * 3600
    long, short = (server.submit(f"nodes=1:gpus=1,walltime={s}") for s in (7200, 600))
    others = server.submit("nodes=1:gpus=1,walltime=7200", BEN)
    runs = {run.job: run for run in server.schedule()}
    assert set(runs) == {short, others}
    assert f"user ana has left of max_run_res.ngpus is kept for job {wide}" in why(server, long)
    server.end(running)
    server.end(runs[short])
    assert [run.job for run in server.schedule()] == [wide]
