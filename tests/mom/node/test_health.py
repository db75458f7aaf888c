"""A health check that hangs does not hang pbs_mom."""

import asyncio
import threading

from torsion.model.reasons import because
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


def test_sssd_may_take_longer_to_answer_than_a_file_server(tmp_path, monkeypatch):
    (tmp_path / "mom_priv").mkdir()
    (tmp_path / "mom_priv/config").write_text("$sssd_domain lab\n")
    answers, offline = threading.Event(), because("check_hung", subject="offline")
    monkeypatch.setattr(checks, "check_sssd_domain", lambda *_: answers.wait() and offline)
    monkeypatch.setattr(health, "ANSWER_SECONDS", 1.0)

    async def story():
        checker = health.HealthChecker(NodeConfig("node1", str(tmp_path)), Spool(str(tmp_path)))
        asyncio.get_running_loop().call_later(1.5, answers.set)
        return (await checker.check(CheckHealth(), [])).fault

    assert asyncio.run(story()) == offline
