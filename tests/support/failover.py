"""The three heads of the scenario `failover`, and a user who submits while they fail."""

import json
import secrets
import shlex
import time
from collections import Counter
from contextlib import contextmanager
from itertools import chain, repeat
from typing import NamedTuple

from testhosts import lab
from testhosts.host import Host
from tests.support.cluster import until
from tests.support.lab import on

HEADS = ("head", "head2", "head3")
FAULTS = {
    "power cut": (lab.power_cut, lab.power_on),
    "freeze": (lab.freeze, lab.thaw),
    "partition": (lab.partition, lab.heal),
}
ACCOUNTING = "cat /var/spool/torque/server_priv/accounting/*"
_JOB = "echo $PBS_JOBID $(date +%s.%N) >> starts"
_SUBMITTER = """
until [ -e stop ]; do
  began=$(date +%s.%N)
  id=$(qsub -r n -S /bin/sh -l nodes=1:plain -d $PWD -j oe -o /dev/null job 2>> complaints)
  echo "${id:-none} $began $(date +%s.%N)" >> answers
  sleep 0.25
done
touch stopped
"""


def diagnosis(host):
    checks = json.loads(on(host, "torsion doctor --json", check=False).stdout)["checks"]
    return {each["check"]: each for each in reversed(checks)}  # the worst line of each


def await_health():
    """Waits until any one head may fail. Returns the head with the primary Redis."""

    def primary():
        time.sleep(next(pauses))  # The doctor takes the processors from those who are to recover.
        found = diagnosis("head")
        well = all(found[each]["status"] == "ok" for each in ("failover", "scheduler", "nodes"))
        return well and found["failover"]["hosts"][0]

    pauses = chain([0], repeat(1))
    return until(primary, 180)


def gather_lead():
    """Moves the server's and the scheduler's leases to the primary's head, which it returns."""
    leader = await_health()
    if (holders := _holders(leader)) == [leader, leader]:
        return leader
    settings = f"lease '{leader} 0'", f"scheduler-turn {leader}"
    for holder, setting in zip(holders, settings, strict=True):
        if holder != leader:
            _redis(leader, f"SET {setting} EX 5")
    until(lambda: _holders(leader) == [leader, leader])
    assert await_health() == leader
    return leader


def make_primary(head):
    """Moves the primary to `head`, while the third head's Redis is stopped."""
    if (primary := await_health()) != head:
        (third,) = set(others(head)) - {primary}
        on(third, "systemctl stop torsion-redis")
        on(primary, "torsion heads move")
        on(third, "systemctl start torsion-redis")
        assert await_health() == head


def _holders(head):
    return [line.partition(" ")[0] for line in _redis(head, "MGET lease scheduler-turn")]


def _redis(head, command):
    login = f"--user admin --tls --cacert /etc/torsion/ca.crt -h {Host(head).address} -p 15001"
    ask = f"env $(cat /etc/torsion/secrets/redis-admin) redis-cli {login} {command}"
    return on(head, ask).stdout.splitlines()


def others(head):
    return [each for each in HEADS if each != head]


@contextmanager
def fault(kind, head):
    """Yields a time by which the fault had begun."""
    begin, end = FAULTS[kind]
    begin(Host(head))
    try:
        yield time.time()
    finally:
        end(Host(head))


class Answer(NamedTuple):
    id: str
    asked_at: float
    answered_at: float


class Submitter:
    """Submits as alice on node1, with no retries but qsub's own. Each job logs its start."""

    def __init__(self):
        self._directory = f"load-{secrets.token_hex(4)}"
        files = {"job": _JOB, "submit": _SUBMITTER, "answers": "", "starts": ""}
        steps = [f"mkdir {self._directory}", f"cd {self._directory}"]
        steps += [f"printf %s {shlex.quote(text)} > {name}" for name, text in files.items()]
        steps += ["setsid --fork sh submit < /dev/null > log 2>&1"]
        on("node1", " && ".join(steps), "alice")

    def answers(self):
        return self._read()[0]

    def _read(self):
        """Returns the answers, and each job that has started with the time at which it did."""
        lines = [line.split() for line in self._run("cat answers starts").splitlines()]
        answers = [Answer(w[0], float(w[1]), float(w[2])) for w in lines if len(w) == 3]
        return answers, [(w[0], float(w[1])) for w in lines if len(w) == 2]

    def served_after(self, moment):
        """Waits until a job that was submitted after it has started. Returns when one did."""

        def first_start():
            answers, starts = self._read()
            later = {each.id for each in answers if each.asked_at > moment}
            return min((at for each, at in starts if each in later), default=None)

        # Seldom, since looking takes the processors from those who are to recover.
        return until(lambda: time.sleep(1) or first_start(), 120)

    def stop(self):
        self._run("touch stop")
        until(lambda: "stopped" in self._run("ls").split())

    def check(self):
        ids = [each.id for each in self.answers()]
        assert "none" not in ids, self._run("cat complaints")
        assert len(set(ids)) == len(ids)
        for head in HEADS:
            records = until(lambda head=head: _records(head, ids), 120)
            assert records == {(kind, each): 1 for each in ids for kind in "QSE"}
        assert Counter(each for each, _ in self._read()[1]) == dict.fromkeys(ids, 1)
        ends = [line.split(";") for line in on("head", ACCOUNTING).stdout.splitlines()]
        assert all("Exit_status=0" in end[3] for end in ends if end[1] == "E" and end[2] in ids)

    def _run(self, command):
        return on("node1", f"cd {self._directory} && {command}", "alice").stdout


def _records(head, ids):
    """Returns nothing until each job has all three."""
    lines, ids = on(head, ACCOUNTING, check=False).stdout.splitlines(), set(ids)
    found = Counter(key for line in lines if (key := tuple(line.split(";")[1:3]))[1] in ids)
    return len(found) == 3 * len(ids) and found


@contextmanager
def submitting():
    """Every qsub must print an id, and every such job run once and be in each head's files."""
    submitter = Submitter()
    try:
        submitter.served_after(time.time())
        yield submitter
        await_health()
        submitter.served_after(time.time())
    finally:
        submitter.stop()
    submitter.check()


def await_same_accounting():
    until(lambda: len({on(head, f"{ACCOUNTING} | md5sum").stdout for head in HEADS}) == 1)
