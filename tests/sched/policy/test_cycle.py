import pytest
from msgspec.structs import replace

from tests.support.scheduling import GB, Bench, node, nodes, queue, settings
from torsion.model.cluster.fair_share_usage import FairShareUsage
from torsion.model.cluster.reservation import Reservation
from torsion.model.job.dependency import Dependency

HOUR = 3600


def order_on_one_slot(bench):
    started = []
    while jobs := bench.schedule():
        started += jobs
        bench.finish(*jobs)
    return started


def test_queue_priority_goes_before_p_and_p_before_arrival():
    bench = Bench(node("n1", 1), queue("express", {"Priority": 2}))
    first, keen, express, meek = (
        bench.submit(),
        bench.submit(p=1023),
        bench.submit(queue="express"),
        bench.submit(p=-1),
    )
    assert order_on_one_slot(bench) == [express, keen, first, meek]


def test_age_makes_up_for_a_lower_p_in_the_end():
    bench = Bench(node("n1", 1))
    old = bench.submit(p=-100)
    bench.now += 2 * HOUR
    young = bench.submit()
    assert order_on_one_slot(bench) == [old, young]


def test_a_short_job_gains_faster_by_waiting_but_does_not_overtake_on_arrival():
    for waited, short_first in ((240, False), (HOUR, True)):
        bench = Bench(node("n1", 1))
        long = bench.submit(walltime="24:00:00")
        bench.now += 60
        short = bench.submit(walltime="10:00")
        bench.now += waited
        assert order_on_one_slot(bench) == ([short, long] if short_first else [long, short])


def test_the_size_weight_favours_wide_jobs():
    bench = Bench(node("n1"), policy={"priority_size_weight": 10})
    bench.submit()
    wide = bench.submit(procs=4)
    assert bench.schedule() == [wide]


def test_qorder_swaps_two_jobs_of_one_shape():
    bench = Bench(node("n1", 1))
    first, second = bench.submit(), bench.submit()
    bench.change(first, rank=second)
    bench.change(second, rank=first)
    assert order_on_one_slot(bench) == [second, first]


@pytest.mark.parametrize(("days_ago", "first"), [(0, "ben"), (70, "ana")])
def test_past_use_lowers_priority_and_fades(days_ago, first):
    bench = Bench(node("n1", 1))
    bench.put(
        FairShareUsage("user", "ana", 100 * HOUR, bench.now - days_ago * 86400),
        FairShareUsage("user", "ben", 10 * HOUR, bench.now),
    )
    jobs = {user: bench.submit(user) for user in ("ana", "ben")}
    assert bench.schedule() == [jobs[first]]


def test_slots_that_are_free_together_are_dealt_out_in_turn():
    bench = Bench(*nodes(2, 4))
    ana, ben = bench.submit("ana", array="1-100"), bench.submit("ben", array="1-100")
    assert sorted(bench.schedule()) == [ana] * 4 + [ben] * 4


def test_fair_share_never_leaves_a_slot_idle():
    bench = Bench(node("n1"), policy={"fairshare_user_target.ana": 0})
    bench.put(FairShareUsage("user", "ana", 1e9, bench.now))
    bench.submit(array="1-9")
    assert len(bench.schedule()) == 4


@pytest.mark.parametrize(
    "fields", [{"holds": "u"}, {"deferred": True}, {"dependencies": (Dependency("afterok", 9),)}]
)
def test_a_job_that_is_not_eligible_waits_and_holds_nobody_up(fields):
    bench = Bench(node("n1"))
    job = bench.submit(procs=4)
    before = bench.cluster.jobs[job]
    bench.change(job, **fields)
    bench.finish(bench.start())
    bench.put(before)
    assert bench.schedule() == [job]


@pytest.mark.parametrize(
    ("off", "on"),
    [
        (settings({"scheduling": False}), settings()),
        (queue(values={"started": False}), queue()),
        (queue(values={"queue_type": "Route"}), queue()),
        (node("n1", offline=True), node("n1")),
        (node("n1", down=True), node("n1")),
    ],
)
def test_nothing_starts_while_something_on_the_way_is_switched_off(off, on):
    bench = Bench(node("n1"), off)
    job = bench.submit()
    assert bench.schedule() == []
    bench.put(on)
    assert bench.schedule() == [job]


def test_an_array_starts_its_lowest_members_up_to_its_own_limit():
    bench = Bench(*nodes(2, 4))
    bench.submit(array="5-1000000%3")
    assert [each.member for each in bench.cycle().placements] == [5, 6, 7]
    bench.schedule()
    assert bench.schedule() == []


def test_a_proposal_that_the_server_refuses_leaves_no_trace():
    bench = Bench(*nodes(2, 4), policy={"max_user_run": 3})
    bench.submit(array="1-9")
    assert bench.cycle().placements == bench.cycle().placements != []


@pytest.mark.parametrize(("pack", "second"), [({}, "n1"), ({"node_pack": False}, "n2")])
def test_jobs_are_packed_unless_node_pack_is_false(pack, second):
    bench = Bench(node("n10"), node("n2"), node("n1"), policy=pack)
    assert [bench.where(bench.start()) for _ in range(2)] == [{"n1": 1}, {second: 1}]


def test_gpu_and_large_memory_nodes_are_used_last_but_are_used():
    bench = Bench(node("a", gpus=1), node("b", memory=512 * GB), node("c"), node("d"))
    assert bench.where(bench.start(nodes="1:gpus=1")) == {"a": 1}
    assert [bench.where(bench.start(ncpus=3)) for _ in range(4)] == [{n: 3} for n in "cdba"]


def test_a_queue_is_tied_to_its_nodes_whatever_the_job_says():
    tied = queue("gpu", {"resources_default.neednodes": "a100"})
    bench = Bench(node("n1", properties=("ib",)), node("n2", properties=("a100", "ib")), tied)
    assert bench.where(bench.start(queue="gpu", neednodes="ib")) == {"n2": 1}


def test_a_job_stays_off_the_nodes_where_it_could_not_start():
    bench = Bench(*nodes(2, 4))
    job = bench.submit()
    bench.change(job, avoid=("n1",), shape="avoiding n1")
    bench.schedule()
    assert bench.where(job) == {"n2": 1}


def test_an_exclusive_job_waits_for_an_empty_node_and_keeps_it():
    bench = Bench(node("n1"))
    other = bench.start()
    alone = bench.submit(place="excl")
    bench.submit()
    assert bench.schedule() == []
    bench.finish(other)
    assert (bench.schedule(), bench.schedule()) == ([alone], [])
    bench.put(node("n1", 8))
    assert bench.schedule() == []


def test_a_node_that_shrinks_under_its_jobs_takes_no_more():
    bench = Bench(node("n1"))
    first, second = bench.start(ncpus=2), bench.start()
    bench.put(node("n1", 2))
    job = bench.submit()
    bench.finish(second)
    assert bench.schedule() == []
    bench.finish(first)
    assert bench.schedule() == [job]


def blocked_wide_job(**policy):
    bench = Bench(*nodes(2, 4), policy=policy)
    running = bench.start(procs=6, walltime="1:00:00")
    return bench, running, bench.submit(nodes="2:ppn=4", walltime="1:00:00")


def test_only_a_job_that_ends_in_time_is_backfilled():
    bench, _, _ = blocked_wide_job()
    bench.submit(walltime="1:00:01")
    bench.submit()
    short = bench.submit(walltime="1:00:00")
    assert [(each.job, each.backfilled) for each in bench.cycle().placements] == [(short, True)]


def test_with_no_backfill_depth_whatever_fits_starts():
    bench, _, _ = blocked_wide_job(backfill_depth=0)
    bench.start(walltime="9:00:00")


def test_extending_a_running_job_widens_the_gap_before_the_wide_one():
    bench, running, _ = blocked_wide_job()
    job = bench.submit(walltime="2:00:00")
    spec = bench.cluster.jobs[running].spec
    longer = replace(spec, resources=spec.resources | {"walltime": "03:00:00"})
    bench.change(running, spec=longer, shape="longer")
    assert bench.schedule() == [job]


def test_a_run_past_its_walltime_keeps_its_slots_and_the_wide_job_its_place():
    bench, _, _ = blocked_wide_job()
    bench.now += 2 * HOUR
    bench.submit(walltime="1:00")
    assert bench.schedule() == []


def test_a_stream_of_jobs_without_walltime_does_not_starve_a_wide_one():
    bench, running = Bench(*nodes(3, 4)), []
    for _ in range(12):
        bench.now += 1
        running.append(bench.start())
    running = [running[4 * (n % 3) + n // 3] for n in range(12)]  # the nodes take turns to free one
    wide = bench.submit(nodes="1:ppn=4")
    bench.submit(array="1-1000")
    for job in running:
        bench.now += 60
        bench.finish(job)
        bench.schedule()
    assert bench.where(wide) == {"n1": 4}
    assert len(bench.cluster.runs) == 9


def test_a_job_that_waits_for_a_dead_node_holds_nobody_up():
    bench = Bench(node("n1"), node("n2", down=True), policy={"backfill_depth": 1})
    bench.submit(nodes="2:ppn=4")
    bench.start()
    bench.submit(ncpus=4)
    bench.submit()
    assert bench.schedule() == [], "the one place should have gone to the job that can run"


@pytest.mark.parametrize("on_queue", [False, True])
@pytest.mark.parametrize(
    ("limit", "most", "started"),
    [
        ("max_running", 2, 2),
        ("max_running", 0, 0),
        ("max_user_run", 2, 6),
        ("max_group_run", 2, 4),
        ("max_running_slots", 7, 3),
        ("max_user_slots", 3, 3),
        ("max_group_slots", 6, 6),
        ("resources_available.ncpus", 10, 5),
        ("resources_available.nodect", 4, 4),
        ("resources_available.mem", "7gb", 7),
        ("resources_available.gpus", 1, 1),
        ("resources_available.matlab", 5, 2),
    ],
)
def test_limits_hold(limit, most, started, on_queue):
    limited = (queue(values={limit: most}),) if on_queue else (settings({limit: most}),)
    bench = Bench(node("n1", 64, gpus=64), queue("other"), *limited)
    for user, group in (("ana", "x"), ("ben", "x"), ("cy", "y")):
        bench.submit(user, group=group, array="1-4", nodes="1:ppn=2:gpus=1", mem="1gb", matlab=2)
    assert (len(bench.schedule()), bench.schedule()) == (started, [])
    if on_queue:
        bench.start(queue="other", ncpus=8, gpus=1, mem="9gb", matlab=9)


def test_a_new_limit_counts_the_jobs_that_already_run():
    bench = Bench(node("n1"))
    first, _ = bench.start(), bench.start()
    bench.put(settings({"max_user_run": 2}))
    third = bench.submit()
    assert bench.schedule() == []
    bench.finish(first)
    assert bench.schedule() == [third]


def test_licences_are_kept_for_a_job_that_needs_many():
    bench = Bench(node("n1", 8), policy={"resources_available.matlab": 3})
    bench.start(matlab=1, walltime="1:00:00")
    bench.submit(gres="MATLAB:3", walltime="1:00:00")
    bench.submit(matlab=1, walltime="2:00:00")
    bench.start(matlab=1, walltime="30:00")


def test_jobs_run_up_to_maintenance_and_again_after_it():
    bench = Bench(node("n1"))
    bench.put(Reservation("repair", ("n1",), bench.now + HOUR, bench.now + 2 * HOUR))
    late, endless = bench.submit(walltime="1:00:01"), bench.submit()
    bench.finish(bench.start(walltime="1:00:00"))
    bench.now += 1.5 * HOUR
    assert bench.schedule() == []
    bench.now += 0.5 * HOUR
    assert bench.schedule() == [late, endless]


@pytest.mark.parametrize(
    "admitted", [{"users": ("ben",)}, {"groups": ("x",)}, {"accounts": ("y",)}, {"queues": ("z",)}]
)
def test_a_reservation_admits_those_that_it_lists(admitted):
    bench = Bench(node("n1"), queue("z"), Reservation("class", ("n1",), 0, **admitted))
    bench.submit("ana", procs=4)
    bench.start(user="ben", group="x", account="y", queue="z")


def test_a_bound_job_waits_for_its_reservation_and_stays_inside():
    bench = Bench(*nodes(2, 4))
    bench.put(Reservation("class", ("n2",), bench.now + HOUR, bench.now + 2 * HOUR, ("ana",)))
    job = bench.submit(advres="class", walltime="30:00", array="1-8")
    assert bench.schedule() == []
    bench.now += HOUR
    assert bench.schedule() == [job] * 4
    assert bench.where(job) == {"n2": 1}
