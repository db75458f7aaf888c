"""The order in which the server answers, and what its replies may show."""

import asyncio
from contextlib import asynccontextmanager
from unittest.mock import Mock

import pytest

from tests.support.server import ANA, Server, job, ref
from torsion.bus.connection import RedisConnection
from torsion.model.job.run import EndKind, Obit
from torsion.model.job.task_definition import TaskDefinition
from torsion.protocol.client.replies import Submitted
from torsion.protocol.client.requests import Describe, ListJobs, ReadTrace, Request
from torsion.protocol.client.task_requests import BrowseJobs, ListSubtasks
from torsion.protocol.client.task_views import Phase
from torsion.protocol.envelopes import Incoming, ToClient
from torsion.protocol.mom import PartReport
from torsion.server import main_loop
from torsion.server.queries.query_loop import CaughtUpConnection


class Head(RedisConnection):
    """Stands in for Redis and the channels. Commits and queries' reads wait for their events."""

    def __init__(self, server):
        super().__init__()
        self.server, self.replies, self.reads_begun = server, {}, 0
        self.disk, self.reads = asyncio.Event(), asyncio.Event()
        self.disk.set()
        self.reads.set()
        self.on_reply = lambda: None

    async def commit(self, commit, digests):
        await self.disk.wait()
        for write in commit.writes:
            self.server.history_store.take(write)
        return {}

    async def publish(self, envelopes):
        for each in envelopes:
            if isinstance(each, ToClient):
                self.replies[each.reply.id] = each.reply.result
                self.on_reply()

    async def send(self, commands):
        self.reads_begun += 1
        await self.reads.wait()
        return [None]

    def history(self, connection):
        """The fake history, with a round trip before each read of a query's."""
        stored = self.server.history_store

        class History:
            index = stored.index

            def __getattr__(self, name):
                async def read(*arguments):
                    if name in ("overdue", "blobs"):
                        return {}
                    if isinstance(connection, CaughtUpConnection) and arguments[0]:
                        await connection.call(name)
                    return await getattr(stored, name)(*arguments)

                return read

        return History()

    def ask(self, name, body):
        self.arrive(Incoming("head", Request(name, "c", ANA, body)), 100)

    async def reply(self, name):
        await self.until(lambda: name in self.replies)
        return self.replies[name]

    async def until(self, condition):
        async with asyncio.timeout(10):
            while not condition():
                await asyncio.sleep(0)

    async def settle(self):
        for _ in range(50):
            await asyncio.sleep(0)


@pytest.fixture
def serving(monkeypatch):
    @asynccontextmanager
    async def serving(server):
        head = Head(server)

        async def listen(on_message):
            head.arrive = on_message
            await asyncio.Event().wait()

        async def nothing_to_fill(*_):
            return False

        server.history_store.index.fill = nothing_to_fill
        monkeypatch.setattr(main_loop, "HistoryStore", head.history)
        monkeypatch.setattr(main_loop, "Clock", Mock())
        store, channels = Mock(commit=head.commit), Mock(listen=listen, send=head.publish)
        loop = main_loop.MainLoop(server.state, store, head, channels, Mock(), Mock())
        running = asyncio.create_task(loop.run())
        await head.settle()
        yield head
        assert not running.done(), running.exception()
        running.cancel()

    return serving


@pytest.mark.parametrize(
    "short", [job(), ListJobs((ref(1),)), Describe()], ids=lambda body: type(body).__name__
)
def test_a_short_request_waits_for_one_page_however_many_listings_are_ahead(serving, short):
    async def story():
        server = Server()
        server.submit()
        async with serving(server) as head:
            head.on_reply = lambda: len(head.replies) == 1 and head.ask("short", short)
            for number in range(20):
                head.ask(f"page{number}", ListJobs())
            await head.until(lambda: len(head.replies) == 21)
            return list(head.replies)

    answered = asyncio.run(story())
    assert answered.index("short") <= 2
    assert [name for name in answered if name != "short"] == [f"page{n}" for n in range(20)]


def test_a_query_shows_the_change_before_it_but_only_once_that_is_on_disk(serving):
    async def story():
        async with serving(Server()) as head:
            head.disk.clear()
            head.ask("qsub", job())
            await head.settle()
            head.ask("qstat", ListJobs((ref(1),)))
            head.ask("tracejob", ReadTrace(ref(1)))
            await head.settle()
            assert not head.replies
            head.disk.set()
            assert [row.job.number for row in (await head.reply("qstat")).rows] == [1]
            assert (await head.reply("tracejob")).lines

    asyncio.run(story())


def test_changes_go_on_while_a_query_waits_for_redis(serving):
    async def story():
        server = Server()
        server.submit()
        async with serving(server) as head:
            head.reads.clear()
            head.ask("tracejob", ReadTrace(ref(1)))
            await head.until(lambda: head.reads_begun)
            head.ask("qsub", job())
            assert isinstance(await head.reply("qsub"), Submitted)
            assert "tracejob" not in head.replies

    asyncio.run(story())


def test_a_run_that_ends_while_a_query_reads_is_shown_as_it_was(serving):
    async def story():
        server = Server()
        server.compose(TaskDefinition("true"))
        run = server.start(1)
        async with serving(server) as head:
            head.reads.clear()
            head.ask("view", ListSubtasks(ref(1)))
            await head.until(lambda: head.reads_begun)
            head.arrive(Incoming("n1", PartReport(run, "spool-n1", obit=Obit(EndKind.EXITED))), 100)
            await head.until(lambda: not server.state.runs)
            head.reads.set()
            assert [each.phase for each in (await head.reply("view")).subtasks] == [Phase.RUNNING]

    asyncio.run(story())


def test_a_job_that_is_due_for_the_history_does_not_move_while_a_query_reads(serving):
    async def story():
        server = Server()
        server.finish(server.submit())
        async with serving(server) as head:
            head.reads.clear()
            head.ask("browse", BrowseJobs())
            await head.until(lambda: head.reads_begun)
            server.state.now += 86400
            server.state.seconds_since_load += 86400
            head.ask("qsub", job())
            await head.reply("qsub")
            assert 1 in server.state.jobs
            head.reads.set()
            assert [each.number for each in (await head.reply("browse")).jobs] == [2, 1]
            await head.until(lambda: 1 in server.history)

    asyncio.run(story())
