"""Real supervisors, driven as pbs_mom drives them."""

import asyncio
import os
import signal
import socket
from multiprocessing import get_context
from pathlib import Path

import pytest
from msgspec.structs import replace

from tests.mom.orders import start
from torsion.formats.torque.mom_config import parse_mom_config
from torsion.model.job.run import EndKind, ExitStatus, Part
from torsion.mom.fork_client import ForkClient
from torsion.mom.launch.launch_spec import launch_spec_of
from torsion.mom.node.node_config import NodeConfig
from torsion.mom.spool import Spool
from torsion.mom.supervisor import kernel
from torsion.mom.supervisor.containment.cgroup_root import CgroupRoot
from torsion.mom.supervisor.main import supervise
from torsion.mom.supervisor.processes import execution, job_processes
from torsion.mom.supervisor.processes.worker import Worker
from torsion.mom.supervisor.records import run_record
from torsion.mom.supervisor.records.recovery import recover
from torsion.mom.supervisor_client import SupervisorClient
from torsion.protocol.supervisor import MemberSpec, PartStatus, SeriesSpec
from torsion.runtime.sockets import short_address


def in_a_child(work, *arguments):
    (child := get_context("fork").Process(target=work, args=arguments)).start()
    child.join()


def run_unwatched(spec):
    """Runs a supervisor that has no pbs_mom, and returns the path of its run record."""
    path = run_record.record_path(spec.home, spec.run)
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        with short_address(f"{path}.sock") as address:
            listener.bind(address)
        listener.listen()
        in_a_child(supervise, spec, listener, CgroupRoot(), Worker({}))
    return path


@pytest.mark.parametrize("memory", [4, 8 << 10, 64 << 10, 512 << 10])
def test_a_limit_that_is_too_small_to_start_in_ends_the_job_at_once(tmp_path, memory):
    """The first is forked, and the others are spawned by a worker."""
    node = NodeConfig("node1", str(tmp_path), parse_mom_config(b"$usecp *:/ /", "config"))
    fork_client = ForkClient("node1", node.home)
    Spool(node.home).prepare()

    async def obits():
        ended, found = asyncio.Queue(), []

        def on_message(_, message):
            if isinstance(message, PartStatus) and message.report.obit:
                found.append(message.report.obit)

        supervisors = SupervisorClient(node.home, fork_client, on_message, ended.put_nowait)
        for job in (1, 2, 3):
            parts = (Part("node1", (0,), memory=memory),)
            order = start(
                job,
                "head -c 50M /dev/zero | tail >/dev/null",
                parts,
                node.home,
                shells=("/bin/sh",),
            )
            supervisors.spawn(launch_spec_of(node, order))
            await ended.get()
        return [(each.kind, each.exit_status, each.reason.kind) for each in found]

    try:
        assert asyncio.run(obits()) == [(EndKind.EXITED, ExitStatus.MEMORY, "over_memory")] * 3
    finally:
        fork_client.stop()


@pytest.mark.parametrize(
    ("hangs_in", "kind"), [("open_stdin", EndKind.CANNOT_START), ("run_batch", EndKind.LOST)]
)
def test_a_start_that_is_given_up_is_lost_if_the_script_may_have_begun(
    tmp_path, monkeypatch, hangs_in, kind
):
    """Otherwise a job with -r n would start again."""
    node = NodeConfig("node1", str(tmp_path), parse_mom_config(b"$usecp *:/ /", "config"))
    Spool(node.home).prepare()
    spec = launch_spec_of(node, start(script="true", directory=node.home))
    monkeypatch.setattr(job_processes, "FILE_SECONDS", 0.0)
    monkeypatch.setattr(execution, hangs_in, lambda *_: signal.pause())
    obit = run_record.read(run_unwatched(spec)).obit
    assert (obit.kind, obit.reason.kind) == (kind, "start_hung")


def test_a_power_cut_leaves_no_tmpdir_of_a_member_that_the_journal_lacks(tmp_path, monkeypatch):
    node = NodeConfig("node1", str(tmp_path), parse_mom_config(b"$usecp *:/ /", "config"))
    Spool(node.home).prepare()
    order = start(os.getpid(), "true", directory=node.home, shells=("/bin/sh",))
    spec = launch_spec_of(node, order)
    left = Path(f"{spec.tmpdir}-follower")
    follower = MemberSpec(1, spec.job_id, spec.job_name, spec.stem, str(left), {})
    path = run_unwatched(replace(spec, series=SeriesSpec((follower,), 0.0, 0.2)))
    (left / "scratch").mkdir(parents=True)
    monkeypatch.setattr(kernel, "BOOT", "the next")
    in_a_child(recover, path, CgroupRoot(), 0)
    assert not left.exists()
