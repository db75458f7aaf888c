import copy

from tests.support.server import ROOT, Server, ref
from torsion.model.job.ids import RunId
from torsion.model.job.run import EndKind, Obit
from torsion.protocol.client import requests
from torsion.protocol.mom import KillRun, PartReport


def running(run, node="n1", slots=(0,), **options):
    return PartReport(run, f"spool-{node}", up=True, slots=slots, **options)


def restored(server, days=0):
    server = copy.deepcopy(server)
    server.state.now += days * 86400
    server.restart(restored="backup")
    server.beat("n2")
    return server


def test_no_restore_gives_out_a_number_that_may_have_been_used():
    server = Server()
    server.submit()
    first, second = restored(server, days=1).submit(), restored(server, days=2).submit()
    assert first > 1_000_000
    assert second > first + 500_000


def test_restored_jobs_are_held_and_keep_their_own_holds_and_dependencies():
    server = Server()
    plain, held = server.submit(), server.submit(hold=True)
    dependant = server.submit(depend=f"afterok:{plain}")
    server = restored(server)
    assert server.propose(plain) is None
    assert "backup" in server.comment(plain)
    for number in (plain, held, dependant):
        server.ok(requests.ReleaseJob(ref(number), kinds="o"), ROOT)
    assert [server.row(each).state for each in (plain, held, dependant)] == ["Q", "H", "H"]
    server.check()


def test_a_job_that_still_runs_ends_as_usual():
    server = Server()
    run = server.start(server.submit())
    server = restored(server)
    server.beat("n1", [running(run)])
    server.end(run, 3)
    assert server.status(run.job) == ("C", 3)


def test_a_start_that_was_on_its_way_is_not_sent_again():
    server = Server()
    run = server.propose(server.submit())
    server = restored(server)
    for _ in range(4):
        server.beat("n1")
    assert server.take_orders() == []
    assert server.status(run.job) == ("H", None)


def test_an_unknown_run_is_left_alone_and_keeps_its_slots_and_gpus():
    server = restored(Server(nodes="n1 np=4 gpus=2\nn2 np=1"))
    stranger = running(RunId(7, 1, 0, 1), slots=(0, 1, 2), gpus=(0,))
    server.beat("n1", [stranger])
    assert server.take_orders(KillRun) == []
    part = server.state.runs[str(server.start(server.submit("nodes=1:gpus=1")))].parts[0]
    assert (part.slots, part.gpus) == ((3,), (1,))
    server.beat("n1")
    assert server.state.room(server.state.nodes["n1"]).slots == 3


def test_the_other_parts_of_an_unknown_run_end_with_its_script():
    server, run = restored(Server()), RunId(7, 1, 0, 1)
    server.beat("n1", [running(run, obit=Obit(EndKind.EXITED))])
    server.beat("n2", [running(run, "n2")])
    assert server.take_orders(KillRun) == [("n2", KillRun(run, 0))]


def test_releasing_every_restored_job_does_not_repeat_one_that_has_started_since():
    server = Server()
    number = server.submit()
    server, run = restored(server), RunId(number, 1, 0, 1)
    server.beat("n1", [running(run)])
    server.ok(requests.ReleaseJob(ref(number), kinds="o"), ROOT)
    server.beat("n1", [running(run)])
    assert server.take_orders(KillRun) == []
    assert server.propose(number) is None
    server.beat("n1", [running(run, obit=Obit(EndKind.EXITED, 5))])
    assert "on n1 ended with status 5" in server.comment(number)
