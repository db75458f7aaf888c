"""Three heads of the previous release change to this one in the order of the playbooks."""

import signal
from pathlib import Path

import pytest

from tests.stories.test_failover import PATIENT, no_job_lost_or_repeated
from tests.support.cluster import open_folder, until
from tests.support.heads import HEADS, NODE, REDIS_SERVER, Heads
from tests.support.releases import previous_release

pytestmark = [pytest.mark.timeout(900), pytest.mark.slow]


def apply_users(heads, head):
    """As the module redis_users does."""
    for name, sentinel in (("users.acl", False), ("sentinel.acl", True)):
        for line in (heads.dir / head / name).read_text().splitlines():
            _, user, *rules = line.split()
            if user in ("peer", "server", "scheduler"):
                said = heads.redis(head, "ACL", "SETUSER", user, "reset", *rules, sentinel=sentinel)
                assert said.strip() == "OK"


def restart(heads, host, part):
    heads.stop(host, part, number=signal.SIGTERM)
    heads.start(host, part)


def test_three_heads_are_upgraded_in_turn_while_jobs_run(redis_server):
    with previous_release() as previous, open_folder() as root:
        heads = Heads(root, REDIS_SERVER)
        try:
            heads.earlier_release = Path(previous["PYTHONPATH"]).parent
            heads.found(HEADS)
            running = heads.submit(f"until [ -e {heads.work}/go ]; do sleep 0.2; done", "-r", "n")
            heads.wait(running, "R")
            assert heads.redis(heads.primary(), "EXISTS", "position").strip() == "0"

            with no_job_lost_or_repeated(heads) as served:
                heads.earlier_release = None
                heads.render(HEADS)
                for head in HEADS:
                    apply_users(heads, head)
                for head in HEADS:
                    restart(heads, head, "sentinel")
                heads.await_health()
                for head in HEADS:
                    if heads.primary() == head:
                        heads.torsion(head, "heads", "move", check=False)
                    restart(heads, head, "redis")
                    until(heads.primary, 120)
                for part in ("server", "sched"):
                    for head in HEADS:
                        restart(heads, head, part)
                        served()
                restart(heads, NODE, "mom")
                heads.await_health()
                heads.stop(primary := heads.primary())
                served()
                heads.start(primary)

            assert "ends with commit" in heads.torsion(primary, "heads", "status").stdout
            assert heads.run("qselect", "-h", "o", env=PATIENT).stdout == ""
            (heads.work / "go").touch()
            assert heads.wait(running)["exit_status"] == "0"
        finally:
            heads.stop_all()
