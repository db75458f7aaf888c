import pytest

from tests.support.server import ANA, BATCH, ROOT, directives
from torsion.model.cluster.audit import Edited
from torsion.model.errors import Code
from torsion.protocol.client.requests import Configure, Declare, QmgrCommand, QmgrObject

NODES = "n1 np=4\nn2 np=4"


def declare(server, qmgr=BATCH, nodes=NODES, dry_run=False):
    return server.ok(Declare(directives(qmgr, nodes), dry_run), ROOT)


@pytest.mark.parametrize(
    ("text", "code", "words"),
    [
        ("set server scheduling = maybe", Code.BAD_VALUE, "maybe"),
        ("set server default_queue = nosuch", Code.UNKNOWN_QUEUE, "nosuch"),
        ("set server total_jobs = 3", Code.READ_ONLY, "total_jobs"),
        ("set queue nosuch enabled = t", Code.UNKNOWN_QUEUE, "nosuch"),
        ("set queue batch resources_max.waltime = 1", Code.UNKNOWN_RESOURCE, "mean walltime"),
        ("set queue batch resources_max.mem = lots", Code.BAD_VALUE, "lots"),
        ("create queue batch", Code.QUEUE_EXISTS, "set queue batch"),
        ("create queue half enabled = t", Code.QUEUE_INCOMPLETE, "queue_type"),
        ("create node n1", Code.NODE_EXISTS, "set node n1"),
        ("set node n9 np = 2", Code.UNKNOWN_NODE, "n9"),
        ("set node n1 np = 0", Code.BAD_VALUE, "np=0"),
    ],
)
def test_one_bad_directive_refuses_them_all(server, text, code, words):
    refusal = server.refused(Configure(directives(f"set server comment = changed\n{text}")), ROOT)
    assert refusal.code is code
    assert words in refusal.detail
    assert server.state.settings.text("comment") == ""


def test_values_are_kept_in_one_form_whatever_their_case(server):
    server.qmgr("s q batch PRIORITY=40,Resources_Max.MEM=1.5G,acl_users=a\ns q batch acl_users+=b")
    server.qmgr("s q batch priority+=2,acl_users+=b,acl_users-=a")
    values = server.state.queues["batch"].values
    assert [values[k] for k in ("Priority", "resources_max.mem", "acl_users")] == [
        "42",
        "1536mb",
        "b",
    ]


def test_an_attribute_with_no_effect_is_kept_and_reported_once(server):
    assert "tcp_timeout" in server.qmgr("set server tcp_timeout = 6").warnings[0]
    assert server.qmgr("set server tcp_timeout = 7").warnings == ()
    assert server.state.settings.values["tcp_timeout"] == "7"


def test_job_numbers_never_go_back(server):
    server.qmgr("set server next_job_number = 4127")
    assert server.submit() == 4127
    assert server.qmgr("set server next_job_number = 10").warnings
    assert server.submit() == 4128


def test_what_holds_jobs_cannot_be_deleted(server):
    server.start(server.submit())
    assert server.refused(Configure(directives("delete queue batch")), ROOT).code is Code.QUEUE_BUSY
    assert "1 unfinished" in server.refused(Configure(directives("delete node n1")), ROOT).detail


def test_an_operator_cannot_become_a_manager(server):
    server.qmgr("set server operators = ana@head")
    server.ok(Configure(directives("set queue batch started = False")), ANA)
    promotion = Configure(directives("set server managers += ana@head"))
    assert server.refused(promotion, ANA).code is Code.UNAUTHORIZED


def test_declaring_again_changes_nothing(server):
    assert declare(server).lines == ()


def test_a_dry_run_that_would_remove_nodes_leaves_them_in_their_order(server):
    declare(server)
    declare(server, nodes="n3", dry_run=True)
    assert list(server.state.nodes) == ["n1", "n2"]


def test_a_declaration_reverts_what_it_names_and_leaves_the_rest(server):
    server.qmgr("s q batch started=f,Priority=5\ns n n1 np=2,state=offline,note=fan")
    expected = ("node n1: np = 4 (was 2)", "queue batch: started = True (was False)")
    assert declare(server, dry_run=True).lines == expected
    assert server.state.nodes["n1"].np == 2
    assert declare(server).lines == expected
    assert server.state.queues["batch"].number("Priority") == 5
    assert (server.state.nodes["n1"].offline, server.state.nodes["n1"].note) == (True, "fan")


def test_what_leaves_the_inventory_leaves_the_server_once_it_is_idle(server):
    declare(server, BATCH + "c q old queue_type=e,enabled=t,started=t\ns s kill_delay=9")
    run = server.start(server.submit(queue="old"))
    assert len(declare(server, nodes="n2 np=4").warnings) == 2
    assert server.state.settings.number("kill_delay") == 30
    assert not server.state.queues["old"].flag("enabled")
    assert server.state.nodes["n1"].offline
    server.end(run)
    assert set(declare(server, nodes="n2 np=4").lines) == {"node n1: deleted", "queue old: deleted"}


def test_a_state_that_only_a_node_can_report_changes_nothing_and_says_so(server):
    server.qmgr("set node n1 state = offline")
    assert "offline and free" in server.qmgr("set node n1 state = down").warnings[0]
    assert server.state.nodes["n1"].offline


def test_the_server_remembers_who_last_changed_each_setting(server):
    server.qmgr("set server operators = ana@head")
    server.wait(10)
    server.ok(Configure(directives("set queue batch priority = 7")))
    server.restart()
    last = server.state.edits["queue batch"].last
    assert (last[""].what, last[""].declared) == ("created", True)
    assert last["Priority"] == Edited("ana@head", server.state.now, "Priority = 7")


def test_a_deletion_is_remembered_until_the_inventory_is_applied(server):
    server.ok(Configure((QmgrCommand("delete", QmgrObject.NODE, ("n2",)),)), ROOT)
    assert server.state.edits["node n2"].last[""].what == "deleted"
    declare(server, nodes="n1 np=4")
    assert "node n2" not in server.state.edits


def test_a_setting_becomes_the_inventorys_once_it_says_the_same(server):
    server.qmgr("set queue batch priority = 7")
    declare(server, BATCH + "set queue batch priority = 7")
    assert server.state.edits["queue batch"].last["Priority"].declared


def test_a_misspelt_type_of_job_is_refused(server):
    request = Configure(directives("set queue batch disallowed_types = rerunnable"))
    assert "rerunable" in server.refused(request, ROOT).detail
