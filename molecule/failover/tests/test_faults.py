"""Any one head may lose its power, freeze or be cut off."""

import secrets
import time

import pytest

from testhosts import lab
from testhosts.host import Host
from tests.support.cluster import until
from tests.support.failover import (
    FAULTS,
    await_health,
    diagnosis,
    fault,
    gather_lead,
    others,
    submitting,
)
from tests.support.lab import job, on


@pytest.mark.parametrize("kind", FAULTS)
def test_the_leading_head_fails(kind):
    leader = gather_lead()
    with submitting() as submitter, fault(kind, leader) as began:
        submitter.served_after(began)
    assert await_health() != leader


@pytest.mark.parametrize("kind", FAULTS)
def test_a_standby_fails_and_the_doctor_names_it(kind):
    leader = gather_lead()
    standby = others(leader)[0]
    with submitting() as submitter, fault(kind, standby) as began:
        submitter.served_after(began)
        told = diagnosis(leader)["failover"]
        assert (told["status"], told["hosts"]) == ("fault", [standby])


def test_a_head_that_was_cut_off_returns_after_the_leader_has_died_and_nothing_is_lost():
    leader = gather_lead()
    outdated, survivor = others(leader)
    with submitting() as submitter:
        with fault("partition", outdated) as began:
            submitter.served_after(began)
            lab.power_cut(Host(leader))
            on(survivor, "systemctl restart torsion-redis")
        try:
            submitter.served_after(time.time())
        finally:
            lab.power_on(Host(leader))


def test_the_operator_moves_every_role_off_the_leader():
    leader = gather_lead()
    with submitting():
        on(others(leader)[0], f"torsion heads move {leader}")
    assert await_health() != leader
    lines = on(leader, "torsion heads status").stdout.splitlines()
    (own,) = (line for line in lines if line.split()[0] == leader)
    assert "replica of" in own
    assert "here" not in own


def test_a_server_that_is_cut_off_neither_commits_nor_gives_orders():
    leader, name = gather_lead(), f"x{secrets.token_hex(4)}"
    submit = f"echo touch {name} | qsub -l nodes={leader} -N {name} -j oe -o /dev/null"
    held = on(leader, f"{submit} -h", "alice").stdout.strip()
    with fault("partition", leader):
        both = f"export PBS_CLIENTRETRY=10; qrls {held} && echo released & {submit}; wait"
        tried = on(leader, both, "alice", check=False)
        assert (tried.stdout, "two of the three heads" in tried.stderr) == ("", True), tried.stderr
        on(others(leader)[0], f"qdel {held}", "alice")
    await_health()
    until(lambda: job(held)["job_state"] == "C")
    assert on(leader, f"qselect -N {name}", "alice").stdout.split() == [held]
    assert name not in on(leader, "ls", "alice").stdout.split()


def test_another_heads_web_daemon_takes_the_same_token():
    leader = gather_lead()
    token = on(leader, "torsion token create", "alice").stdout.split()[0]
    other = others(leader)[0]
    ask = (
        "import ssl, urllib.request as web;"
        "context = ssl.create_default_context(cafile='/etc/torsion/web-ca.crt');"
        f"request = web.Request('https://{other}:8443/api/v1/jobs');"
        f"request.add_header('Authorization', 'Bearer {token}');"
        "print(web.urlopen(request, context=context).status)"
    )
    with fault("power cut", leader):
        until(lambda: on("node1", f'python3 -c "{ask}"', check=False).stdout == "200\n")
