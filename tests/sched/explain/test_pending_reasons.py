import pytest

from tests.support.scheduling import EPOCH, GB, Bench, node, nodes, queue
from torsion.formats.reasons import words
from torsion.model.cluster.fair_share_usage import FairShareUsage
from torsion.model.cluster.reservation import Reservation
from torsion.model.errors import Code
from torsion.protocol.client.sched_queries import (
    MAX_RANKED_JOBS,
    Certainty,
    Estimate,
    Explain,
    Rank,
)
from torsion.protocol.scheduler import PendingReasons
from torsion.sched.explain.publisher import ReasonPublisher

HOUR = 3600
SOON = Reservation("repair", ("n1", "n2"), EPOCH + HOUR, EPOCH + 2 * HOUR, ("ben",))


def test_a_limit_is_named_with_its_figures():
    bench = Bench(node("n1", 8), queue(values={"max_user_slots": 4}))
    bench.start(procs=3)
    assert bench.comment(bench.submit(procs=2)).startswith(
        "Not Running: user ana is using 3 of the 4 slots allowed by max_user_slots (queue batch), "
        "and it needs 2 more"
    )
    assert "qmgr -c 'set queue batch max_user_slots = 5'" in bench.comment(bench.submit(procs=5))


def test_licences_in_use_are_counted_out():
    bench = Bench(node("n1"), policy={"resources_available.matlab": 2})
    bench.start(matlab=2)
    assert "needs 1 matlab, and 2 of the 2 in" in bench.comment(bench.submit(matlab=1))


def test_a_job_names_the_one_that_it_must_not_delay():
    bench = Bench(*nodes(2, 4))
    bench.start(procs=6, walltime="1:00:00")
    wide = bench.submit(nodes="2:ppn=4")
    assert bench.reason(wide).figures == {
        "wanted": "2 nodes with 4 slots",
        "start_at": EPOCH + HOUR,
    }
    reason = bench.reason(bench.submit(walltime="2:00:00"))
    assert (reason.kind, reason.figures) == ("would_delay", {"job": "2", "start_at": EPOCH + HOUR})
    assert "no walltime, so it could delay job 2" in bench.comment(bench.submit())


def test_only_the_dead_nodes_that_would_help_are_named():
    bench = Bench(node("n1"), node("n2", down=True), node("g1", gpus=1, offline=True))
    assert "down or offline (g1)" in bench.comment(bench.submit(nodes="1:gpus=1"))


@pytest.mark.parametrize(
    ("rows", "asks", "kind"),
    [
        ([], {"nodes": "3"}, "no_such_nodes"),
        ([SOON], {"walltime": "2:00:00"}, "runs_into_reservation"),
        ([SOON], {}, "no_walltime_before_reservation"),
        ([Reservation("r", ("n1",), 0, EPOCH + 9)], {"nodes": "2"}, "nodes_reserved_until"),
        ([Reservation("r", ("n1",), 0)], {"nodes": "2"}, "nodes_reserved"),
        ([], {"advres": "gone"}, "reservation_unknown"),
        ([SOON], {"advres": "repair"}, "reservation_not_admitted"),
        ([SOON], {"advres": "repair", "user": "ben"}, "reservation_not_begun"),
        ([SOON], {"advres": "repair", "user": "ben", "walltime": 3601}, "reservation_too_short"),
    ],
)
def test_each_obstacle_has_its_own_reason_with_all_its_figures(rows, asks, kind):
    bench = Bench(*nodes(2, 4), *rows)
    job = bench.submit(**asks)
    assert bench.schedule() == []
    assert bench.reason(job).kind == kind
    assert "?" not in bench.comment(job)


def test_an_update_carries_only_what_changed_and_withdraws_what_is_over():
    bench, publisher = Bench(node("n1"), policy={"backfill_depth": 1}), ReasonPublisher()

    def update():
        publisher.outdate()
        return publisher.update(bench.cycle())

    running = bench.start(procs=4, walltime="1:00:00")
    first, second, _ = (bench.submit(procs=4) for _ in range(3))
    said = update()
    assert ([r.kind for r in said.by_shape.values()], list(said.by_job)) == (
        ["nodes_busy"],
        [first],
    )
    bench.now += 60
    assert update() == PendingReasons()
    bench.finish(running)
    bench.schedule()
    assert update().by_job[first] is None
    assert list(publisher.complete().by_job) == [second]


def test_an_explanation_gives_the_place_in_line_and_the_parts_of_priority():
    bench = Bench(node("n1"), queue("express", {"Priority": 3}))
    bench.put(
        FairShareUsage("user", "ana", 30e6, EPOCH), FairShareUsage("user", "ben", 70e6, EPOCH)
    )
    bench.start(user="cy", procs=4, walltime="9:00:00")
    last = bench.submit("ben")
    job = bench.submit(queue="express", p=7, walltime="2:00:00")
    bench.now += HOUR
    found = bench.ask(Explain(job))
    assert (found.place, found.line, bench.ask(Explain(last)).place) == (1, 2, 2)
    expected = {"queue": 3000, "job": 7, "size": 0, "age": 60, "expansion": 200 * 55 / 120}
    assert found.points == pytest.approx(expected)
    (share,) = found.shares
    assert (share.name, share.target, round(share.percent)) == ("ana", 50, 30)
    assert bench.ask(Rank((job,))).positions[job].priority == pytest.approx(found.priority)


def test_the_only_user_of_a_new_cluster_has_all_of_its_use_and_is_not_over():
    bench = Bench(node("n1", 64))
    bench.start(walltime="9:00:00")
    job = bench.submit(procs=64, walltime="1:00:00")
    bench.now += HOUR
    found = bench.ask(Explain(job))
    assert (found.shares[0].percent, found.shares[0].points) == pytest.approx((100, 0))
    assert found.points["expansion"] > 0


def test_an_explanation_rules_on_every_node():
    big = {"properties": ("ib",), "memory": 64 * GB}
    bench = Bench(
        node("busy", 4, **big),
        node("dead", 4, down=True, **big),
        node("lean", 4, 8 * GB, properties=("ib",)),
        node("plain1"),
        node("plain2"),
        node("small", 2, **big),
        node("spare", 4, **big),
        node("taken", 4, **big),
        Reservation("class", ("taken",), 0, EPOCH + HOUR),
    )
    bench.start(nodes="busy:ppn=2")
    node_reasons = bench.ask(Explain(bench.submit(nodes="2:ppn=3:ib", mem="20gb"))).node_reasons
    assert {each.nodes: words(each.reason).cause for each in node_reasons} == {
        ("spare",): "room for it, or for a part of it",
        ("busy",): "busy: too few slots are free (it needs 3)",
        ("taken",): "closed to it by reservation class",
        ("dead",): "down",
        ("lean",): "less memory than the 10gb that it needs",
        ("small",): "too small: np=2, and it needs 3",
        ("plain1", "plain2"): "without the property ib",
    }


def test_estimates_reach_past_the_backfill_reservations_and_say_how_sure_they_are():
    bench = Bench(node("n1", 1), policy={"backfill_depth": 2})
    bench.start(walltime="1:00:00")
    jobs = [bench.submit(walltime="1:00:00") for _ in range(400)]
    second, fifth, last = (bench.ask(Explain(jobs[n])).estimate for n in (1, 4, -1))
    assert second == Estimate(Certainty.BOOKED, EPOCH + 2 * HOUR)
    assert fifth == Estimate(Certainty.FORECAST, EPOCH + 5 * HOUR)
    assert last.certainty is Certainty.AT_LEAST
    assert fifth.start_at < last.start_at <= EPOCH + 400 * HOUR
    assert bench.ask(Rank((jobs[4],), estimates=True)).positions[jobs[4]].start_at == fifth.start_at


def test_no_time_is_made_up_behind_a_job_with_no_walltime():
    bench = Bench(node("n1", 1))
    bench.start()
    job = bench.submit()
    assert bench.ask(Explain(job)).estimate == Estimate(Certainty.OPEN_ENDED)
    assert bench.reason(job).kind == "nodes_busy"


def test_other_peoples_jobs_stay_private_and_questions_are_bounded():
    bench = Bench()
    job = bench.submit("ana")
    assert bench.ask(Explain(job), "ben", sees_all=False).code is Code.UNAUTHORIZED
    assert bench.ask(Rank((job,)), "ben", sees_all=False).positions == {}
    assert bench.ask(Explain(job), "ana", sees_all=False).place == 1
    assert bench.ask(Rank((job,) * (MAX_RANKED_JOBS + 1))).code is Code.INVALID_REQUEST


def test_an_update_can_wait_unless_a_waiting_shape_has_no_reason_yet():
    bench, publisher = Bench(node("n1")), ReasonPublisher()
    bench.start(procs=3, walltime="1:00:00")
    bench.submit(procs=4)
    assert not publisher.can_wait(bench.cycle())
    publisher.update(bench.cycle())
    bench.submit(procs=4)
    bench.submit(procs=1, walltime=60)  # It starts at once.
    assert publisher.can_wait(bench.cycle())
    bench.submit(procs=2)
    assert not publisher.can_wait(bench.cycle())
