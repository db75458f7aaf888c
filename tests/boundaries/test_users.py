"""A user is only ever that user, and sees nothing of what another's job holds."""

import socket
import ssl

import msgspec
import pytest

from tests.support.callers import ask, door, result, server_setting
from tests.support.cluster import until
from tests.support.nodes import configure, home, run_job, start_job, wait_for, write_script
from tests.support.server import ROOT, directives, job, ref
from torsion.commands import relay
from torsion.model.cluster.reservation import Reservation
from torsion.model.errors import Code
from torsion.model.job.task_definition import TaskDefinition
from torsion.protocol.client import requests, task_requests, tokens
from torsion.protocol.client.node_queries import Diagnose, Locate, Peek
from torsion.protocol.client.replies import Refusal

SECRET = "hunter2-of-ana"


def test_a_request_cannot_name_its_own_caller(cluster, users):
    forged = {"id": "x", "body": job(hold=True), "patience": 60.0, "caller": ROOT}
    with door(cluster, users[0]) as connection:
        connection.send(relay.ASK, msgspec.msgpack.encode(forged))
        assert cluster.job(result(connection).id)["euser"] == users[0]
    for_root = msgspec.structs.replace(job(), run_as=ROOT)
    assert ask(cluster, for_root, users[0]).code is Code.BAD_USER


def test_the_id_of_anothers_request_does_not_fetch_its_reply(cluster, users):
    first, again, other = (ask(cluster, job(hold=True), u, "same") for u in (users[0], *users))
    assert first == again != other


def test_no_request_touches_anothers_job_or_takes_an_operators_right(cluster, users):
    owner, other = users
    theirs = ref(cluster.submit("true", "-h", user=owner))
    mine = ref(cluster.submit("true", "-h", user=other))
    before = cluster.job(theirs.number), cluster.qmgr("print server")
    on_a_job = (
        requests.DeleteJob, requests.HoldJob, requests.ReleaseJob, requests.AlterJob,
        requests.MoveJob, requests.RerunJob, requests.SignalJob, requests.MessageJob,
        requests.RunJob, requests.ReadTrace,
        task_requests.SubmitJob, task_requests.Cancel, task_requests.Requeue,
    )  # fmt: skip
    for body in (
        *(kind(theirs) for kind in on_a_job),
        requests.OrderJob(mine, other=theirs),
        requests.AskRun(theirs, Locate()),
        task_requests.AddTasks(theirs, (TaskDefinition("true"),)),
        job(depend=f"beforeok:{theirs.number}"),
        requests.RunJob(mine),
        requests.DeleteJob(mine, purge=True),
        requests.HoldJob(mine, kinds="s"),
        requests.Configure(directives(f"set server operators += {other}@localhost")),
        requests.Configure(directives("set node node1 state = offline")),
        requests.Declare((), dry_run=True),
        requests.Reserve(Reservation("mine", ("node1",), 2e9, users=(other,))),
        requests.Unreserve("any"),
        requests.AskNode("node1", Diagnose()),
        requests.Terminate(),
        task_requests.RunOnNodes(("node1",), TaskDefinition("true")),
        tokens.ListTokens(owner),
        tokens.RevokeTokens(user=owner),
    ):
        answer = ask(cluster, body, other)
        assert isinstance(answer, Refusal), body
        assert answer.code is Code.UNAUTHORIZED, (body, answer)
    assert (cluster.job(theirs.number), cluster.qmgr("print server")) == before


@pytest.mark.parametrize("role", ["operators", "managers"])
def test_an_operator_cannot_choose_what_runs_as_another_user(cluster, users, role):
    owner, operator = users
    job_id = cluster.submit("true", "-h", user=owner)
    with server_setting(cluster, role, f"{operator}@localhost"):
        for change in (
            {"environment": {b"BASH_ENV": b"/tmp/mine"}},
            {"fields": {"shells": ["/tmp/mine"]}},
            {"fields": {"resources": {"Prologue": "/tmp/mine"}}},
            {"fields": {"output_path": "localhost:.bashrc"}},
            {"fields": {"stage_in": [".bashrc@localhost:/tmp/mine"]}},
            {"fields": {"stage_out": [".ssh/id_rsa@localhost:/tmp/mine"]}},
            {"fields": {"init_dir": "/tmp"}},
            {"fields": {"umask": 0}},
        ):
            answer = ask(cluster, requests.AlterJob(ref(job_id), **change), operator)
            assert f"only {owner}, or root" in getattr(answer, "detail", ""), change
        cluster.run("qalter", "-l", "walltime=5", "-N", "new", "-p", "9", job_id, user=operator)
    for user in (owner, None):
        cluster.run("qalter", "-v", "A=b", "-S", "/bin/sh", job_id, user=user)


def test_no_answer_file_or_process_shows_anothers_script_variables_or_output(cluster, users):
    owner, other = users
    go = cluster.work / "secret-go"
    options = "-v", f"TOKEN={SECRET}", "-F", "argument-of-ana"
    script = f"echo {SECRET} | tee $TMPDIR/copy"
    ended = ref(run_job(cluster, script, *options, user=owner)["id"])
    create = task_requests.CreateJob(job().spec, (TaskDefinition(f"echo {SECRET}"),), submit=True)
    composed = ref(ask(cluster, create, owner).job)
    cluster.wait(composed.number)
    running = ref(start_job(cluster, f"{script}; {wait_for(go)}", *options, user=owner))

    def shown_to(user):
        """The places in which the user finds a secret."""
        found = set()
        for each in (ended, composed, running):
            for query in (
                requests.ListJobs((each,), variables=True),
                requests.ListJobs((each,), variables=True, members=True),
                requests.ReadTrace(each),
                requests.AskRun(each, Peek("o")),
                task_requests.BrowseJobs(),
                task_requests.ViewJob(each),
                task_requests.ListTasks(each),
                task_requests.ListSubtasks(each, output=True),
            ):
                if b"-of-ana" in msgspec.msgpack.encode(ask(cluster, query, user)):
                    found.add(type(query).__name__)
        session = until(lambda: cluster.job(running.number).get("session_id"))
        places = cluster.dir, cluster.work, f"/proc/{session}/environ"
        grep = "grep", "-rlsa", "--devices=skip", "--exclude-dir=python", SECRET
        return found | set(cluster.run(*grep, *places, user=user, check=False).stdout.split())

    try:
        own = shown_to(owner)
        assert own > {"ListJobs", "AskRun", "ListTasks", "ListSubtasks"}
        assert any(path.endswith(".SC") for path in own)
        assert shown_to(other) == set()
    finally:
        go.touch()
    cluster.wait(running.number)


def test_output_that_stays_on_the_node_is_closed_to_others(start_cluster, users):
    cluster = start_cluster(nodes=1)
    copier = write_script(cluster.work / "copier", "echo No such file or directory; exit 1")
    configure(cluster, "node1", f"$rcpcmd {copier}", without=("$usecp",))
    done = run_job(cluster, f"echo {SECRET}", "-W", "umask=022", user=users[0])
    kept = home(cluster) / f"undelivered/{done['id']}.OU"
    assert cluster.run("cat", kept, user=users[0]).stdout == f"{SECRET}\n"
    assert cluster.run("cat", kept, user=users[1], check=False).stdout == ""


def test_redis_does_nothing_without_a_credential(cluster):
    settings = (cluster.dir / "server/torsion.toml").read_text()
    ours = msgspec.toml.decode(settings)["redis"]
    context = ssl.create_default_context(cafile=ours["ca_file"])
    plain = socket.create_connection((ours["address"], ours["port"]))
    with context.wrap_socket(plain, server_hostname=ours["address"]) as redis:
        for command in (b"KEYS *", b"PSUBSCRIBE *", b"PUBLISH up:localhost x"):
            redis.sendall(command + b"\r\n")
            assert redis.recv(200).startswith(b"-NOAUTH")
