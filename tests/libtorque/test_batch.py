"""The batch protocol, on a local cluster."""

import os
import pwd
import re
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack

import pytest

from tests.support.cluster import LocalCluster, until
from tests.support.libtorque import BatchClient, encoded, request, settings_of
from torsion.authd.connection import MAX_CONNECTIONS_PER_USER
from torsion.formats.dis.batch_requests import SCRIPT_CHUNK_BYTES, BatchObject, Kind, Operator
from torsion.model.errors import Code
from torsion.runtime import loopback

CREATE, DELETE, SET, UNSET = range(4)
NOT_SUPPORTED, BAD_PROTOCOL = 15031, 15058


def held(client, **attributes):
    return client.submit(Hold_Types="u", **attributes)


def on_job(client, kind, job_id, attributes=(), **options):
    return client.ask(kind, SET, BatchObject.JOB, job_id, attributes, **options).code


def exists(cluster, job_id):
    return cluster.run("qstat", job_id, check=False).returncode == 0


def script_of(size, ending):
    return "#" * (size - len(ending) - 1) + "\n" + ending


def ask_trqauthd(cluster, question, path=None):
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(str(path or settings_of(cluster)["socket"]))
        connection.sendall(question.encode())
        return connection.makefile().read()


def test_trqauthd_names_itself_and_vouches_only_for_connections_to_itself(cluster, client):
    port, own = settings_of(cluster)["port"], client.socket.getsockname()[1]
    assert ask_trqauthd(cluster, "2|") == f"0|9|localhost|{port}|"
    assert ask_trqauthd(cluster, f"1|9|localhost|{port}|1|4|root|1|{own}|") == "0|0||"
    elsewhere = ask_trqauthd(cluster, "1|4|head|15001|1|4|root|1|999999|")
    assert elsewhere.startswith("15096|")
    assert f"name localhost:{port}" in elsewhere
    assert ask_trqauthd(cluster, "4|4|root|1|").startswith(f"{NOT_SUPPORTED}|")
    assert ask_trqauthd(cluster, "1|99999999|").startswith("15004|")


def test_a_job_runs_with_its_attributes_and_a_script_of_several_chunks(cluster, client):
    job_id = client.submit(
        script_of(2 * SCRIPT_CHUNK_BYTES + 9, 'echo "$A $B $1 $PWD"; umask; exit 3\n'),
        Job_Name="chunks",
        Variable_List=rf"A=1\,2,B=x,y,PBS_O_INITDIR={cluster.work}",
        Output_Path=f"{socket.gethostname()}:{cluster.work}/chunks.out",
        Join_Path="oe",
        job_arguments="first",
        umask="23",
        **{"Resource_List.walltime": "90"},
    )
    cluster.wait(job_id)
    assert (cluster.work / "chunks.out").read_text() == f"1,2 x,y first {cluster.work}\n0027\n"
    job = client.job(job_id)
    assert (job["exit_status"], job["Resource_List.walltime"]) == ("3", "00:01:30")
    assert job["ctime"].isdigit()
    wanted = {"job_state": "", "Resource_List": ""}
    assert set(client.ok(Kind.JOB_STATUS, job_id, wanted)[job_id]) == {
        name for name in job if name.partition(".")[0] in wanted
    }


def test_a_client_that_dies_before_its_commit_leaves_no_job(cluster, client):
    ids = []
    for queue_job, script, size in (
        (Kind.QUEUE_JOB, Kind.SCRIPT, 10),
        (Kind.QUEUE_JOB_2, Kind.SCRIPT_2, 0),
        (Kind.QUEUE_JOB, Kind.SCRIPT, SCRIPT_CHUNK_BYTES),
    ):
        with BatchClient(cluster) as dying:
            ids.append(dying.ok(queue_job, "", "", {}))
            dying.send_script(ids[-1], "#" * size, script)
            dying.socket.shutdown(socket.SHUT_WR)
            assert dying.socket.recv(1) == b""
    assert held(client) not in ids
    assert {client.ask(Kind.JOB_STATUS, each, {}).code for each in ids} == {Code.UNKNOWN_JOB}


@pytest.mark.parametrize("sent", [100, None])
def test_a_client_that_dies_before_the_reply_to_a_chunk_leaves_no_job(cluster, client, sent):
    with BatchClient(cluster) as dying:
        job_id = dying.ok(Kind.QUEUE_JOB_2, "", "", {})
        dying.send_script(job_id, chunk := "#" * SCRIPT_CHUNK_BYTES)
        dying.socket.sendall(request(Kind.SCRIPT_2, 1, 0, len(chunk), job_id, chunk)[:sent])
    held(client)
    assert not exists(cluster, job_id)


def test_a_client_that_exits_after_a_full_chunk_finds_its_job_held(cluster, client):
    with BatchClient(cluster) as exiting:
        job_id = exiting.submit(script_of(SCRIPT_CHUNK_BYTES, "exit 4\n"))
    until(lambda: client.ask(Kind.JOB_STATUS, job_id, {}).code == 0)
    assert client.job(job_id)["job_state"] == "H"
    assert "may be cut short" in cluster.run("tracejob", job_id).stdout
    assert on_job(client, Kind.RELEASE, job_id, {"Hold_Types": "u"}) == 0
    assert cluster.wait(job_id)["exit_status"] == "4"


def test_an_empty_script_makes_a_job(cluster, client):
    job_id = client.submit("")
    client.disconnect()
    assert cluster.wait(job_id)["exit_status"] == "0"


def test_a_script_that_fills_its_last_chunk_is_committed_by_the_next_request(cluster, client):
    assert client.job(held(client, script="#" * SCRIPT_CHUNK_BYTES))["job_state"] == "H"
    job_id = held(client, script="#" * SCRIPT_CHUNK_BYTES)
    client.disconnect()
    assert exists(cluster, job_id)


@pytest.mark.slow
def test_silence_commits_a_script_and_a_chunk_after_it_deletes_the_job(cluster, client):
    job_id = held(client, script="#" * SCRIPT_CHUNK_BYTES)
    until(lambda: exists(cluster, job_id))
    assert "was deleted" in client.ask(Kind.SCRIPT_2, 1, 0, 1, job_id, "x").value
    assert client.job(job_id)["job_state"] == "C"


def test_a_connection_and_its_jobs_survive_the_servers_death(cluster, client):
    stored = held(client)
    promised = client.ok(Kind.QUEUE_JOB, "", "", {"Hold_Types": "u"})
    cluster.kill("pbs_server")
    cluster.up()
    client.send_script(promised, "true\n", Kind.SCRIPT)
    assert client.ok(Kind.READY_TO_COMMIT, promised) == client.ok(Kind.COMMIT, promised) == promised
    assert [client.job(each)["job_state"] for each in (stored, promised)] == ["H", "H"]


@pytest.mark.parametrize(
    ("queue", "attributes", "code", "words"),
    [
        ("nowhere", {}, Code.UNKNOWN_QUEUE, "nowhere"),
        ("", {"Job_Nmae": "x"}, Code.UNDEFINED_ATTRIBUTE, "did you mean Job_Name"),
        ("", {"Priority": "high"}, Code.BAD_VALUE, "Priority"),
        ("", {"Resource_List.nodes": "99"}, Code.EXCEEDS_LIMITS, "99"),
        ("", {"job_array_request": "5-x"}, Code.BAD_ARRAY, "5-x"),
        ("", {"interactive": "4711"}, NOT_SUPPORTED, "qsub -I"),
        ("", {"job_arguments": b"\xff"}, Code.BAD_VALUE, "UTF-8"),
    ],
)
def test_a_job_is_refused_before_it_gets_an_id(client, queue, attributes, code, words):
    reply = client.ask(Kind.QUEUE_JOB_2, "", queue, attributes)
    assert reply.code == code
    assert words in reply.value


def test_the_user_is_the_connections_owner_whatever_the_message_says(cluster, client, users):
    roots = held(client)
    with BatchClient(cluster, pwd.getpwnam(users[0]).pw_uid) as theirs:
        assert client.job(held(theirs))["euser"] == users[0]
        assert on_job(theirs, Kind.DELETE, roots) == Code.UNAUTHORIZED
        assert "Variable_List" not in theirs.job(roots)
        assert (
            theirs.ask(Kind.MANAGER, CREATE, BatchObject.QUEUE, "q", {}).code == Code.UNAUTHORIZED
        )
        assert theirs.ask(Kind.QUEUE_JOB_2, "", "", {"proxy_user": "root"}).code == Code.BAD_USER


def test_a_socket_that_has_been_closed_has_no_owner():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        with socket.create_connection(listener.getsockname()):
            accepted = listener.accept()[0]
            assert loopback.peer_of(accepted).uid == os.geteuid()
        with accepted:
            assert loopback.peer_of(accepted) is None
        assert loopback.owner_of(listener.getsockname(), ("127.0.0.1", 1)) is None


def test_waiting_jobs_are_altered_moved_ordered_selected_and_deleted(client):
    settings = {"queue_type": "execution", "enabled": "true"}
    client.ok(Kind.MANAGER, CREATE, BatchObject.QUEUE, "stopped", settings)
    first, second = held(client), client.submit(queue="stopped@localhost:15001")
    client.ok(Kind.MOVE, first, "stopped")
    client.ok(Kind.ORDER, first, second)
    assert on_job(client, Kind.RELEASE, first, {"Hold_Types": "u"}) == 0
    assert on_job(client, Kind.HOLD, f"{second}:15001", {"Hold_Types": "o"}) == 0
    assert on_job(client, Kind.ALTER, first, {"Priority": "7", "Resource_List.mem": "1gb"}) == 0
    assert on_job(client, Kind.ALTER, first, {"job_arguments": "x"}) == Code.READ_ONLY

    def selected(*condition):
        return client.ok(Kind.SELECT, [("destination", "stopped", Operator.EQ), condition])

    assert selected("job_state", "H", Operator.EQ) == [second]
    assert selected("job_state", "H", Operator.NE) == [first]
    assert selected("job_state", "T", Operator.EQ) == []
    assert selected("Priority", "6", Operator.GT) == [first]
    assert selected("Resource_List.mem", "1024mb", Operator.GE) == [first]
    assert client.ask(Kind.SELECT, [("Job_Name", "x", Operator.NE)]).code == NOT_SUPPORTED
    assert client.ok(Kind.LOCATE, first) == "localhost"
    assert client.ok(Kind.QUEUE_STATUS, "stopped", {})["stopped"]["total_jobs"] == "2"
    assert on_job(client, Kind.DELETE, first, extension="not needed") == 0
    assert "not needed" in client.job(first)["comment"]
    assert on_job(client, Kind.DELETE, "all") == 0
    assert client.job(second)["job_state"] == "C"


def test_an_array_is_listed_by_member_or_as_a_whole_and_deleted_in_part(client):
    array = held(client, job_array_request="1-3")
    assert on_job(client, Kind.DELETE, array, extension="array_range=2-3") == 0
    members = client.ok(Kind.JOB_STATUS, array, {})
    assert [each["job_state"] for each in members.values()] == ["H", "C", "C"]
    assert list(client.ok(Kind.JOB_STATUS, array, {}, extension="summarize_arraysC")) == [array]


def test_a_job_is_run_told_rerun_and_signalled(cluster, client):
    client.ok(
        Kind.MANAGER, CREATE, BatchObject.QUEUE, "manual", {"queue_type": "e", "enabled": "t"}
    )
    log = cluster.work / "told.out"
    job_id = client.submit("exec sleep 600\n", "manual", Output_Path=str(log), Join_Path="oe")
    client.ok(Kind.RUN, job_id, "node2", 0)
    until(lambda: "session_id" in client.job(job_id))
    client.ok(Kind.MESSAGE, job_id, 1, "a note")
    until(lambda: "a note" in log.read_text())
    client.ok(Kind.RERUN, job_id)
    cluster.wait(job_id, "Q")
    client.ok(Kind.RUN_ASYNC, job_id, "node1", 0)
    until(lambda: "session_id" in client.job(job_id))
    client.ok(Kind.SIGNAL, job_id, "SIGKILL")
    assert cluster.wait(job_id)["exit_status"] == "265"


def test_a_manager_changes_nodes_and_the_server(client):
    def node():
        return client.ok(Kind.NODE_STATUS, "node2", {})["node2"]

    def change(verb, target, name, *attributes):
        client.ok(Kind.MANAGER, verb, target, name, attributes)

    offline, label = ("state", "offline"), ("properties", "ib", Operator.INCR)
    change(SET, BatchObject.NODE, "node2", (*offline, Operator.INCR), label)
    assert node()["state"] == "offline"
    assert list(client.ok(Kind.NODE_STATUS, ":ib", {})) == ["node2"]
    change(
        SET, BatchObject.NODE, "node2", (*offline, Operator.DECR), ("state", "down", Operator.INCR)
    )
    assert node()["state"] == "free"
    change(SET, BatchObject.SERVER, "", ("resources_max.mem", "9tb", Operator.SET))
    assert client.ok(Kind.SERVER_STATUS, "", {})["localhost"]["resources_max.mem"] == "9tb"
    change(UNSET, BatchObject.SERVER, "", ("resources_max.mem", "", Operator.SET))
    assert "resources_max.mem" not in client.ok(Kind.SERVER_STATUS, "", {})["localhost"]
    assert client.ask(Kind.NODE_STATUS, "node9", {}).code == Code.UNKNOWN_NODE


def test_any_other_request_is_not_supported(client):
    assert on_job(client, Kind.CHECKPOINT, "1") == NOT_SUPPORTED
    assert client.ask(Kind.QUERY_RESOURCES, 0, 1, "nodes").code == NOT_SUPPORTED
    assert client.ask(56, "1.head", 0).code == NOT_SUPPORTED
    assert client.socket.recv(1) == b""


@pytest.mark.parametrize(
    "data", [b"GET / HTTP/1.0\r\n\r\n", encoded(2, 2, 19, 1 << 40), encoded(2, 2, 16, "a", 1 << 30)]
)
def test_stalled_and_malformed_clients_hold_up_nobody(cluster, client, data):
    with BatchClient(cluster) as stalled, BatchClient(cluster) as malformed:
        whole = request(Kind.SERVER_STATUS, "", {})
        stalled.socket.sendall(whole[:9])
        assert malformed.exchange(data).code == BAD_PROTOCOL
        assert client.exchange(whole).code == stalled.exchange(whole[9:]).code == 0


def test_connections_and_requests_count_against_the_limits_of_commands(cluster, users):
    uid, asked = pwd.getpwnam(users[1]).pw_uid, request(Kind.CHECKPOINT, SET, 2, "1", {})
    with ExitStack() as stack:
        clients = [
            stack.enter_context(BatchClient(cluster, uid)) for _ in range(MAX_CONNECTIONS_PER_USER)
        ]
        assert clients[-1].exchange(asked).code == NOT_SUPPORTED
        assert stack.enter_context(BatchClient(cluster, uid)).exchange(b"").code == Code.UNAVAILABLE
        (limits := cluster.dir / "server/torque.cfg").write_text("MAXREQUESTRATE 1\n")
        stack.callback(until, lambda: clients[0].exchange(asked).code == NOT_SUPPORTED)
        stack.callback(limits.unlink)
        until(lambda: "1 requests a second" in clients[0].exchange(asked).value)


def test_trqauthd_serves_the_sockets_that_systemd_passes_it(cluster):
    activate = shutil.which("systemd-socket-activate") or pytest.skip("systemd is not installed")
    (home := cluster.dir / "activated").mkdir()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    text = (cluster.dir / "server/torsion.toml").read_text()
    text = re.sub(r"\[libtorque\][^[]*", "", text)
    text = re.sub(r"(?m)^(home|socket) = .*", rf'\1 = "{home}/\1"', text)
    (home / "torsion.toml").write_text(text)
    argv = [activate, "-l", f"127.0.0.1:{port}", "-l", home / "unix", sys.executable]
    with subprocess.Popen(
        [*argv, "-m", "torsion.authd", "--config", home / "torsion.toml"]
    ) as authd:
        try:
            until((home / "unix").exists)
            assert ask_trqauthd(cluster, "2|", home / "unix") == f"0|9|localhost|{port}|"
            with BatchClient(cluster, port=port) as client:
                assert "batch" in client.ok(Kind.QUEUE_STATUS, "", {})
        finally:
            authd.terminate()


def test_a_second_cluster_leaves_the_socket_to_the_first(cluster):
    second = LocalCluster(cluster.dir.parent, "second")
    path = {"TORSION_LIBTORQUE_SOCKET": settings_of(cluster)["socket"]}
    refused = second.local("up", "--libtorque", env=path, check=False)
    second.down()
    assert refused.returncode == 1
    assert "is in use" in refused.stderr
    assert ask_trqauthd(cluster, "2|").startswith("0|")
