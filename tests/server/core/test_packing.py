"""A packed job is the same job to everyone, and takes a small part of the room."""

import random
from datetime import UTC

import msgspec
import pytest
from msgspec.structs import replace

from tests.support.counting import bytes_held_by, lines_run_by
from tests.support.packing import new_packer, pack_all, run_packer, sample
from tests.support.server import ANA, BEN, ROOT, Server, directives, job, ref
from torsion.formats.torque.listings.job_layouts import Tabular
from torsion.formats.torque.listings.job_tables import DetailedTable
from torsion.formats.torque.listings.jobs import ListingOptions
from torsion.model.errors import Code
from torsion.model.job.task_definition import TaskDefinition
from torsion.protocol.client import requests
from torsion.protocol.client.history import FindJobs
from torsion.protocol.client.task_requests import BrowseJobs, ListTasks
from torsion.protocol.client.task_views import Status
from torsion.protocol.client.workload import ListWorkload
from torsion.protocol.envelopes import Incoming
from torsion.protocol.store.packs import Contents
from torsion.protocol.store.tables import FOLLOWED, PACK_TABLES, ROW_TYPES, Change, Table
from torsion.sched.state.cluster_view import ClusterView
from torsion.server import router
from torsion.server.core import packing, timers
from torsion.server.core.nodes import restore


@pytest.fixture
def server():
    """Has jobs of many kinds on two pages, of which some cannot be packed."""
    server = Server()
    server.qmgr("create queue other queue_type=e,enabled=t,started=t")
    for n in range(300):
        options = random.Random(n).choice(
            [{}, {}, {"hold": True}, {"queue": "other"}, {"array": "1-3"}, {"project": "größe"}]
        )
        server.ok(sample(n, **options), BEN if n % 7 == 0 else ANA)
        server.state.now += 0.25
    server.compose(TaskDefinition("echo own", "only"))
    server.submit(depend="afterok:2")
    server.submit(not_before=server.state.now + 9999)
    server.ok(replace(sample(999), environment={b"BIG": b"x" * 5000}))
    server.ok(sample(998, soft_limits={"NOFILE": 0xC1C1C100}))  # the bytes of a placeholder
    server.start(server.submit())
    return server


def answers(server):
    since = server.state.jobs[280].created_at
    queries = [
        requests.ListJobs(),
        requests.ListJobs(brief=True, members=True),
        requests.ListJobs(waiting_lines=True),
        requests.ListJobs(variables=True, cursor=(220, 0)),
        requests.ListJobs(where=requests.JobFilter(name="sample-17")),
        requests.ListJobs(where=requests.JobFilter(users=("ben",), states=("H",))),
        requests.Describe(),
        *(requests.ReadTrace(ref(number)) for number in (2, 3, 299, 301)),
        ListTasks(ref(301)),
        ListWorkload(),
        FindJobs(users=("ana",), unfinished=True, names=("sample-2*",)),
        BrowseJobs(owners=True),
        BrowseJobs(name="PLE-25"),
        BrowseJobs(users=("ben",), cursor=200),
        BrowseJobs(statuses=(Status.HELD,), queue="batch"),
        BrowseJobs(project="größe", since=since),
    ]
    return [server.query(query, who) for query in queries for who in (ROOT, BEN)]


def stored_view(server):
    return ClusterView(
        Change(table, key, msgspec.msgpack.decode(row, type=ROW_TYPES[table]))
        for table in FOLLOWED
        for key, row in reversed(server.rows[table].items())
    )


def queue_of(view):
    groups = view.job_queue.groups
    members = {user: view.fair_share._key("user", user).members for user in ("ana", "ben")}
    return (
        {shape: list(group.order_keys) for shape, group in groups.items()},
        members,
        {**view.jobs},
    )


def test_every_answer_is_the_same_once_jobs_are_packed_and_after_a_restart(server):
    before, queue = answers(server), queue_of(server.view)
    pack_all(server)

    assert len(server.state.jobs.rows) < 6
    assert answers(server) == before
    assert queue_of(server.view) == queue_of(stored_view(server)) == queue
    server.check()
    soft_state = server.state.soft_state
    server.restart()
    server.state.soft_state = soft_state
    assert server.state.jobs.packs.job_count > 300
    assert answers(server) == before


def test_the_tables_of_qstat_are_the_same_from_outlines(server):
    def tables():
        page = server.query(requests.ListJobs(members=True, outlines=True), BEN)
        view = ListingOptions(UTC, pro=False)
        return list(Tabular(DetailedTable(view, hosts=True, comments=True)).page(page, page.rows))

    before = tables()
    pack_all(server)
    assert tables() == before


def test_a_change_gives_the_store_the_job_back_with_its_trace_and_blobs(server):
    store = server.history_store
    uses, trace = +store.blob_uses, server.query(requests.ReadTrace(ref(2))).lines[:]
    pack_all(server)
    assert len(+store.blob_uses) < 10

    for number in list(server.state.jobs):
        server.ok(requests.DeleteJob(ref(number)), ROOT) if number != 302 else None
    assert +store.blob_uses == uses
    lines = server.query(requests.ReadTrace(ref(2))).lines
    assert lines[: len(trace)] == trace
    assert "deleted" in lines[len(trace)].text
    assert not any(server.rows[table] for table in PACK_TABLES)
    server.check()


def test_packed_jobs_start_in_the_same_order(server):
    def starts(server):
        order = []
        for _ in range(12):
            order += (runs := server.schedule())
            for run in runs:
                server.up(run, server.state.runs[str(run)].parts[0].node)
                server.end(run)
            pack_all(server) if server.state.jobs.packs.by_page else None
        return order

    twin = Server()
    twin.state, twin.rows = server._loaded(), {t: dict(r) for t, r in server.rows.items()}
    twin.state.soft_state, twin.view = server.state.soft_state, stored_view(server)
    twin._ids = iter(range(10**6, 10**7))
    pack_all(server)
    assert starts(server) == starts(twin)
    assert queue_of(server.view) == queue_of(stored_view(server))
    server.check()


@pytest.mark.parametrize("seed", range(4))
def test_the_scheduler_and_a_standby_follow_commits_of_many_changes(seed):
    def delete(number):
        state = server.state
        router.handle(state, Incoming("head", request(requests.DeleteJob(ref(number)))))
        timers.archive(state)

    def hold_or_release(number):
        body = dice.choice([requests.HoldJob, requests.ReleaseJob])(ref(number))
        router.handle(server.state, Incoming("head", request(body)))

    def submit(number):
        router.handle(server.state, Incoming("head", request(job(f"walltime={1 + number % 2}"))))

    def pack(_):
        rows = server.state.jobs.rows.values()
        waiting = [Contents(each, [], {}) for each in rows if packing.only_waits(each)]
        packing.pack_page(server.state, 0, waiting)

    def request(body):
        return requests.Request(dice.randbytes(8).hex(), "c", ANA, body)

    dice, server = random.Random(seed), Server()
    server.qmgr("set server keep_completed=0")
    standby, view = server._loaded(), server.view
    for _ in range(100):
        for step in dice.choices([delete, hold_or_release, submit, pack], [3, 1, 2, 2], k=5):
            step(dice.choice([*server.state.jobs, 1]))
        changes = server.state.take().commit.changes
        view.apply(each for each in changes if each.table in FOLLOWED)
        for change in changes:
            standby.apply(change.table, change.key, change.row)
        standby.count_packed()

        jobs = server.state.jobs
        assert (standby.jobs, standby.jobs.requests_by_digest) == (jobs, jobs.requests_by_digest)
        assert standby.index.total_memory == server.state.index.total_memory
        fresh = ClusterView(Change(Table.JOBS, each.key, each) for each in jobs.values())
        assert queue_of(view) == queue_of(fresh)


def test_a_change_that_is_undone_leaves_the_job_in_its_pack():
    server = Server()
    numbers = [server.submit(name=name) for name in "ab"]
    pack_all(server)
    state = server.state
    with pytest.raises(ZeroDivisionError), state.atomic():  # noqa: PT012
        for number in numbers:
            state.put(replace(state.jobs[number], holds="u"))
        assert not state.jobs.requests
        _ = 1 / 0
    assert (state.pending, state.jobs.rows, state.jobs[2].holds) == (0, {}, "")
    server.check()


def test_a_job_that_changes_while_its_contents_are_read_is_left_alone():
    server = Server()
    contents = server.history_store.contents(server.state.jobs[server.submit()])
    server.ok(requests.HoldJob(ref(1)))
    packing.pack_page(server.state, 0, [contents])
    assert server.state.jobs.rows[1].holds == "u"


def test_qalter_merges_variables_with_those_in_the_pack(server):
    pack_all(server)
    server.ok(requests.AlterJob(ref(2), environment={b"MORE": b"1"}))
    listing = server.query(requests.ListJobs(jobs=(ref(2),), variables=True))
    [variables] = listing.environments.values()
    assert (variables[b"N"], variables[b"MORE"]) == (b"1", b"1")


def test_limits_and_singletons_count_packed_jobs():
    server = Server()
    for _ in range(3):
        server.submit(name="nightly")
    pack_all(server)
    assert "3" in server.refused(requests.Configure(directives("delete queue batch")), ROOT).detail

    assert "3" in server.comment(server.submit(name="nightly", depend="singleton"))
    server.qmgr("set server max_queued = [u:ana=5]")
    server.submit()
    pack_all(server)
    assert server.refused(job()).code is Code.USER_QUEUE_FULL
    server.ok(requests.DeleteJob(ref(3)))
    assert "2" in server.comment(4)
    server.submit()


def test_a_singleton_finds_its_nearest_namesake_among_rows_and_packed_jobs():
    server = Server()
    for n in range(1, 600):
        server.submit(name="nightly" if n % 100 < 2 else f"other-{n}", who=BEN if n > 500 else ANA)
    pack_all(server)
    server.ok(requests.HoldJob(ref(400)))
    last = server.submit(name="nightly", depend="singleton")
    namesakes, jobs = server.state.index.namesakes, server.state.jobs
    assert [namesakes.behind(jobs[n]) for n in (1, 101, 301, 400, 500)] == [
        100,
        200,
        400,
        401,
        last,
    ]

    for ahead in (500, 401, 400, 301, 300, 201, 200, 101, 100, 1):
        assert jobs[last].dependencies[0].job == ahead
        server.ok(requests.DeleteJob(ref(ahead)))
        pack_all(server)
    assert jobs[last].eligible


def test_the_first_singleton_does_not_visit_every_packed_job(monkeypatch):
    server = long_queue(monkeypatch, 2500)
    assert lines_run_by(lambda: server.submit(name="nightly", depend="singleton")) < 2500


def test_a_job_that_is_packed_leaves_the_index_of_namesakes():
    server = Server()
    server.submit(name="nightly", depend="singleton")
    for n in range(100):
        server.submit(name=f"other-{n}")
    pack_all(server)
    assert len(server.state.index.namesakes._unfinished) == len(server.state.jobs.rows) < 10


def test_large_variables_count_against_the_quota_as_before():
    server = Server()
    for n in range(20):
        own = replace(sample(n), environment={b"OWN": b"%8192d" % n}, script=b"#" * 8192)
        server.ok(own)
    before = server.state.index.stored_bytes["ana"]
    pack_all(server)
    assert len(server.state.jobs.requests) == 1
    assert 0.99 * before < server.state.index.stored_bytes["ana"] <= before
    server.ok(requests.HoldJob(ref(5)))
    server.check()


def test_a_script_that_jobs_share_does_not_count_for_each_when_they_come_one_by_one():
    server = Server()
    packer = new_packer(server)
    for n in range(10):
        server.ok(replace(sample(n), script=b"#" * 8192))
        pack_all(server, packer)
    assert (server.state.jobs.rows, server.state.index.stored_bytes["ana"]) == ({}, 2 * 8192)


def test_the_jobs_of_a_queue_that_becomes_a_routing_queue_are_routed(server):
    pack_all(server)
    server.qmgr("set queue other queue_type=r,route_destinations=batch")
    run_packer(server)
    server.wait(1)
    assert {job.queue for job in server.state.jobs.values()} == {"batch"}


def test_a_pack_that_most_jobs_have_left_is_written_again(server):
    pack_all(server)
    for number in range(3, 200):
        server.ok(requests.DeleteJob(ref(number)), ROOT)
    before = answers(server)
    pack_all(server)
    assert (server.rows[Table.GAPS], len(server.state.jobs.packs.by_page[0].slots)) == ({}, 58)
    assert answers(server) == before


def test_a_restore_holds_every_job_in_several_commits_although_it_is_interrupted(
    monkeypatch, server
):
    monkeypatch.setattr(restore, "_HELD_AT_ONCE", 100)
    pack_all(server)
    server.restart(restored="backup")
    assert sum("o" in each.holds for each in server.state.jobs.values()) == 100
    server.restart()
    while restore.hold_more_jobs(server.state):
        server._commit()
    assert all("o" in each.holds for each in server.state.jobs.values())
    server.check()


def test_a_request_is_carried_out_once_while_its_receipt_is_packed():
    server = Server()
    ids = [server.ask(job(), request_id=f"r{n}").id for n in range(20)]
    pack_all(server)
    assert len(server.rows[Table.RECEIPTS]) < 6
    server.restart()
    assert [server.ask(job(), request_id=f"r{n}").id for n in range(20)] == ids

    server.wait(timers.RECEIPT_SECONDS + 60)
    assert not server.rows[Table.RECEIPT_PACKS]
    assert server.ask(job(), request_id="r0").id not in ids


def test_a_short_queue_and_jobs_that_have_just_come_are_not_packed(monkeypatch, server):
    run_packer(server)
    assert not server.state.jobs.packs.by_page
    monkeypatch.setattr(packing, "LONG_QUEUE", 100)
    latest = server.submit("walltime=60")
    run_packer(server)
    assert (latest in server.state.jobs.rows, 2 in server.state.jobs.rows) == (True, False)


def long_queue(monkeypatch, count):
    monkeypatch.setattr(packing, "LONG_QUEUE", 0)
    monkeypatch.setattr(packing, "RECEIPTS_PER_PACK", 100)
    server, rng = Server(), random.Random(1)
    for n in range(count):
        server.state.now += 0.001
        request = sample(n, f"walltime={rng.randint(1, 5)}:00")
        server.ask(request, rng.choice([ANA, BEN]), request_id=rng.randbytes(16).hex())
    server.state.now += packing.SETTLED_SECONDS
    run_packer(server)
    return server


def test_each_further_job_takes_few_bytes_and_little_work_at_a_restart(monkeypatch):
    def costs(server):
        store = server.history_store
        stored = sum(len(row) for rows in server.rows.values() for row in rows.values())
        assert [*+store.blob_uses, *filter(None, store._traces.values())] == []
        held = bytes_held_by(server._loaded), bytes_held_by(lambda: stored_view(server))
        return stored, *held, lines_run_by(server._loaded)

    small, large = costs(long_queue(monkeypatch, 500)), costs(long_queue(monkeypatch, 2500))
    stored, in_server, in_scheduler, lines = (
        (b - a) / 2000 for a, b in zip(small, large, strict=True)
    )
    assert stored < 180
    assert in_server < 300
    assert in_scheduler < 60
    assert lines < 10
