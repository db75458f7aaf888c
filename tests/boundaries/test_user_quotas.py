"""The bounds on what one user can make the server hold, on a virtual clock."""

import asyncio
import os
import socket
import threading
from types import SimpleNamespace

import msgspec
import pytest
from msgspec.structs import replace

from tests.fuzz.in_process_authd import InProcessAuthd
from tests.support.server import ANA, BEN, Server, composed, job, ref
from torsion.authd.connection import Connection, UsageByUser
from torsion.bus.channels.client import RequestChannel
from torsion.model.job.task_definition import TaskDefinition
from torsion.protocol.client import requests
from torsion.protocol.client.task_requests import AddTasks, Requeue
from torsion.protocol.envelopes import Incoming
from torsion.server import inbox

LARGE = 400_000


def with_script(letter):
    return replace(job(hold=True), script=letter * LARGE)


@pytest.fixture
def server():
    started = Server()
    started.qmgr("set server max_user_megabytes = 1, query_other_jobs = true")
    return started


def test_equal_scripts_count_once_and_until_their_jobs_leave_the_listing(server):
    for letter in (b"a", b"a", b"a", b"b"):
        server.ok(with_script(letter))
    server.restart()
    assert "max_user_megabytes, 1; keep data in files" in server.refused(with_script(b"c")).detail
    server.ok(with_script(b"c"), BEN)
    server.ok(job())
    server.ok(requests.DeleteJob(ref(4)))
    server.refused(with_script(b"c"))
    server.wait(305)
    server.ok(with_script(b"c"))


@pytest.mark.parametrize(
    "body",
    [
        replace(job(), environment={b"A": b"x" * 60_000}),
        replace(job(), arguments="x" * 60_000),
        job(stage_in=("a@h:" + "b" * 4000,) * 15),
        job(depend="afterok" + ":1" * 5000),
        requests.AlterJob(ref(1), environment={b"A": b"x" * 60_000}),
        requests.AlterJob(ref(1), fields={"stage_in": ["a@h:" + "b" * 4000] * 15}),
        composed(*[TaskDefinition("x" * 1000)] * 60),
        AddTasks(ref(2), (TaskDefinition("x" * 1000),) * 60),
    ],
    ids=lambda body: type(body).__name__,
)
def test_every_way_to_store_text_counts(server, body):
    server.ok(replace(job(hold=True), script=b"x" * 1_000_000))
    server.compose(submit=False)
    assert "max_user_megabytes" in server.refused(body).detail


def test_a_job_that_is_requeued_counts_again(server):
    server.qmgr("set server max_user_jobs = 1")
    server.finish(server.submit(), 1)
    server.submit(hold=True)
    assert "max_user_jobs" in server.refused(Requeue(ref(1))).detail


@pytest.mark.parametrize("field", ["environment", "arguments"])
def test_large_jobs_make_a_page_shorter_and_not_larger(field):
    server, listed, cursor = Server(), [], (0, 0)
    for number in range(100):
        text = f"{number:03}" * 40_000
        server.ok(
            replace(job(), **{field: text if field == "arguments" else {b"A": text.encode()}})
        )
    while cursor:
        page = server.query(requests.ListJobs(variables=True, cursor=cursor))
        assert len(msgspec.msgpack.encode(page)) < 5 << 20
        listed, cursor = listed + [row.job.number for row in page.rows], page.cursor
    assert listed == list(range(1, 101))


def test_a_scripts_hash_is_not_shown_to_others(server):
    server.ok(with_script(b"a"))
    digest = server.state.jobs[1].tasks[0].spec.script.encode()
    assert digest not in msgspec.msgpack.encode(server.query(requests.ListJobs(), BEN))


def waiting(request_id, who=ANA, client="c"):
    return Incoming("head", requests.Request(str(request_id), client, who, requests.Describe()))


@pytest.mark.parametrize(
    ("size", "kept"), [(1, inbox.MAX_WAITING_PER_SENDER), (inbox.MAX_BYTES_PER_SENDER // 4, 4)]
)
def test_a_flood_fills_only_its_senders_part_of_the_inbox(size, kept):
    box = inbox.Inbox()
    for _ in range(2):  # the second time shows that all was given back
        for number in range(2 * inbox.MAX_WAITING_PER_SENDER):
            box.add(("head", "ana"), waiting(number), size)
        box.add(("head", "ben"), waiting("ben", BEN), size)
        order = [box.take().message.id for _ in range(len(box))]
        assert order == ["0", "ben", *map(str, range(1, kept))]


def test_a_repeat_keeps_its_turn_and_is_answered_where_it_came_from():
    box = inbox.Inbox()
    for each in (waiting(1), waiting(2), waiting(1, client="restarted")):
        box.add(("head", "ana"), each, 1)
    assert [box.take() for _ in range(len(box))] == [waiting(1, client="restarted"), waiting(2)]


def test_a_caller_who_leaves_is_counted_until_redis_has_the_request():
    async def story():
        sending, taken, usage = asyncio.Event(), asyncio.Event(), UsageByUser()

        async def send(_request):
            sending.set()
            return await taken.wait()

        client = RequestChannel.__new__(RequestChannel)
        client._name, client._where, client._pending = "c", "head", {}
        client._channel = SimpleNamespace(outage="", send=send)
        loop = asyncio.get_running_loop()
        ours, theirs = socket.socketpair()
        transport, connection = await loop.connect_accepted_socket(
            lambda: Connection(usage, lambda _: client.ask("id", ANA, job())), theirs
        )
        ours.sendall(b"abc")
        await sending.wait()
        ours.close()
        while not transport.is_closing():
            await asyncio.sleep(0)
        for _ in range(10):
            await asyncio.sleep(0)
        assert (usage.connections.total(), usage.bytes.total()) == (1, 3)
        taken.set()
        await asyncio.wait([connection._task])
        assert (usage.connections.total(), usage.bytes.total()) == (0, 0)

    asyncio.run(story())


@pytest.mark.parametrize("command", [b"qmgr", b"qsub"])
def test_long_input_is_read_in_its_senders_own_thread(monkeypatch, command):
    threads = set()

    def note_thread(text):
        if "remark" in text:
            threads.add(threading.current_thread().name)
        return text

    for module in ("config_text", "submission.script"):
        monkeypatch.setattr(f"torsion.formats.torque.{module}.plain_blanks", note_thread)
    InProcessAuthd().run(command, file=b"# remark\n" * 1000)
    assert threads == {f"reading-{os.getuid()}_0"}


def test_small_files_cannot_expand_without_end(monkeypatch):
    monkeypatch.setattr("torsion.commands.torque.cluster.qmgr._MOST_DIRECTIVES", 500)
    said = InProcessAuthd().run(b"qmgr", b"-n", *[b"--nodes", b"file"] * 6, file=b"c[1-100]")
    assert b"over the limit of 500 nodes and commands; name each file once" in said
