"""The server's work for a job, in lines, commits and messages, against all else that it holds."""

import asyncio
from itertools import count

import msgspec
import pytest

from tests.support.counting import bytes_held_by, lines_run_by
from tests.support.server import ANA, Server, job, ref
from torsion.bus.store import commit_commands
from torsion.model.job.job import Job
from torsion.model.job.spec import MAX_SCRIPT_BYTES
from torsion.protocol.client.requests import ListJobs, Request
from torsion.protocol.envelopes import Incoming
from torsion.protocol.mom import AckObit, PartReport, StartRun
from torsion.protocol.store.tables import Table
from torsion.server import router
from torsion.server.committer import GroupCommitter
from torsion.server.core.interning import JobInterner

_ids = count()


def cluster(nodes=2, held=0, running=0):
    lines = [f"n{n} np=4\n" for n in range(1, nodes + 1)]
    server = Server("".join(lines) + f"other np={running or 4}\n")
    server.qmgr("set server keep_completed=0")
    for _ in range(running):
        server.start(server.submit("nodes=other"))
    for _ in range(held):
        server.submit(hold=True)
    return server


def live_and_leave(server):
    number = server.submit()
    [run] = server.schedule()
    server.up(run, "n1")
    server.beat("n1", [PartReport(run, "spool-n1", up=True)])
    server.query(ListJobs(jobs=(ref(number),)))
    server.end(run)
    server.wait(0, silent=[*server.state.nodes, "scheduler"])
    assert number not in server.state.jobs


def submit_without_committing(server, jobs):
    for _ in range(jobs):
        request = Request(f"later-{next(_ids)}", "c", ANA, job())
        router.handle(server.state, Incoming("head", request), router.NOTHING_PREFETCHED)


@pytest.mark.parametrize("larger", [{"nodes": 500}, {"held": 2000}, {"running": 1000}])
def test_a_job_costs_the_same_in_a_far_larger_cluster(larger):
    def cost(server):
        live_and_leave(server)  # which fills the caches
        return lines_run_by(lambda: live_and_leave(server))

    assert cost(cluster(**larger)) < 1.05 * cost(cluster())


def test_a_job_takes_five_commits_and_two_orders_and_heartbeats_take_none():
    server = cluster()
    before = server.commits
    live_and_leave(server)
    server.wait(60)
    assert server.commits - before == 5
    assert [type(order) for _, order in server.orders] == [StartRun, AckObit]


def test_a_commit_of_many_jobs_has_one_command_for_each_and_a_few_for_all():
    server = cluster()
    submit_without_committing(server, 500)
    commit = server.state.take().commit
    rows = commit_commands.of_rows((each.table, each.key, b"row") for each in commit.changes)
    assert len([*rows, *commit_commands.of_writes(commit.writes, "head", ["head"])]) <= 500 + 6


def test_jobs_that_are_alike_take_half_the_memory_and_stay_equal():
    server = Server()
    for n in range(1000):
        server.submit("nodes=1,walltime=60", name=f"sample-{n}", workdir=f"/home/ana/{n // 100}")

    def decoded():
        return (msgspec.msgpack.decode(row, type=Job) for row in server.rows[Table.JOBS].values())

    def shared():
        return list(map(JobInterner().shared, decoded()))

    assert shared() == list(decoded())
    assert bytes_held_by(shared) < bytes_held_by(lambda: list(decoded())) / 2


class SlowDisk:
    """Stands in for Redis, the channels and the log. A commit lasts until `synced` is set."""

    def __init__(self):
        self.began, self.synced = asyncio.Event(), asyncio.Event()
        self.jobs_in_commits, self.sent = [], []

    async def commit(self, commit, digests):
        self.jobs_in_commits.append(sum(each.table is Table.JOBS for each in commit.changes))
        self.began.set()
        await self.synced.wait()
        return {}

    async def blobs(self, digests):
        return {}

    async def send(self, envelopes):
        self.sent += envelopes

    def write_all(self, lines):
        list(lines)


def test_what_arrives_during_a_commit_shares_the_next_and_nobody_is_told_early():
    async def story():
        server, disk = cluster(), SlowDisk()
        committer = GroupCommitter(server.state, disk, disk, disk, disk, lambda: None)
        running = asyncio.create_task(committer.run())
        for _ in range(101):
            submit_without_committing(server, 1)
            await committer.submit()
            await disk.began.wait()
        assert disk.sent == []
        disk.synced.set()
        await committer.flush()
        running.cancel()
        assert (disk.jobs_in_commits, len(disk.sent)) == ([1, 100], 101)

    asyncio.run(story())


def test_a_large_script_ends_what_one_commit_takes():
    async def story():
        server, disk = cluster(), SlowDisk()
        committer = GroupCommitter(server.state, disk, disk, disk, disk, lambda: None)
        running = asyncio.create_task(committer.run())
        disk.synced.set()
        for number in range(3):
            large = msgspec.structs.replace(job(), script=bytes(MAX_SCRIPT_BYTES - number))
            request = Request(f"large-{number}", "c", ANA, large)
            router.handle(server.state, Incoming("head", request))
            await committer.submit()
        await committer.flush()
        running.cancel()
        assert disk.jobs_in_commits == [1, 1, 1]

    asyncio.run(story())
