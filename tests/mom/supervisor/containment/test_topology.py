"""Choosing cores, on the kernel's files for machines that number their threads differently."""

import fcntl
import multiprocessing
import os
import random

import pytest
from msgspec.structs import replace

from tests.mom.gpus.made_up import write
from tests.mom.orders import start
from torsion.model.job.run import Part
from torsion.mom.launch.launch_spec import launch_spec_of
from torsion.mom.node.node_config import NodeConfig
from torsion.mom.supervisor.containment.core_locks import CoreLocks
from torsion.mom.supervisor.containment.topology import Core, choose, read_cores
from torsion.protocol.supervisor import GivenGpu

MACHINES = {
    "siblings far apart": [Core(n // 8, n // 8, (n, n + 16)) for n in range(16)],
    "sockets in turn": [Core(n % 2, n % 2, (n, n + 16)) for n in range(16)],
    "four nodes a socket": [Core(n // 16, n // 4, (n, n + 32)) for n in range(32)],
    "four threads in a row": [
        Core(n // 4, n // 4 * 8, tuple(range(4 * n, 4 * n + 4))) for n in range(8)
    ],
    "two kinds of core": [Core(0, 0, (2 * n, 2 * n + 1)) for n in range(6)]
    + [Core(0, 0, (n,)) for n in range(12, 20)],
}


def mask(threads):
    digits = f"{sum(1 << thread for thread in threads):016x}"
    return f"{digits[:8]},{digits[8:]}\n"


def lay_out(root, cores):
    system = root / "sys/devices/system"
    for core in cores:
        for thread in core.threads:
            facts = {"thread_siblings": mask(core.threads), "physical_package_id": core.socket}
            write(system / f"cpu/cpu{thread}/topology", **facts)
    for node in {core.numa_node for core in cores}:
        threads = [each for core in cores if core.numa_node == node for each in core.threads]
        write(system / f"node/node{node}", cpumap=mask(threads))


def flat(slots):
    return {thread for slot in slots for thread in slot}


def used(cores, slots, level):
    return {getattr(core, level) for core in cores if flat(slots) & set(core.threads)}


@pytest.mark.parametrize("cores", MACHINES.values(), ids=MACHINES)
def test_the_layout_is_read_from_the_kernels_files(tmp_path, cores):
    lay_out(tmp_path, cores)
    assert list(read_cores(str(tmp_path), frozenset(flat(c.threads for c in cores)))) == cores


def test_only_allowed_threads_count_and_missing_files_mean_no_siblings(tmp_path):
    lay_out(tmp_path, MACHINES["siblings far apart"])
    found = read_cores(str(tmp_path), frozenset({0, 16, 17, 99}))
    assert [core.threads for core in found] == [(0, 16), (17,), (99,)]


@pytest.mark.parametrize("cores", MACHINES.values(), ids=MACHINES)
def test_slots_that_count_cores_are_whole_cores_on_the_fewest_sockets(cores):
    chance, jobs = random.Random(1), []
    for _ in range(200):
        taken, count = flat(map(flat, jobs)), chance.randint(1, len(cores) * 2 // 3)
        free = [core.socket for core in cores if taken.isdisjoint(core.threads)]
        slots = choose(cores, taken, count, len(cores))
        assert len(slots) == (count if count <= len(free) else 0)
        if not slots:
            jobs.pop(chance.randrange(len(jobs)))
            continue
        assert set(slots) <= {core.threads for core in cores}
        assert not flat(slots) & taken
        assert len(used(cores, slots, "socket")) == 1 + (count > max(map(free.count, free)))
        jobs.append(slots)


def test_slots_that_count_threads_fill_cores_before_they_split_another():
    cores = MACHINES["siblings far apart"]
    assert choose(cores, set(), 4, 32) == [(0,), (16,), (1,), (17,)]
    assert choose(cores, {0}, 1, 32) == [(16,)]
    assert choose(cores, {0}, 3, 32) == [(1,), (17,), (16,)]


def test_a_job_stays_in_one_numa_node_and_goes_beside_its_gpus():
    cores = MACHINES["four nodes a socket"]

    def nodes(count, taken=(), near=()):
        return used(cores, choose(cores, set(taken), count, 32, near), "numa_node")

    assert nodes(4, taken={0}) == {1}
    assert nodes(3, taken={4}) == {1}
    assert nodes(2, near={6}) == {6}
    assert nodes(2, near={1, 6}) == {1, 6}
    assert nodes(6, near={6}) == {4, 6}
    assert nodes(2, taken={24, 25, 26, 27}, near={6}) == {4}


@pytest.fixture
def claim(tmp_path, monkeypatch):
    """Claims cores in a new process, which holds them until `claim.end` kills it."""
    lay_out(tmp_path, MACHINES["siblings far apart"])
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(32)))
    holders = []

    def hold(spec, pipe):
        pipe.send(CoreLocks().claim(spec))
        pipe.recv()

    def claim(*slots, home="/pbs", **changes):
        order = replace(start(parts=(Part("node1", slots),)), node_slots=16)
        spec = launch_spec_of(NodeConfig("node1", home), order)
        spec = replace(spec, cores_file=f"{tmp_path}/locks", hardware_root=str(tmp_path), **changes)
        ours, theirs = multiprocessing.Pipe()
        holders.append(
            multiprocessing.get_context("fork").Process(target=hold, args=(spec, theirs))
        )
        holders[-1].start()
        return ours.recv()

    def end(index):
        holders[index].kill()
        holders[index].join()

    claim.end = end
    yield claim
    for index in range(len(holders)):
        end(index)


def test_a_claim_follows_the_gpu_and_avoids_what_the_previous_release_holds(claim, tmp_path):
    with open(tmp_path / "locks", "w") as file:
        for thread in (25, 8, 11):
            fcntl.lockf(file, fcntl.LOCK_EX, 1, thread)
        assert claim(0, 1, given_gpus=(GivenGpu(0, "", "", numa_node=1),)) == [(10, 26), (12, 28)]


def test_a_job_that_borrows_a_suspended_jobs_slots_gets_the_same_cores(claim):
    lender = claim(*range(2, 14))
    borrower = claim(0, 3, 13)
    assert borrower[1:] == [lender[1], lender[11]]
    assert not flat(borrower[:1]) & flat(lender)
    claim.end(0)  # The lender is deleted, and the borrower keeps what it has.
    rest = claim(1, 2, *range(4, 13), 14, 15)
    assert (len(rest), flat(rest) | flat(borrower)) == (13, set(range(32)))


def test_the_nodes_of_a_local_cluster_lend_each_other_nothing(claim):
    assert claim(0, home="/node1") != claim(0, home="/node2")
