from tests.support.server import ref
from torsion.model.job.ranges import Ranges
from torsion.protocol.client.requests import DeleteJob, HoldJob, ReleaseJob, RerunJob
from torsion.protocol.store.commits import Mail

HELD = ("H", None)


def test_an_array_of_a_million_is_one_small_row(make_server):
    server = make_server()
    number = server.submit(array="1-1000000")
    server.finish(number)
    assert sum(map(len, server.rows["jobs"].values())) < 1000
    server.ok(DeleteJob(ref(number)))
    assert "1 succeeded, 999999 deleted" in server.comment(number)


def test_an_arrays_limit_holds_even_if_the_scheduler_forgets_it(server):
    number = server.submit(array="1-5%2")
    assert [server.propose(number) is not None for _ in range(3)] == [True, True, False]
    assert server.status(f"{number}[3]") == HELD
    assert "only 2 tasks" in server.comment(f"{number}[3]")


def test_only_the_failed_members_run_again_even_from_the_history(server):
    number = server.submit(array="0-30:10", mail_points="e")
    for status in (0, 1, 0, 2):
        server.finish(number, status)
    assert server.comment(number).startswith("Array of 4: 2 succeeded, 2 failed. Failed: 10,30")
    assert len(server.written(Mail)) == 1
    server.wait(300)
    assert number not in server.state.jobs
    server.ok(RerunJob(ref(number), failed_only=True))
    runs = [server.start(number), server.start(number)]
    assert [(run.member, run.attempt) for run in runs] == [(10, 2), (30, 2)]
    for run in runs:
        server.end(run)
    assert server.status(number) == ("C", 0)


def test_members_are_held_released_and_deleted_by_range(server):
    number = server.submit(array="1-6", hold=True)
    server.ok(ReleaseJob(ref(number), Ranges.parse("1-3")))
    server.ok(HoldJob(ref(f"{number}[2]")))
    server.ok(DeleteJob(ref(number), Ranges.parse("3-4,90")))
    assert "".join(row.state for row in server.page(members=True).rows) == "QHCCHH"
    server.ok(ReleaseJob(ref(number)))
    assert str(server.state.jobs[number].tasks[0].waiting) == "1-2,5-6"
