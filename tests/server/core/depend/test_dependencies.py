import pytest

from tests.support.server import job, ref
from torsion.model.errors import Code
from torsion.protocol.client.requests import AlterJob, DeleteJob
from torsion.server.core.depend import dependencies

DOOMED = ("C", 271)
FREE = ("Q", None)
HELD = ("H", None)


@pytest.mark.parametrize("from_history", [False, True])
@pytest.mark.parametrize(
    ("kind", "after_success", "after_failure", "after_deletion"),
    [
        ("after", FREE, FREE, DOOMED),
        ("afterok", FREE, DOOMED, DOOMED),
        ("afternotok", DOOMED, FREE, FREE),
        ("afterany", FREE, FREE, FREE),
    ],
)
def test_each_way_of_ending_settles_each_kind(
    server, kind, after_success, after_failure, after_deletion, from_history
):
    parents = [server.submit() for _ in range(3)]

    def submit_children():
        return [server.submit(depend=f"{kind}:{parent}.head.lab") for parent in parents]

    children = [] if from_history else submit_children()
    assert all(server.status(child) == HELD for child in children)
    server.finish(parents[0])
    server.finish(parents[1], 1)
    server.ok(DeleteJob(ref(parents[2])))
    if from_history:
        server.wait(300)
        assert not server.state.jobs
        children = submit_children()
    assert [server.status(c) for c in children] == [after_success, after_failure, after_deletion]


def test_after_is_met_when_the_script_starts_and_not_by_a_failed_start(server):
    parent = server.submit()
    child = server.submit(depend=f"after:{parent}")
    run = server.propose(parent)
    assert server.status(child) == HELD
    server.up(run, "n1")
    assert server.status(child) == FREE


def test_a_node_is_told_whether_anything_waits_to_hear_of_a_start(server):
    def start_report_may_wait():
        return [start.start_report_may_wait for _, start in server.take_orders()]

    parent = server.submit(array="1-2")
    server.propose(parent)
    assert start_report_may_wait() == [True]
    server.submit(depend=f"afterstartarray:{parent}[]")
    assert start_report_may_wait() == [False], "the node may be holding back the news"
    server.propose(parent)
    assert start_report_may_wait() == [False]
    server.propose(server.submit("nodes=2"))
    assert start_report_may_wait() == [False]


def test_a_broken_dependency_ends_the_whole_chain_with_its_cause(server):
    chain = [server.submit()]
    for _ in range(450):
        chain.append(server.submit(depend=f"afterok:{chain[-1]}"))
    server.finish(chain[0], 7)
    assert server.status(chain[-1]) == HELD, "one message must not do unbounded work"
    server.restart()
    for _ in range(5):
        dependencies.settle(server.state)
    server.wait(0)
    assert server.status(chain[-1]) == DOOMED
    assert "job 1.head: it ended with exit status 7" in server.comment(chain[1])


@pytest.mark.parametrize(
    ("term", "states"),
    [
        ("afterok:1[]", "HCC"),
        ("afterokarray:1[]", "HCC"),
        ("afterokarray:1[][2]", "HHQ"),
        ("afterokarray:1[].head[1]", "QQQ"),
        ("afternotokarray:1[][1]", "HQQ"),
        ("afternotokarray:1[]", "CCC"),
        ("afternotok:1", "HHQ"),
        ("afteranyarray:1[]", "HHQ"),
        ("afterstartarray:1[][2]", "HQQ"),
        ("afterok:1[3]", "HHQ"),
        ("afterok:1[2]", "HCC"),
        ("beforeanyarray:1[][2]", "QCC"),
    ],
)
def test_waiting_for_an_array_that_succeeds_fails_and_succeeds(server, term, states):
    parent = server.submit(array="1-3")
    child, seen = server.submit(array="1-2", depend=term), ""
    for status in (0, 1, 0):
        server.finish(parent, status)
        seen += server.row(child).state
    assert seen == states


def test_before_releases_a_job_that_counts_on_it(server):
    last = server.submit(depend="on:2")
    firsts = [server.submit(depend=f"beforeok:{last}") for _ in range(2)]
    assert server.row(firsts[0]).depend == "beforeok:1.head"
    assert server.refused(job(depend=f"beforeok:{last}")).code is Code.BAD_DEPENDENCY
    for number in firsts:
        assert server.status(last) == HELD
        server.finish(number)
    assert server.status(last) == FREE


def test_a_sync_set_waits_until_it_is_complete(server):
    leader = server.submit(depend="synccount:1")
    assert server.status(leader) == HELD
    follower = server.submit(depend=f"syncwith:{leader}")
    server.start(leader)
    assert server.status(follower) == FREE


@pytest.mark.parametrize(
    ("term", "words"),
    [("afterok:99", "never submitted"), ("afterok:", "empty"), ("aftrok:1", "mean afterok")],
)
def test_a_dependency_that_makes_no_sense_is_refused(server, term, words):
    server.submit()
    assert words in server.refused(job(depend=term)).detail


def test_a_circle_of_dependencies_is_refused(server):
    first = server.submit()
    second = server.submit(depend=f"afterok:{first}")
    assert "circle" in server.refused(AlterJob(ref(first), depend=f"afterany:{second}")).detail
