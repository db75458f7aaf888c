"""A health check that hangs does not hang pbs_mom."""

import asyncio
import threading

from torsion.mom.events import CheckHealth
from torsion.mom.node import checks, health
from torsion.mom.node.node_config import NodeConfig
from torsion.mom.spool import Spool


def test_a_hung_mount_takes_the_node_out_with_one_thread_and_it_returns(tmp_path, monkeypatch):
    (tmp_path / "mom_priv").mkdir()
    (tmp_path / "mom_priv/config").write_text("$shared_dir /nfs\n")
    answers, calls = threading.Event(), []
    monkeypatch.setattr(checks, "check_shared", lambda path: calls.append(answers.wait()))
    monkeypatch.setattr(health, "ANSWER_SECONDS", 1.0)

    async def story():
        checker = health.HealthChecker(NodeConfig("node1", str(tmp_path)), Spool(str(tmp_path)))
        for _ in range(2):
            assert (await checker.check(CheckHealth(), [])).fault.kind == "check_hung"
        answers.set()
        while not calls:
            await asyncio.sleep(0.01)
        assert calls == [True]
        while (await checker.check(CheckHealth(), [])).fault:
            await asyncio.sleep(0.01)

    asyncio.run(story())
