"""trqauthd knows who calls, and no caller can hold up another."""

import socket
import subprocess
from contextlib import ExitStack, closing

import pytest

from tests.support.cluster import TORSION
from torsion.authd.connection import MAX_CONNECTIONS_PER_USER, MAX_FRAME_BYTES
from torsion.commands import relay


@pytest.fixture(autouse=True)
def _no_traceback(cluster):
    yield
    for log in (cluster.dir / "server/client_logs").iterdir():
        assert "Traceback" not in log.read_text()


def door(cluster):
    return closing(relay.AuthdSocket(cluster.env["TORSION_SOCKET"], patience=60))


def last_words(connection):
    while (received := connection.receive())[0] == relay.PULSE:
        pass
    return received[0], received[1].decode()


def test_identity_comes_from_the_kernel_and_not_from_variables(cluster, users):
    job_id = cluster.submit("true", "-h", user=users[0], env={"USER": "root", "LOGNAME": "root"})
    assert cluster.job(job_id)["Job_Owner"] == f"{users[0]}@localhost"


def test_a_uid_with_no_account_is_told_so(cluster, users):
    options = {"env": cluster.env, "cwd": cluster.work, "capture_output": True, "text": True}
    result = subprocess.run(["qstat"], user=2_000_000_123, **options)
    assert result.stderr == "qstat: uid 2000000123 has no account on localhost\n"


@pytest.mark.parametrize(
    ("verb", "data"),
    [(relay.CALL, b""), (relay.CALL, b"/\0id\0x\0\0\0y\0"), (relay.ASK, b"\xc1"), (0, b"hello")],
)
def test_a_request_that_cannot_be_read_gets_one_line(cluster, verb, data):
    with door(cluster) as connection:
        connection.send(verb, data)
        verb, text = last_words(connection)
    assert verb == relay.FAILURE
    assert text.startswith("trqauthd cannot read the request")


def test_an_oversized_frame_is_refused_from_its_header(cluster):
    with socket.socket(socket.AF_UNIX) as peer:
        peer.connect(cluster.env["TORSION_SOCKET"])
        peer.sendall(bytes([relay.CALL]) + (MAX_FRAME_BYTES + 1).to_bytes(4))
        assert b"over the limit" in b"".join(iter(lambda: peer.recv(4096), b""))


def test_one_users_stalled_commands_hold_up_only_that_user(cluster, users):
    awaiting_stdin = b"\0".join([b"/", b"id", b"18", b"", b"", b"1", b"qsub", b""])
    with ExitStack() as stack:
        for _ in range(MAX_CONNECTIONS_PER_USER):
            stack.enter_context(door(cluster)).send(relay.CALL, awaiting_stdin)
        result = cluster.run("qstat", env={"PBS_CLIENTRETRY": "0"}, check=False)
        assert f"{MAX_CONNECTIONS_PER_USER} commands under way" in result.stderr
        assert cluster.submit("true", "-h", user=users[0])
    assert cluster.submit("true", "-h")


def test_a_reader_that_stalls_holds_up_nobody_and_may_leave_quietly(cluster):
    cluster.submit("true", "-h", "-t", "1-2000")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(["qstat", "-f", "-t"], env=cluster.env, **pipes) as stalled:
        assert stalled.stdout.readline().startswith(b"Job Id:")
        assert cluster.submit("true", "-h")
        stalled.stdout.close()
        assert stalled.stderr.read() == b""


def test_a_directory_that_has_gone_matters_only_to_qsub(cluster):
    script = "mkdir gone; cd gone; rmdir ../gone; qstat -B && qsub </dev/null"
    result = cluster.run("sh", "-c", script, check=False)
    assert "localhost" in result.stdout
    assert result.stderr == "qsub: the current directory no longer exists; change to another\n"


@pytest.mark.parametrize("command", [("qdel",), (*TORSION, "why")])
def test_a_command_meant_for_another_server_does_nothing_here(cluster, command):
    result = cluster.run(*command, "1", env={"PBS_DEFAULT": "other"}, check=False)
    assert "not other; unset PBS_DEFAULT" in result.stderr
