"""A number that is set aside before a job's script has come."""

from msgspec.structs import replace

from tests.support.server import ROOT, Server, job
from torsion.protocol.client.requests import AnnounceJob
from torsion.server.core.submit.job_numbers import KEPT_SECONDS


def test_an_announced_job_keeps_its_id_past_other_jobs_and_a_restart():
    server = Server()
    told = server.ok(AnnounceJob(job(array="1-3"))).id
    assert not server.state.jobs
    assert server.submit() == 2
    server.restart()
    assert server.ok(replace(job(array="1-3"), number=1)).id == told
    assert server.submit() == 3
    assert [row.job.number for row in server.page().rows] == [1, 2, 3]
    assert len(server.state.counters) == 1


def test_jobs_that_come_out_of_turn_are_listed_once_and_need_no_sort():
    server = Server()
    server.submit()
    for _ in range(3):
        server.ok(AnnounceJob(job()))
    for number in (4, 2, 3):
        server.ok(replace(job(), number=number))
    assert server.state.index._in_order
    assert [row.job.number for row in server.page().rows] == [1, 2, 3, 4]


def test_a_job_that_would_be_refused_is_refused_when_it_is_announced():
    server = Server()
    assert "nowhere" in str(server.refused(AnnounceJob(job(queue="nowhere"))))
    assert server.submit() == 1


def test_a_number_serves_once_and_only_the_user_it_was_set_aside_for():
    server = Server()
    server.qmgr("set server acl_roots = root")
    server.ok(AnnounceJob(job()))
    assert "not set aside" in str(server.refused(replace(job(), number=1), who=ROOT))
    server.ok(replace(job(), number=1))
    for number in (1, 2, -1):
        assert "not set aside" in str(server.refused(replace(job(), number=number)))


def test_numbers_that_nobody_claims_do_not_pile_up():
    server = Server()
    for _ in range(10):
        server.ok(AnnounceJob(job()))
    server.wait(KEPT_SECONDS + 2)
    assert "submit the job again" in str(server.refused(replace(job(), number=1)))
    server.ok(AnnounceJob(job()))
    assert len(server.state.counters) == 2
