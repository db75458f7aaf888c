import pytest
from msgspec.structs import replace

from tests.support.server import ANA, BATCH, BEN, ROOT, job, ref
from torsion.model.errors import Code
from torsion.model.job.naming import stream_path_of
from torsion.model.job.ranges import Ranges
from torsion.model.job.spec import Array
from torsion.protocol.client.requests import AlterJob, DeleteJob, MoveJob, OrderJob, RunJob

ROUTED = """
create queue inbox queue_type=r,route_destinations="short,long",enabled=t,started=t
create queue short queue_type=e,resources_max.walltime=2:00:00,enabled=t,started=t
set queue short resources_default.walltime=30:00
create queue long queue_type=e,from_route_only=t,resources_max.walltime=24:00:00,enabled=t
set server default_queue=inbox,scheduling=t
"""


def test_a_retried_submission_makes_one_job_even_across_a_restart(server):
    first = server.ask(job(), request_id="again")
    server.restart()
    assert server.ask(job(), request_id="again") == first
    assert list(server.state.jobs) == [1]


def test_a_refused_submission_uses_up_no_number(server):
    server.refused(job(depend="afterok:99"))
    assert server.submit() == 1


@pytest.mark.parametrize(
    ("request_", "code", "words"),
    [
        (job(queue="bacth"), Code.UNKNOWN_QUEUE, "did you mean batch"),
        (job("waltime=1:00"), Code.UNKNOWN_RESOURCE, "did you mean walltime"),
        (job("mem=4xb"), Code.BAD_VALUE, "mem=4xb"),
        (job("nodes=1:ppn=$N"), Code.BAD_VALUE, "not expanded"),
        (job("nodes=1:ppn=2,ncpus=4"), Code.BAD_VALUE, "ncpus=4"),
        (
            job("nodes=1:ppn=5"),
            Code.EXCEEDS_LIMITS,
            "1 node of 5 slots, and the cluster has 2 nodes of 4",
        ),
        (job("nodes=3"), Code.EXCEEDS_LIMITS, "3 nodes of 1 slot"),
        (job("procs=9"), Code.EXCEEDS_LIMITS, "asks for 9 slots"),
        (job("nodes=1:gpus=1"), Code.EXCEEDS_LIMITS, "1 GPU"),
        (job("mem=9gb"), Code.EXCEEDS_LIMITS, "8gb of memory"),
        (job("nodes=1:fast"), Code.EXCEEDS_LIMITS, "property 'fast'"),
        (job("gres=gpus:1"), Code.EXCEEDS_LIMITS, "1 GPU"),
        (job("nodect=2"), Code.BAD_VALUE, "nodes=N"),
        (job("procct=3"), Code.BAD_VALUE, "procs=N"),
        (job("nodes=1#fast"), Code.BAD_VALUE, "only excl or shared"),
        (job(name="two words"), Code.BAD_VALUE, "no blanks"),
        (job(account="a\nb"), Code.BAD_VALUE, "control characters"),
        (job(mail_users=("-oQ/tmp",)), Code.BAD_VALUE, "user@host"),
        (job(priority=2000), Code.BAD_VALUE, "1023"),
        (job(not_before=float("nan")), Code.BAD_VALUE, "not_before"),
        (job(group="wheel"), Code.BAD_USER, "not in the group wheel"),
        (job(array="0-1000000"), Code.BAD_ARRAY, "limit is 1000000"),
        (replace(job(), array=Array(Ranges(((5, 1),)))), Code.BAD_ARRAY, "rising"),
        (replace(job(), environment={b"A=B": b""}), Code.BAD_VALUE, "A=B"),
        (replace(job(), run_as=BEN), Code.BAD_USER, "only root"),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(server, request_, code, words):
    refusal = server.refused(request_)
    assert refusal.code is code
    assert words in refusal.detail


def test_root_needs_acl_roots_but_may_submit_for_others(server):
    assert server.refused(job(), ROOT).code is Code.BAD_USER
    server.ok(replace(job(), run_as=ANA), ROOT)
    assert server.state.jobs[1].owner == ANA
    server.qmgr("set server acl_roots = root@head")
    server.ok(job(), ROOT)
    assert server.refused(job(), ROOT, host="n1").code is Code.BAD_USER


def test_defaults_come_from_the_queue_then_the_server_and_yield_to_any_width(server):
    server.qmgr("s q batch resources_default.nodes=1:ppn=2,resources_default.cput=96:00:00")
    server.qmgr("s s resources_default.cput=1:00:00,resources_default.walltime=600")
    plain, wide = server.submit(), server.submit("procs=6")
    defaults = {"cput": "96:00:00", "walltime": "00:10:00"}
    assert server.state.jobs[plain].spec.resources == defaults | {"nodes": "1:ppn=2", "nodect": "1"}
    assert server.state.jobs[wide].spec.resources == defaults | {"procs": "6"}


def test_a_server_default_never_exceeds_the_queues_maximum(server):
    server.qmgr("s s resources_default.walltime=1:00:00\ns q batch resources_max.walltime=20:00")
    assert server.state.jobs[server.submit()].spec.resources == {"walltime": "00:20:00"}


@pytest.mark.parametrize(
    ("limit", "asked"),
    [
        ("resources_max.cput=96:00:00", "cput=97:00:00"),
        ("resources_min.cput=10", "cput=9"),
        ("resources_max.nodect=1", "nodes=2"),
        ("resources_max.ncpus=3", "nodes=2:ppn=2"),
        ("resources_max.nodes=1:ppn=2", "nodes=1:ppn=3"),
        ("resources_max.mem=1gb", "select=2:mem=600mb"),
        ("resources_max.mem=1gb", "nodes=1:mem=2gb"),
        ("resources_max.mem=1gb", "nodes=1:mem=2gb,mem=1gb"),
        ("resources_max.mem=1gb", "mem=0"),
        ("resources_max.walltime=01:00:00", "walltime=0"),
        ("resources_max.nodect=1", "procs=8"),
    ],
)
def test_queue_limits_hold_however_the_request_is_spelt(server, limit, asked):
    server.qmgr(f"set queue batch {limit}")
    refusal = server.refused(job(asked))
    assert refusal.code is Code.EXCEEDS_LIMITS
    assert limit.split("=", 1)[1] in refusal.detail


def test_queuable_limits_count_array_members_and_free_up(server):
    server.qmgr("set queue batch max_user_queuable = 3")
    first = server.submit(array="1-3")
    assert server.refused(job()).code is Code.USER_QUEUE_FULL
    server.submit(who=BEN)
    server.finish(first)
    server.submit()


def test_access_lists_of_a_queue(server):
    server.qmgr("s q batch acl_user_enable=t,acl_users=ben,acl_group_enable=t,acl_groups=imaging")
    assert "acl_groups" in server.refused(job(), BEN).detail
    server.qmgr("s q batch acl_logic_or=t")
    server.submit(who=BEN)
    assert server.refused(job(), ANA).code is Code.QUEUE_DENIED
    server.submit(group="imaging")
    server.qmgr("s q batch acl_group_sloppy=t")
    server.submit()


def test_a_host_acl_knows_every_name_of_a_host(server):
    server.qmgr("s s host_aliases=login:gate.lab.example\ns q batch acl_host_enable=t")
    for entry in ("login", "LOGIN.lab.example", "gate", "*.lab.example"):
        server.qmgr(f"s q batch acl_hosts={entry}")
        server.submit(host="login")
    assert "not from n1" in server.refused(job(), host="n1").detail


def test_no_acl_locks_out_root_on_the_server_host(server):
    server.qmgr("s s acl_host_enable=t,acl_hosts=elsewhere,acl_user_enable=t,acl_users=nobody")
    assert server.refused(job(), host="login").code is Code.BAD_HOST
    assert server.refused(job()).code is Code.UNAUTHORIZED
    server.qmgr("s s acl_user_enable=f")


def test_a_routing_queue_picks_the_first_destination_that_accepts(make_server):
    server = make_server(qmgr=ROUTED)
    brief, long = (server.state.jobs[server.submit(r)] for r in ("", "walltime=3:00:00"))
    assert (brief.queue, brief.spec.resources["walltime"]) == ("short", "00:30:00")
    assert (long.queue, long.first_queue) == ("long", "inbox")
    assert server.accounting()[:2] == [("Q", "1.head")] * 2
    assert server.refused(job(queue="long")).code is Code.QUEUE_DENIED
    dead_end = server.refused(job("walltime=48:00:00"))
    assert dead_end.code is Code.NO_ROUTE
    assert "02:00:00" in dead_end.detail
    assert "24:00:00" in dead_end.detail


def test_a_job_waits_in_its_routing_queue_while_the_destination_is_disabled(make_server):
    server = make_server(qmgr=ROUTED)
    server.qmgr("set queue long enabled = False")
    number = server.submit("walltime=3:00:00")
    assert "queue long is disabled" in server.comment(number)
    server.qmgr("set queue long enabled = True")
    server.wait(1)
    assert server.state.jobs[number].queue == "long"


def test_a_routing_loop_is_refused(make_server):
    loop = "c q {0} queue_type=r,route_destinations={1},enabled=t,started=t\n"
    server = make_server(qmgr=loop.format("a", "b") + loop.format("b", "a"))
    assert "loops" in server.refused(job(queue="a")).detail


def test_a_moved_job_trades_its_old_queues_defaults_for_the_new(make_server):
    fat = "c q fat queue_type=e,enabled=t,resources_default.neednodes=himem"
    server = make_server("n1 np=4\nn2 np=4 himem", BATCH + fat)
    number = server.submit("cput=60", queue="fat")
    server.ok(MoveJob(ref(number), queue="batch"))
    assert server.state.jobs[number].spec.resources == {"cput": "00:01:00"}


def test_qalter_checks_the_result_and_keeps_the_output_names(server):
    number = server.submit("nodes=1:ppn=2", name="old", workdir="/w")
    assert server.refused(AlterJob(ref(number), fields={"resources": {"nodes": "9"}}))
    server.ok(AlterJob(ref(number), fields={"name": "new", "resources": {"procs": "6"}}))
    altered = server.state.jobs[number]
    assert (altered.request.slots, stream_path_of(altered, "o")) == (6, "head:/w/old.o1")


def test_only_an_operator_raises_the_walltime_of_a_running_job(server):
    number = server.submit("walltime=600")
    server.start(number)
    longer, shorter = ({"resources": {"walltime": time}} for time in ("900", "300"))
    assert server.refused(AlterJob(ref(number), fields=longer)).code is Code.UNAUTHORIZED
    server.ok(AlterJob(ref(number), fields=shorter))
    server.ok(AlterJob(ref(number), fields=longer), ROOT)
    wider = AlterJob(ref(number), fields={"resources": {"nodes": "2"}})
    assert server.refused(wider).code is Code.JOB_RUNNING


def test_qorder_swaps_places_but_not_with_another_users_job(server):
    mine, also_mine, other = server.submit(), server.submit(), server.submit(who=BEN)
    server.ok(OrderJob(ref(mine), other=ref(also_mine)))
    assert [server.state.jobs[n].rank for n in (mine, also_mine)] == [2, 1]
    assert server.refused(OrderJob(ref(other), other=ref(mine)), BEN).code is Code.UNAUTHORIZED


def test_a_deferred_job_waits_until_its_time(server):
    number = server.submit(not_before=server.state.now + 60)
    server.restart()
    server.wait(59)
    assert server.status(number) == ("W", None)
    server.wait(1)
    assert server.status(number) == ("Q", None)


@pytest.mark.parametrize("typed", ["1", "1.", "1.head", "1.HEAD.lab", "1.head@head", "1.gate"])
def test_every_spelling_of_an_id_finds_the_job(server, typed):
    server.qmgr("set server host_aliases = head:gate.lab")
    server.submit()
    server.ok(DeleteJob(ref(typed)))
    assert server.status(1) == ("C", 271)


def test_the_excl_suffix_asks_for_whole_nodes(server):
    assert server.state.jobs[server.submit("nodes=1#excl")].request.exclusive


def test_a_route_to_another_server_is_not_taken_for_a_queue_here(server):
    server.qmgr("c q away queue_type=r,route_destinations=batch@other,enabled=t,started=t")
    assert "another server" in server.refused(job(queue="away")).detail


def test_an_id_of_another_server_is_unknown(server):
    server.submit()
    refusal = server.refused(DeleteJob(ref("1.other")))
    assert (refusal.code, refusal.subject) == (Code.UNKNOWN_JOB, "1.other")
    assert server.refused(DeleteJob(ref("1.head@other"))).code is Code.UNKNOWN_JOB


def test_the_same_name_with_another_uid_is_another_user(server):
    number = server.submit()
    assert server.refused(DeleteJob(ref(number)), replace(ANA, uid=5)).code is Code.UNAUTHORIZED


def test_a_barred_user_is_refused_on_every_host(server):
    server.qmgr("set server barred_users = ana")
    for host in ("head", "n1"):
        assert "was removed" in server.refused(job(), host=host).detail
    server.submit(who=BEN)


def test_a_barred_host_is_refused_but_a_head_cannot_be_barred(server):
    server.qmgr('set server barred_hosts = "login,head"')
    assert "login was removed" in server.refused(job(), host="login").detail
    server.submit()


def test_a_job_can_be_forced_onto_an_offline_node_that_is_named(server):
    server.qmgr("set node n1,n2 state = offline")
    job_id = ref(server.submit())
    server.refused(RunJob(job_id, hosts="n1"), ROOT)
    server.refused(RunJob(job_id, offline=True), ROOT)
    server.ok(RunJob(job_id, hosts="n1", offline=True), ROOT)


@pytest.mark.parametrize(
    "asked", ["matlab=1.5", "matlab=-1", "gres=matlab=3", "software=MATLAB+3", "gres=matlab:1.5"]
)
def test_a_licence_is_asked_for_in_whole_numbers_that_the_cluster_has(server, asked):
    server.qmgr("set server resources_available.matlab = 2")
    assert "matlab" in server.refused(job(asked)).detail


def test_a_step_of_the_clock_does_not_make_a_retry_a_second_job(server):
    server.wait(400)
    first = server.ask(job(), request_id="same")
    server.state.now += 3600
    server.wait(10)

    assert server.ask(job(), request_id="same") == first
    server.wait(300)
    assert not server.state.receipts
