"""Any one of three heads may fail. Real partitions are tried on the test hosts."""

import json
import shutil
import signal
import sys
import tarfile
import threading
import time
from collections import Counter
from contextlib import contextmanager

import pytest

from tests.support.cluster import TORSION, until
from tests.support.heads import HEADS, three_heads
from torsion.admin.controller.site.description import Host
from torsion.admin.controller.site.keys import Keys
from torsion.admin.controller.site.templates import Templates
from torsion.bus import redis_keys
from torsion.bus.store.commit_commands import RECORDS_KEPT_FOR_STANDBY
from torsion.formats.torque.accounting import GAP_NOTE
from torsion.protocol.store.tables import Table

pytestmark = pytest.mark.timeout(400)
slow = pytest.mark.slow
PATIENT = {"PBS_CLIENTRETRY": "120"}


@pytest.fixture(scope="module")
def shared(redis_server):
    with three_heads() as started:
        yield started


@pytest.fixture
def heads(shared):
    shared.await_health()
    return shared


@contextmanager
def no_job_lost_or_repeated(heads):
    """Submits all the while. Yields a function that waits until some more jobs are accepted."""
    starts, ids, done, failures = heads.work / "starts", [], threading.Event(), []
    starts.write_text("")

    def submit():
        while not done.wait(0.1):
            result = heads.run(
                *("qsub", "-r", "n", "-o", "/dev/null", "-j", "oe", "-S", "/bin/sh"),
                input=f"echo $PBS_JOBID >> {starts}",
                env=PATIENT,
                check=False,
            )
            ids.append(result.stdout.strip())
            failures.extend([result.stderr] * bool(result.returncode))

    def served():
        target = len(ids) + 3
        until(lambda: len(ids) >= target, 150)

    submitter = threading.Thread(target=submit)
    submitter.start()
    try:
        served()
        yield served
        served()
    finally:
        done.set()
        submitter.join()
    assert failures == []
    assert [heads.wait(each)["exit_status"] for each in ids] == ["0"] * len(ids)
    assert Counter(starts.read_text().split()) == dict.fromkeys(ids, 1)
    assert len(set(ids)) == len(ids)
    assert_whole_accounting(heads, ids)


def assert_whole_accounting(heads, ids):
    expected = {(kind, each): 1 for each in ids for kind in "QSE"}
    for head in HEADS:

        def found(head=head):
            records = Counter(tuple(line.split(";")[1:3]) for line in heads.accounting(head))
            return {key: count for key, count in records.items() if key[1] in ids}

        until(lambda found=found: len(found()) == len(expected))
        assert found() == expected


def test_the_head_with_the_primary_and_the_lease_dies_and_returns(heads):
    head = heads.primary()
    heads.lead_from(head)
    with no_job_lost_or_repeated(heads) as served:
        heads.stop(head)
        served()
        heads.start(head)
        assert until(heads.primary) != head


@slow
@pytest.mark.parametrize("parts", [(), ("redis",), ("server",), ("sched",)], ids=str)
def test_a_frozen_head_is_replaced_and_does_no_harm_when_it_thaws(heads, parts):
    head = heads.primary()
    heads.lead_from(head)
    if parts == ("sched",):
        head = heads.redis(head, "GET", "scheduler-turn").strip()
    with no_job_lost_or_repeated(heads) as served:
        heads.send(head, signal.SIGSTOP, *parts)
        served()
        heads.wait(heads.submit("true", env=PATIENT))
        heads.send(head, signal.SIGCONT, *parts)


@slow
def test_a_primary_that_thaws_in_the_middle_of_a_failover_acknowledges_nothing_that_is_lost(heads):
    head = heads.primary()
    heads.lead_from(head)
    others = [each for each in HEADS if each != head]
    with no_job_lost_or_repeated(heads):
        heads.send(head, signal.SIGSTOP, "redis")
        until(lambda: any(heads.redis(each, "ROLE").startswith("master") for each in others))
        heads.send(head, signal.SIGCONT, "redis")
        assert until(heads.primary) != head


@slow
def test_a_head_with_a_replica_may_die(heads):
    head = next(each for each in HEADS if each != heads.primary())
    heads.lead_from(head)
    with no_job_lost_or_repeated(heads) as served:
        heads.stop(head)
        served()
        heads.start(head)


@slow
def test_a_primary_whose_disk_is_wiped_returns_at_once_but_only_as_a_replica(heads):
    head = heads.primary()
    with no_job_lost_or_repeated(heads):
        heads.stop(head, "redis", "sentinel")
        shutil.rmtree(heads.data(head))
        heads.data(head).mkdir()
        heads.start(head, "redis", "sentinel")
        assert until(heads.primary) != head


@slow
def test_a_head_that_has_lost_its_accounting_files_gets_each_record_once(heads):
    folders = [heads.dir / head / "server_priv/accounting" for head in HEADS]
    archive, config = heads.work / "accounting.tar.gz", heads.dir / HEADS[0] / "torsion.toml"
    with no_job_lost_or_repeated(heads) as served:
        until(folders[1].exists)
        heads.stop(HEADS[1], "server", number=signal.SIGTERM)
        shutil.rmtree(folders[1])
        served()
        heads.run(
            *(sys.executable, "-m", "torsion.admin.chores.accounts", archive, HEADS[1]),
            env={"TORSION_CONFIG": str(config)},
        )
        with tarfile.open(archive) as packed:
            packed.extractall(folders[1])
        served()
        heads.start(HEADS[1], "server")
    until(lambda: heads.accounting(HEADS[1]) == heads.accounting(HEADS[0]))


@slow
def test_a_head_that_was_away_for_too_many_records_says_that_it_may_lack_some(heads):
    away, outbox = HEADS[1], redis_keys.accounting(HEADS[1])
    private, config = (heads.dir / away / name for name in ("server_priv", "torsion.toml"))
    heads.stop(away, "server", number=signal.SIGTERM)
    heads.wait(heads.submit("true", env=PATIENT))
    # It fills in batches, since Sentinel would take a Redis that is busy for long for dead.
    fill = "local r = {} for n = 1, 5000 do r[n] = redis.call('LINDEX', KEYS[1], 0) end"
    fill += " return redis.call('RPUSH', KEYS[1], unpack(r))"
    primary = until(heads.primary)
    until(lambda: int(heads.redis(primary, "EVAL", fill, "1", outbox)) >= RECORDS_KEPT_FOR_STANDBY)
    heads.start(away, "server")
    until((private / GAP_NOTE).exists)
    told = heads.run(*TORSION, "doctor", env={"TORSION_CONFIG": str(config)}, check=False)
    assert "may lack records" in told.stdout
    until(lambda: heads.redis(heads.primary(), "LLEN", outbox).strip() == "0")
    (private / GAP_NOTE).unlink()


@slow
def test_a_head_whose_accounting_files_vanish_says_so(heads):
    private = heads.dir / HEADS[1] / "server_priv"
    assert_whole_accounting(heads, [heads.submit("true", env=PATIENT)])
    shutil.rmtree(private / "accounting")
    heads.submit("true", env=PATIENT)
    until((private / GAP_NOTE).exists)
    (private / GAP_NOTE).unlink()


@slow
def test_the_doctor_names_a_missing_replica_or_sentinel(heads):
    primary = heads.primary()
    other = next(each for each in HEADS if each != primary)

    def told():
        config = {"TORSION_CONFIG": str(heads.dir / primary / "torsion.toml")}
        done = heads.run(*TORSION, "doctor", "--json", env=config, check=False)
        checks = json.loads(done.stdout)["checks"]
        assert [each["status"] for each in checks if each["check"] == "redis"] == ["ok"]
        line = next(each for each in checks if each["check"] == "failover")
        return f"{line['status']} {','.join(line['hosts'])}: {line['text']}"

    until(lambda: told().startswith(f"ok {primary}: has the primary Redis"))
    for part in ("sentinel", "redis"):
        heads.stop(other, part)
        assert told().startswith(f"fault {other}: {part.title()} does not answer")
        heads.start(other, part)
        heads.await_health()


@slow
def test_a_sentinel_that_was_frozen_takes_part_in_the_next_failover_at_once(heads):
    def tilted():
        return "sentinel_tilt:1" in heads.redis(other, "INFO", "sentinel", sentinel=True)

    other = next(each for each in HEADS if each != heads.primary())
    log = heads.dir / other / "sentinel.out"
    before = log.read_text().count("+tilt")
    heads.send(other, signal.SIGSTOP, "sentinel")
    time.sleep(2.5)  # Sentinel overlooks a shorter freeze
    heads.send(other, signal.SIGCONT, "sentinel")
    until(lambda: log.read_text().count("+tilt") > before)
    until(lambda: not tilted(), 20)  # By default it would be 30 s.


@slow
def test_the_service_moves_off_a_head_on_request(heads):
    head = heads.primary()
    with no_job_lost_or_repeated(heads):
        assert "has the primary Redis" in heads.torsion(head, "heads", "move").stdout
        assert head not in (until(heads.primary), heads.leader())
    lines = heads.torsion(head, "heads", "status").stdout.splitlines()
    assert f"replica of {heads.primary()}" in lines[HEADS.index(head)]
    until(lambda: "nothing to move" in heads.torsion(head, "heads", "move").stdout)
    refused = heads.torsion(head, "heads", "force", "--yes", check=False)
    assert (refused.returncode, "nothing to force" in refused.stderr) == (1, True)


def test_a_standby_takes_over_with_what_it_has_followed(heads):
    def loads():
        logs = heads.dir.glob("head*/server_logs/*")
        return {log.parts[-3]: log.read_text().count("following the store") for log in logs}

    def scans():
        counts = heads.redis(primary, "INFO", "commandstats")
        return int(counts.partition("cmdstat_hscan:calls=")[2].partition(",")[0] or 0)

    leader, primary = heads.leader(), heads.primary()
    until(lambda: all(count for head, count in loads().items() if head != leader))
    held = heads.submit("true", "-h")
    dependant = heads.submit("true", "-W", f"depend=afterok:{held}")
    before = scans()
    heads.stop(leader, "server", number=signal.SIGTERM)
    later = heads.submit("true", env=PATIENT)
    assert scans() - before < len(Table)  # Only the format was read, and no table.
    heads.start(leader, "server")
    assert int(later.partition(".")[0]) == int(dependant.partition(".")[0]) + 1
    heads.run("qrls", held)
    assert heads.wait(dependant)["exit_status"] == "0"


@slow
def test_a_dead_head_whose_clock_was_hours_ahead_holds_up_no_standby(heads):
    for key in ("scheduler-turn", "lease"):
        assert heads.redis(heads.primary(), "SET", key, "dead 1", "EX", "7200").strip() == "OK"
    heads.wait(heads.submit("true", env=PATIENT))


@slow
def test_a_lone_head_acknowledges_nothing(heads):
    head = heads.primary()
    others = [each for each in HEADS if each != head]
    for other in others:
        heads.stop(other)
    result = heads.run("qsub", "-h", input="true", env={"PBS_CLIENTRETRY": "8"}, check=False)
    assert (result.stdout, "two of the three heads" in result.stderr) == ("", True), result.stderr
    with_one_more = others.pop()
    heads.start(with_one_more)
    heads.wait(heads.submit("true", env=PATIENT))
    heads.start(*others)


@slow
def test_a_head_that_boots_long_after_a_second_has_failed_does_not_come_to_lead(heads):
    primary = heads.primary()
    first, survivor = (each for each in HEADS if each != primary)
    heads.stop(first)
    held = heads.submit("true", "-h", env=PATIENT)
    heads.stop(primary)

    # It gives up its dead primary, or a new Sentinel would think it outdated.
    until(lambda: heads.redis(survivor, "ROLE").startswith("master"))
    heads.start(first)
    until(lambda: "state=online" in heads.redis(survivor, "INFO", "replication"), 200)
    heads.start(primary)
    assert held in heads.run("qselect", env=PATIENT).stdout.split()


@slow
def test_all_three_come_back_from_a_power_cut(heads):
    with no_job_lost_or_repeated(heads):
        for head in HEADS:
            heads.stop(head)
        said = heads.run("qstat", env={"PBS_CLIENTRETRY": "8"}, check=False).stderr
        for head in HEADS:
            heads.start(head)
    assert "this host cannot reach Redis on any head" in said


@slow
def test_the_service_goes_on_while_the_heads_change_to_a_new_authority_in_turn(redis_server):
    """The steps are those of rotate_secrets, but for the passwords."""
    with three_heads() as heads:
        keys = Keys("5" * 64)
        for authorities in heads.dir.glob("*/ca.crt"):
            authorities.write_text(f"{authorities.read_text()}\n{keys.tls_authority()}")
        for head in HEADS:
            variables = {"host": Host(head, heads.addresses[head]), "keys": keys}
            for kind in ("crt", "key"):
                text = Templates("For a test.").render(f"redis.{kind}.j2", **variables)
                (heads.dir / head / f"server.{kind}").write_text(text)
            heads.stop(head, "sentinel")
            heads.start(head, "sentinel")
        heads.await_health()
        primary = heads.primary()
        first = next(each for each in HEADS if each != primary)  # The service moves to this one.
        heads.stop(first, "redis")
        heads.start(first, "redis")
        heads.await_health()
        heads.torsion(primary, "heads", "move")
        assert heads.leader() != primary


@slow
def test_one_head_becomes_three_with_its_jobs(redis_server):
    with three_heads(["head2"]) as heads:
        held = heads.submit("true", "-h")
        heads.render(HEADS)
        heads.stop("head2", "redis", "server", "sched", number=signal.SIGTERM)
        heads.stop("node1", "authd", "mom", number=signal.SIGTERM)
        for head in HEADS:
            heads.start(head)
        heads.start("node1", "authd", "mom")
        heads.await_health()
        heads.stop("head2")
        heads.run("qrls", held, env=PATIENT)
        assert heads.wait(held)["exit_status"] == "0"
