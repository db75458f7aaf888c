"""From SIGTERM to SIGKILL: an owner may shorten the site's delay, and the scheduler plans on it."""

import pytest
from msgspec.structs import replace

from tests.support.scheduling import EPOCH, Bench, node, queue
from tests.support.server import ROOT, ref
from torsion.model.cluster.reservation import Reservation
from torsion.protocol.client.requests import DeleteJob, RerunJob
from torsion.protocol.mom import KillRun


def stored_with_delay(server, seconds):
    job = server.state.jobs[server.submit()]
    server.state.put(replace(job, spec=replace(job.spec, kill_delay=seconds)))
    return job.number


def graces(server):
    return [kill.grace for _, kill in server.take_orders(KillRun)]


@pytest.mark.parametrize(("own", "delay"), [(None, 30), (5, 5), (86400, 30)])
def test_a_stored_delay_counts_only_up_to_the_sites(server, own, delay):
    number = stored_with_delay(server, own)
    server.start(number)
    assert [start.launch.kill_delay for _, start in server.take_orders()] == [delay]
    server.ok(DeleteJob(ref(number)), ROOT)
    assert graces(server) == [delay]


def test_only_an_operator_may_give_another_users_job_longer(server):
    server.qmgr("set queue batch kill_delay=10")
    own, other = server.start(server.submit()), server.start(server.submit())
    server.ok(DeleteJob(ref(own.job), grace=86400))
    server.ok(DeleteJob(ref(other.job), grace=600), ROOT)
    assert graces(server) == [10, 600]


@pytest.mark.parametrize("force", [False, True])
def test_a_rerun_shows_its_message(server, force):
    run = server.start(server.submit())
    server.ok(RerunJob(ref(run.job), force=force, message="playbook drain"), ROOT)
    if not force:
        server.end(run, 271)
    assert any("root@head: playbook drain" in str(write) for write in server.writes)


@pytest.mark.parametrize(("walltime", "starts"), [(3570, True), (3571, False)])
def test_a_job_starts_before_a_reservation_only_if_it_is_dead_by_then(walltime, starts):
    reserved = Reservation(name="repair", start=EPOCH + 3600, end=None, nodes=("n1",))
    bench = Bench(node("n1"), reserved, policy={"kill_delay": 30})
    bench.submit(walltime=walltime)
    assert bool(bench.schedule()) == starts


@pytest.mark.parametrize(("walltime", "starts"), [(3030, True), (3031, False)])
def test_backfill_allows_for_the_delay_of_each_queue(walltime, starts):
    bench = Bench(node("n1"), queue("slow", {"kill_delay": 600}))
    bench.start(procs=2, walltime=3600)
    bench.submit(procs=4, walltime=60)
    bench.put(queue("batch", {"kill_delay": 30}))
    bench.submit(queue="slow", procs=2, walltime=walltime)
    assert bool(bench.schedule()) == starts
