"""The figures behind the metrics of users and of waiting times."""

from tests.support.server import ANA, BATCH, ROOT, Server
from torsion.model.job.spec import Identity
from torsion.protocol.client.workload import ListWorkload, UserWork
from torsion.server.core.queries import workload

BOB = Identity("bob", 1002, "lab")


def test_work_is_summed_by_user_and_a_held_job_has_no_wait():
    server = Server("n1 np=4 gpus=2")
    server.submit(who=BOB, hold=True)
    running = server.submit("nodes=1:ppn=3:gpus=1")
    server.submit(array="1-5")
    server.wait(70)
    server.start(running)
    page = server.query(ListWorkload(), ROOT)
    assert page.work == [
        UserWork("batch", BOB.user, {"H": 1}),
        UserWork("batch", ANA.user, {"R": 1, "Q": 5}, slots=3, gpus=1, longest_wait=70),
    ]
    assert (page.waits["batch"].counts[:5], page.waits["batch"].seconds) == ((0, 0, 0, 1, 0), 70)


def test_a_user_who_may_not_see_others_jobs_is_not_told_their_names():
    server = Server(qmgr=f"{BATCH}\nset server query_other_jobs = False")
    server.submit(who=BOB)
    server.submit(who=ANA)
    assert [each.user for each in server.query(ListWorkload(), ANA).work] == ["", ANA.user]


def test_the_pages_count_each_job_once(monkeypatch):
    monkeypatch.setattr(workload, "_PAGE_EFFORT", 4)
    server, counts, cursor = Server(), [], 0
    for _ in range(5):
        server.submit()
    while cursor is not None:
        page = server.query(ListWorkload(cursor))
        counts, cursor = [*counts, page.work[0].states["Q"]], page.cursor
    assert counts == [2, 2, 1]
