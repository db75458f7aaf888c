"""Preemption and standing reservations on a live cluster."""

import pytest

from tests.support.cluster import TORSION, until

QUEUES = """
create queue scavenger queue_type = e, enabled = t, started = t
create queue owners queue_type = e, enabled = t, started = t, preempts = scavenger
"""
WHOLE_CLUSTER = "nodes=2:ppn=4"


@pytest.fixture(scope="module")
def lent(cluster):
    cluster.qmgr(QUEUES)
    return cluster


def test_a_victim_saves_its_work_on_the_signal_and_carries_on_after_the_owner(lent):
    lent.qmgr("set queue scavenger preempt_mode = requeue, preempt_signal = USR1")
    script = """cd "$PBS_O_WORKDIR"
        test -e saved && exit 0
        trap 'touch saved; exit 0' USR1
        touch ready; sleep 600 & wait"""
    victim = lent.submit(script, "-q", "scavenger", "-l", WHOLE_CLUSTER)
    until((lent.work / "ready").exists)

    owner = lent.submit('test -e "$PBS_O_WORKDIR/saved"', "-q", "owners")

    assert [lent.wait(job)["exit_status"] for job in (owner, victim)] == ["0", "0"]
    assert f"Preempted by job {owner}" in lent.run("tracejob", victim).stdout


def test_a_suspended_victim_resumes_by_itself(lent):
    lent.qmgr("unset queue scavenger preempt_signal\nset queue scavenger preempt_mode = suspend")
    victim = lent.submit("sleep 600", "-q", "scavenger", "-l", WHOLE_CLUSTER)
    lent.wait(victim, "R")
    owner = lent.submit("sleep 600", "-q", "owners", "-l", WHOLE_CLUSTER)
    lent.wait(owner, "R")
    assert f"job {owner} of queue owners, and suspended" in lent.run(*TORSION, "why", victim).stdout

    lent.run("qdel", owner)
    lent.wait(victim, "R")
    lent.run("qdel", victim)
    lent.wait(victim)


def test_reservations_that_recur_or_take_a_part_are_listed_and_printed(lent):
    lent.qmgr("create reservation class days = tue, start_time = 14:00, slots = 2, nodes = ALL")
    lent.run("setres", "-n", "debug", "-u", "nobody", "--slots", "1", "ALL")

    listing = lent.run("showres").stdout
    assert "Recurs: every Tuesday at 14:00" in listing
    assert " 2/4 " in listing
    assert " 2/2 " in listing
    assert "set reservation class days = tue" in lent.run("qmgr", "-c", "print server").stdout
    lent.run("releaseres", "debug")
    lent.qmgr("delete reservation class")
