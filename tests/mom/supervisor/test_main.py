"""Real supervisors, driven as pbs_mom drives them."""

import asyncio

import pytest

from tests.mom.orders import start
from torsion.formats.torque.mom_config import parse_mom_config
from torsion.model.job.run import EndKind, ExitStatus, Part
from torsion.mom.fork_client import ForkClient
from torsion.mom.launch.launch_spec import launch_spec_of
from torsion.mom.node.node_config import NodeConfig
from torsion.mom.spool import Spool
from torsion.mom.supervisor_client import SupervisorClient
from torsion.protocol.supervisor import PartStatus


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
