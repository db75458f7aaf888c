"""Runs trqauthd's code in front of the server's decisions and the scheduler, with no sockets."""

import asyncio
import copyreg
import os
import pickle
import struct
import sys
from functools import cache
from types import SimpleNamespace

import msgspec

from tests.support.server import BATCH, ROOT, Server
from torsion.authd.connection import Connection, UsageByUser
from torsion.authd.service import AuthdService
from torsion.commands import relay
from torsion.model.job.sweeps import Sweep
from torsion.model.job.task_definition import TaskDefinition
from torsion.model.resources.site import SiteResources
from torsion.protocol.client.replies import Done, Result
from torsion.protocol.client.requests import Query, Request
from torsion.protocol.scheduler import Proposal
from torsion.protocol.store.tables import FOLLOWED, ROW_TYPES, Change, Table
from torsion.sched.explain.queries import answer
from torsion.sched.policy.cycle import run_cycle
from torsion.sched.state.cluster_view import ClusterView
from torsion.server.queries.answers import answer_query

_SITE = "set server acl_roots = root, resources_available.matlab = 5, query_other_jobs = t"
_SETTINGS = SimpleNamespace(host="head", server_name="head", home="/nonexistent")
_FROM_THE_CALLER = (relay.READ_FILE, relay.READ_STDIN, relay.RESOLVE, relay.RUN)
_KEPT_SITES = {}


def _kept_site(key):
    return _KEPT_SITES[key]


# It holds a cache that cannot be pickled. It never changes, so copies of a server can share it.
copyreg.pickle(
    SiteResources, lambda site: (_kept_site, (id(_KEPT_SITES.setdefault(id(site), site)),))
)


@cache
def _busy_server():
    """Job 1 has failed, 2 runs, 3 is held, 4 is an array and 5 a job of tasks."""
    server = Server("n1 np=4 gpus=1 fat\nn2 np=4", BATCH + _SITE)
    server.finish(server.submit(who=ROOT), 1)
    server.start(server.submit(who=ROOT))
    server.submit(who=ROOT, hold=True)
    server.submit(who=ROOT, array="1-5")
    server.compose(
        TaskDefinition("a *", "a", Sweep(1, 3)), TaskDefinition("b", depends_on=("a",)), who=ROOT
    )
    server.writes, server.view = [], None
    return pickle.dumps(server)


def _fresh_server():
    server = pickle.loads(_busy_server())
    server.view = ClusterView()
    server.view.apply(
        Change(table, key, msgspec.msgpack.decode(row, type=ROW_TYPES[table]))
        for table in Table
        if table in FOLLOWED
        for key, row in server.rows[table].items()
    )
    return server


class _FakeRequestChannel:
    """Replaces trqauthd's channel to the server. Every caller is root, to reach the most code."""

    def __init__(self):
        self.server = None

    async def ask(self, request_id, _caller, body, _patience, _on_delay, token, _doubt):
        sent = msgspec.msgpack.encode(Request(request_id, "c", ROOT, body, token))
        request = msgspec.msgpack.decode(sent, type=Request)
        self.server = server = self.server or _fresh_server()
        if isinstance(body, Query):
            result = await answer_query(server.state, server.history_store, "head", request)
        else:
            result = self._act(request)
        return msgspec.msgpack.decode(msgspec.msgpack.encode(result), type=Result)

    def _act(self, request):
        server = self.server
        server.tell("head", request)
        cycle = run_cycle(server.view, server.state.now)
        server.tell("", Proposal("p", cycle.placements))
        if server.scheduler_queries:
            return answer(cycle, server.scheduler_queries.pop())
        return server.replies.pop().result if server.replies else Done()  # Done: sent to a node


class _Caller:
    """The transport of a caller who answers each of trqauthd's questions with `file`."""

    def __init__(self, connection, file):
        self.output = b""
        self._connection = connection
        self._file = file
        self._closed = False

    def get_extra_info(self, _name):
        return SimpleNamespace(getsockopt=lambda *_: struct.pack("iII", 0, os.getuid(), 0))

    def get_write_buffer_size(self):
        return 0

    def is_closing(self):
        return self._closed

    def close(self):
        self._closed = True

    def write(self, data):
        self.output += data
        if data and data[0] in _FROM_THE_CALLER:
            reply = b"/home/ana" if data[0] == relay.RESOLVE else self._file
            self._connection.data_received(relay.frame(relay.ANSWER, reply))


class InProcessAuthd:
    def __init__(self):
        self._loop = asyncio.new_event_loop()
        self._channel = _FakeRequestChannel()
        self._errors = []
        self._service = AuthdService(_SETTINGS, SimpleNamespace(error=self._log), self._channel)

    def receive(self, data, file=b""):
        """Returns trqauthd's answer to these bytes. Raises any internal error that it logged."""
        self._channel.server = None
        output = self._loop.run_until_complete(self._serve(data, file))
        if self._errors:
            raise self._errors.pop()
        return output

    def run(self, *words, file=b""):
        head = b"/home/ana", b"id", b"18", b"", b"", b"%d" % len(words)
        return self.receive(relay.frame(relay.CALL, b"\0".join((*head, *words, b""))), file)

    def _log(self, _text):
        self._errors.append(sys.exception())

    async def _serve(self, data, file):
        connection = Connection(UsageByUser(), self._service.serve)
        connection.connection_made(caller := _Caller(connection, file))
        connection.data_received(data)
        # A caller that has no more to say hangs up.
        while not caller.is_closing():
            if connection._listening and not connection._arrived.is_set():
                break
            await asyncio.sleep(0)
        connection.connection_lost(None)
        await asyncio.sleep(0)
        return caller.output
