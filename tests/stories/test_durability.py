"""A printed job id is never lost, and a restart never repeats finished work."""

import asyncio
import gc
import re
import shutil
import signal
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from email import message_from_bytes

import pytest
from redis.asyncio.connection import SSLConnection

from tests.support.cluster import until
from torsion.bus.connection import RedisConnection
from torsion.bus.store.lease import LEASE_SECONDS
from torsion.runtime.settings import load_settings

DAEMONS = ("redis", "pbs_server", "pbs_sched", "trqauthd", "pbs_mom@node1", "pbs_mom@node2")


def accounting(cluster):
    files = (cluster.dir / "server/server_priv/accounting").glob("*")
    return [line.split(";") for file in files for line in file.read_text().splitlines()]


def redis_cli(cluster, *command):
    settings = load_settings(cluster.dir / "server/torsion.toml")
    redis, login = settings.redis, {"REDISCLI_AUTH": settings.credential("server").password}
    where = ["-h", redis.address, "-p", redis.port, "--tls", "--cacert", redis.ca_file]
    return cluster.run("redis-cli", *where, "--user", "server", *command, env=login).stdout.strip()


def test_jobs_outlive_every_daemon_and_keep_their_exit_status(start_cluster):
    cluster = start_cluster(nodes=2, np=1)
    script = "cd $PBS_O_WORKDIR; echo once >> began; until [ -e go ]; do sleep 0.05; done\n"
    running = cluster.submit(script + "touch ended; exit 42", "-l", "nodes=2")
    queued = cluster.submit("exit 7")
    until((cluster.work / "began").exists)
    for name in DAEMONS:
        cluster.kill(name)
    (cluster.work / "go").touch()
    until((cluster.work / "ended").exists)
    cluster.up()
    assert cluster.wait(running)["exit_status"] == "42"
    assert cluster.wait(queued)["exit_status"] == "7"
    assert (cluster.work / "began").read_text() == "once\n"


def test_each_job_runs_and_is_accounted_once_while_daemons_are_killed(start_cluster):
    cluster = start_cluster()
    ledger, victims = [], list(DAEMONS)

    def submit_until_the_faults_end():
        while victims:
            ledger.append(cluster.submit("echo $PBS_JOBID >> $PBS_O_WORKDIR/ran", "-r", "n"))
            # Paced by the cluster, so that a slow machine is not buried.
            until(lambda: cluster.run("qselect", "-s", "Q").stdout.count("\n") < 4)

    with ThreadPoolExecutor() as pool:
        submitter = pool.submit(submit_until_the_faults_end)
        try:
            while victims:
                enough = len(ledger) + 5
                until(lambda enough=enough: len(ledger) >= enough or submitter.done())
                cluster.kill(victims[-1])
                cluster.up()
                victims.pop()
        finally:
            victims.clear()
        submitter.result()
    assert len(ledger) >= 30
    assert [int(job.split(".")[0]) for job in ledger] == list(range(1, len(ledger) + 1))
    until(lambda: sum(record[1] == "E" for record in accounting(cluster)) >= len(ledger))
    assert sorted((cluster.work / "ran").read_text().split()) == sorted(ledger)
    records = Counter((record[1], record[2]) for record in accounting(cluster))
    assert records == {(kind, job): 1 for kind in "QSE" for job in ledger}


@pytest.mark.skipif(not shutil.which("strace"), reason="strace is not installed")
def test_no_id_is_printed_until_the_job_is_synced_to_disk(start_cluster):
    cluster = start_cluster(nodes=1)
    # Redis dies at the moment that it would sync, so a reply could only have come before it.
    kill_at_sync = ["-e", "trace=fdatasync", "-e", "inject=fdatasync:signal=KILL"]
    cluster.kill("pbs_server", signal.SIGSTOP)
    command = ["strace", *kill_at_sync, "-p", str(cluster.pids()["redis"])]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as strace:
        if "attached" not in (said := strace.stderr.readline()):
            pytest.skip(f"strace may not attach here: {said}")
        cluster.kill("pbs_server", signal.SIGCONT)
        result = cluster.run("qsub", "-h", input="true", env={"PBS_CLIENTRETRY": "2"}, check=False)
        assert "fdatasync" in strace.stderr.read()
    assert (result.returncode != 0, result.stdout) == (True, "")


def test_a_write_that_a_power_cut_left_torn_or_as_zeros_is_dropped_whole(start_cluster):
    cluster = start_cluster(nodes=1)
    deletion = b"*1\r\n$5\r\nMULTI\r\n*2\r\n$3\r\nDEL\r\n$10\r\ntable:jobs\r\n"
    jobs = []
    # The last restart replays what was written after the tears.
    for tail in (bytes(100_000), deletion + b"*1\r\n$4\r\nEX" + bytes(9), deletion[:-5], b""):
        jobs.append(cluster.submit("true", "-h"))
        cluster.kill("redis")
        with next(cluster.dir.rglob("*.incr.aof")).open("ab") as log:
            log.write(tail)
        cluster.up()
    assert cluster.run("qselect").stdout.split() == jobs


def test_a_server_that_lost_the_lease_commits_nothing_until_it_has_it_back(start_cluster):
    cluster = start_cluster(nodes=1)
    redis_cli(cluster, "SET", "lease", "standby 1")
    refused = cluster.run("qsub", "-h", input="true", env={"PBS_CLIENTRETRY": "1"}, check=False)
    assert (refused.stdout, redis_cli(cluster, "HLEN", "table:jobs")) == ("", "0")
    redis_cli(cluster, "DEL", "lease")
    assert cluster.submit("true", "-h") == "1.localhost"


def test_a_lease_from_a_head_whose_clock_was_hours_ahead_runs_out_as_soon_as_any(start_cluster):
    cluster = start_cluster(nodes=1)
    redis_cli(cluster, "SET", "lease", "standby 1", "EX", "7200")
    until(lambda: int(redis_cli(cluster, "TTL", "lease")) <= LEASE_SECONDS)


def test_connections_that_outages_have_closed_do_not_pile_up(start_cluster):
    settings = load_settings(start_cluster(nodes=1).dir / "server/torsion.toml")

    async def reconnect_and_count():
        for _ in range(40):
            async with RedisConnection.open(settings.redis, settings.credential("server")) as link:
                await link.call("PING")
        return sum(isinstance(each, SSLConnection) for each in gc.get_objects())

    gc.disable()
    try:
        assert asyncio.run(reconnect_and_count()) <= 10
    finally:
        gc.enable()


def test_a_store_of_a_later_format_is_refused_by_name(start_cluster):
    cluster = start_cluster(nodes=1)
    cluster.kill("pbs_server")
    redis_cli(cluster, "SET", "format", "99")
    assert "format 99" in cluster.local("up", check=False).stderr
    logged = "".join(path.read_text() for path in cluster.dir.rglob("server_logs/*"))
    assert ("format 99" in logged, "Traceback" in logged) == (True, False)


def test_the_history_answers_by_id_and_leaves_nothing_behind_past_its_budget(start_cluster):
    cluster = start_cluster(nodes=1)
    cluster.qmgr("set server keep_completed = 0")
    plain, array = cluster.submit("exit 3", "-v", "A=b"), cluster.submit("true", "-t", "1-2")
    until(lambda: not cluster.run("qstat").stdout)
    cluster.kill("pbs_server")
    cluster.up()
    assert cluster.job(plain)["exit_status"] == "3"
    assert "A=b" in cluster.job(plain)["Variable_List"]
    assert cluster.job(array.replace("[]", "[2]"))["exec_host"].startswith("node1/")
    cluster.qmgr("set server history_megabytes = 0")
    until(lambda: cluster.run("qstat", array, check=False).returncode == 153)
    leftovers = "history", "blobs", "blob-uses", "trace:1", "trace:2", "members:2", "history-costs"
    assert redis_cli(cluster, "EXISTS", *leftovers) == "0"
    assert redis_cli(cluster, "GET", "history-bytes") == "0"


def test_a_hung_sendmail_delays_no_job_and_the_mail_survives_a_restart(start_cluster):
    cluster = start_cluster(nodes=1)
    sendmail, work = cluster.work / "sendmail", cluster.work
    sendmail.write_text(
        f"#!/bin/sh\ncd '{work}'; touch called\n"
        'until [ -e go ]; do sleep 0.05; done\ncat > draft; echo "$@" > to; mv draft sent\n'
    )
    sendmail.chmod(0o755)
    settings = cluster.dir / "server/torsion.toml"
    settings.write_text(re.sub("sendmail = .*", f'sendmail = "{sendmail}"', settings.read_text()))

    def run_a_server():
        cluster.run("qterm")
        until(lambda: "pbs_server" not in cluster.pids())
        return subprocess.Popen(["pbs_server", "--config", settings], env=cluster.env)

    with run_a_server():
        try:
            cluster.submit("sleep 60", "-l", "walltime=1", "-M", "ana@lab.example")
            until((work / "called").exists)
            cluster.wait(cluster.submit("true"))
        finally:
            second = run_a_server()
    with second:
        try:
            (work / "go").touch()
            until((work / "sent").exists)
        finally:
            second.terminate()
    assert (work / "to").read_text().split()[-1] == "ana@lab.example"
    body = message_from_bytes((work / "sent").read_bytes()).get_payload(decode=True).decode()
    assert "walltime" in body
    assert "Exit_status=-11" in body
