"""A refusal names the limit and the way out, and one user's flood delays only that user."""

import re
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import pytest
from msgspec.structs import replace

from tests.support.callers import ask, door, result, send, server_setting
from tests.support.cluster import until
from tests.support.server import job, ref
from torsion.authd.connection import MAX_BYTES_PER_USER, MAX_FRAME_BYTES
from torsion.authd.rates import BURST_SECONDS
from torsion.commands import relay
from torsion.model.job import spec
from torsion.protocol.client.replies import Submitted
from torsion.protocol.client.requests import Describe, JobFilter, ListJobs
from torsion.protocol.client.task_requests import BrowseJobs

HELD = job(hold=True)
PAST_A_LIMIT = {
    "limit is 16777216; keep the data": replace(HELD, script=bytes(spec.MAX_SCRIPT_BYTES + 1)),
    "limit is 1048576; name fewer": replace(
        HELD, environment={b"A": b"x" * spec.MAX_ENVIRONMENT_BYTES}
    ),
    "limit is 65536; copy long lists": job(stage_in=("a@h:" + "b" * 4000,) * 17, hold=True),
    "at most 131072 characters": replace(HELD, command=("",) * 1_000_000),
    "limit is 1000000; split": job(array=f"0-{spec.MAX_ARRAY_SIZE}", hold=True),
    "limit of 10000 jobs; make those": job(depend="afterok" + ":1" * (spec.MAX_DEPENDENCIES + 1)),
    "limit is 1000; ask in several": ListJobs(where=JobFilter(users=("a",) * 1001)),
    "1001 terms": BrowseJobs(users=("a",) * 1001),
}


def peak_memory(cluster, name):
    status = (Path("/proc") / str(cluster.pids()[name]) / "status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024


@pytest.mark.parametrize("words", PAST_A_LIMIT)
def test_the_server_keeps_each_limit_whatever_program_asks(cluster, words):
    assert words in ask(cluster, PAST_A_LIMIT[words]).detail


def test_a_job_at_the_limits_is_taken(cluster):
    parent = ref(ask(cluster, HELD).id).number
    depend = ",".join([f"afterok:{parent}.localhost"] * spec.MAX_DEPENDENCIES)
    largest = job(array=f"1-{spec.MAX_ARRAY_SIZE}", depend=depend)
    variables = {b"A": b"x" * (spec.MAX_ENVIRONMENT_BYTES - 3)}
    assert isinstance(ask(cluster, replace(largest, environment=variables)), Submitted)
    cluster.run("qdel", parent)


def test_millions_of_dependencies_are_refused_without_being_read(start_cluster):
    cluster = start_cluster(nodes=1)
    before = peak_memory(cluster, "pbs_server")
    assert "limit of 10000" in ask(cluster, job(depend="afterok" + ":11" * 3_000_000)).detail
    assert peak_memory(cluster, "pbs_server") - before < 100 << 20


def test_a_huge_request_goes_no_further_than_trqauthd_unless_it_is_a_script(cluster, users):
    with door(cluster, users[0]) as connection:
        send(connection, replace(HELD, warnings=("",) * 3_000_000))
        while (said := connection.receive())[0] == relay.PULSE:
            pass
    assert b"limit of 2 MB, not counting a script; send it in several" in said[1]
    assert isinstance(ask(cluster, replace(HELD, script=bytes(3 << 20)), users[0]), Submitted)


@pytest.mark.parametrize(
    ("words", "refusal"),
    [
        (["-" + "h" * 100_000], "at most 5000 options; give each once"),
        (["-v", "A=" + "x" * 100_000] * 3, "limit of 256 KB; keep long values in a file"),
    ],
    ids=["count", "size"],
)
def test_a_command_line_is_bounded(cluster, words, refusal):
    assert refusal in cluster.run("qsub", *words, check=False).stderr


def test_a_users_jobs_are_counted_apart_and_an_array_is_one(cluster, users):
    cluster.run("qdel", "all")
    with server_setting(cluster, "max_user_jobs", 2):
        first = cluster.submit("true", "-h", "-t", "1-100", user=users[0])
        cluster.submit("true", "-h", user=users[0])
        refused = cluster.run("qsub", "-h", user=users[0], check=False).stderr
        assert "max_user_jobs is 2; wait for some to finish" in refused
        assert cluster.submit("true", "-h", user=users[1])
        cluster.run("qdel", first)
        assert cluster.submit("true", "-h", user=users[0])


def test_commands_that_hold_too_much_are_turned_away_and_others_are_not(start_cluster, users):
    cluster = start_cluster(nodes=1)
    before = peak_memory(cluster, "trqauthd")
    unfinished = relay.frame(relay.CALL, bytes(MAX_FRAME_BYTES))[:-1]
    with ExitStack() as stack:
        callers = [stack.enter_context(door(cluster, users[0]))._socket for _ in range(30)]
        for caller in callers:
            with suppress(ConnectionError):
                caller.sendall(unfinished)
        assert b"MB, which is the limit; run fewer" in callers[
            MAX_BYTES_PER_USER // MAX_FRAME_BYTES
        ].recv(4096)
        assert cluster.submit("true", "-h", user=users[1])
    assert peak_memory(cluster, "trqauthd") - before < 2 * MAX_BYTES_PER_USER
    assert cluster.submit("true", "-h", user=users[0])


def test_past_the_rate_a_user_is_told_and_a_command_waits_its_turn(cluster, users):
    settings = cluster.dir / "server/torque.cfg"
    settings.write_text("MaxRequestRate 2\n")
    answered = 0

    def turned_away():
        nonlocal answered
        try:
            for _ in range(10):
                ask(cluster, Describe(), users[0])
                answered += 1
        except relay.AuthdUnavailable as refusal:
            return str(refusal)

    try:
        assert "limit of 2 requests a second; pause" in until(turned_away)
        assert answered >= 2 * BURST_SECONDS - 1
        assert cluster.run("qstat", "-B", user=users[1], env={"PBS_CLIENTRETRY": "0"})
        assert cluster.submit("true", "-h", user=users[0])
    finally:
        settings.unlink()
        until(lambda: not turned_away())


def test_a_request_overtakes_another_users_flood(cluster, users):
    first = ref(ask(cluster, HELD).id).number
    laborious = job(depend="afterok" + f":{first}" * 300)
    server = psutil.Process(cluster.pids()["pbs_server"])
    with ExitStack() as stack:
        callers = [stack.enter_context(door(cluster, u)) for u in [users[0]] * 200 + [users[1]]]
        server.suspend()
        try:
            for caller in callers:
                send(caller, laborious)
                while caller.receive()[0] != relay.ACTING:  # it is on its way to the server
                    pass
        finally:
            server.resume()
        *flood, last_to_come = (ref(result(caller).id).number for caller in callers)
    assert last_to_come < max(flood)
    cluster.run("qdel", first)
