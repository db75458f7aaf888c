"""Jobs are refused before they use up the head's memory, and no user can take all of it."""

import os

import psutil
import pytest
from msgspec.structs import replace

from tests.support.server import ANA, BEN, composed, job, ref
from torsion.model.job.spec import Identity
from torsion.model.job.task_definition import TaskDefinition
from torsion.protocol.client.replies import Refusal
from torsion.protocol.client.requests import AlterJob, DeleteJob
from torsion.protocol.client.task_requests import Requeue
from torsion.server.core.jobs import retention
from torsion.server.core.submit import quota
from torsion.server.memory import head_memory

MB = 1 << 20


@pytest.fixture
def server(server):
    server.state.memory_bytes = 128 * MB  # of which jobs may have 4
    return server


def fill(server, make=job, who=ANA):
    taken = 0
    while not isinstance(result := server.ask(make(), who), Refusal):
        taken += 1
    assert "the head's memory, 128 MB, leaves 4 MB for jobs" in result.detail
    return taken


def test_each_user_leaves_room_for_the_next_and_together_they_stay_within_the_bound(server):
    users = [Identity(f"user{n}", 2000 + n, "lab") for n in range(6)]
    assert [fill(server, who=user) for user in users] == [383, 95, 23, 5, 1, 0]


@pytest.mark.parametrize(
    ("make", "most"),
    [
        (lambda: replace(job(), script=os.urandom(4000)), 160),
        (lambda: job(account=os.urandom(8).hex()), 220),
        (lambda: replace(job(), script=os.urandom(100_000)), 10),
        (lambda: replace(job(), environment={b"A": os.urandom(2000).hex().encode()[:3900]}), 160),
        (lambda: job(depend="afterok" + ":1" * 1000), 3),
        (lambda: composed(*[TaskDefinition("true")] * 100), 18),
    ],
)
def test_larger_jobs_fill_it_sooner(server, make, most):
    server.submit(who=BEN)
    assert most / 2 < fill(server, make) <= most


def test_a_full_head_still_ends_deletes_and_alters_jobs_and_then_takes_more(server):
    server.finish(server.submit(), 1)
    server.wait(300)
    fill(server)
    server.state.memory_bytes //= 2
    server.restart()
    assert "memory" in server.refused(Requeue(ref(1))).detail
    assert "memory" in server.refused(AlterJob(ref(2), environment={b"A": b"x" * 9000})).detail
    server.ok(AlterJob(ref(2), fields={"priority": 1}))
    server.finish(2)
    for number in range(3, 300):
        server.ok(DeleteJob(ref(number)))
    server.wait(305)
    server.submit()


@pytest.mark.parametrize(("memory", "history", "jobs"), [(1024, 128, 383), (16384, 512, 13055)])
def test_the_history_and_the_jobs_fit_the_head_together(server, memory, history, jobs):
    server.state.memory_bytes = memory * MB
    assert retention.history_budget(server.state) == history * MB
    assert quota.memory_for_jobs(server.state, memory * MB) // MB == jobs
    server.qmgr("set server history_megabytes = 600")
    assert retention.history_budget(server.state) == 600 * MB


@pytest.mark.parametrize(
    ("membership", "files", "memory"),
    [
        ("0::/a/b", {"a/b/memory.max": "max", "a/memory.max": "5000\n"}, 5000),
        ("0::/", {"memory.max": "6000\n"}, 6000),
        ("4:memory:/docker/1\n0::/", {"memory/memory.limit_in_bytes": "7000\n"}, 7000),
        ("4:memory:/a", {"memory/a/memory.limit_in_bytes": str(1 << 62)}, None),
        ("0::/a", {}, None),
    ],
)
def test_the_heads_memory_is_the_least_of_the_machines_and_its_cgroups(
    tmp_path, membership, files, memory
):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert head_memory(tmp_path) == (memory or psutil.virtual_memory().total)


def test_a_small_head_purges_none_of_the_history_that_it_finds(server):
    server.state.memory_bytes, server.state.loaded_history_bytes = 1024 * MB, 300 * MB
    assert retention.history_budget(server.state) == 300 * MB
