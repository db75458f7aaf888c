"""Simulated MOMs and users. They send the real messages through Redis, and start no processes.

They share two connections, where real hosts each have their own.
"""

import asyncio
import gc
import random
import time
from contextlib import asynccontextmanager
from itertools import count

import msgspec

from torsion.admin.local_directory import SERVER_HOST
from torsion.bus import redis_keys
from torsion.bus.connection import RedisConnection, Subscription
from torsion.formats.torque.nodes_file import parse_nodes_file
from torsion.formats.torque.qmgr_language import parse_declaration
from torsion.model.cluster.node import Hardware
from torsion.model.job.run import EndKind, Obit, Usage
from torsion.model.job.spec import Identity
from torsion.mom.node import hardware
from torsion.protocol.capabilities import OWN_CAPABILITIES
from torsion.protocol.client.replies import Refusal, Reply
from torsion.protocol.client.requests import Configure, Declare, Request
from torsion.protocol.mom import (
    HEARTBEAT_SECONDS,
    AckObit,
    Heartbeat,
    Order,
    PartReport,
    StartRun,
    until_next_heartbeat,
)
from torsion.runtime.tasks import first_to_end

SLOTS = 64
ROOT = Identity("root", 0, "root")
_HARDWARE = Hardware(SLOTS, 256 << 30)
_USAGE = Usage(1.0, 0.9, 20 << 20, 40 << 20)
_CLOCK_ERROR_SECONDS = 0.001  # the standard deviation
_RESEND_SECONDS = 5
_encode = msgspec.msgpack.Encoder().encode
_order, _reply = msgspec.msgpack.Decoder(Order).decode, msgspec.msgpack.Decoder(Reply).decode


@asynccontextmanager
async def running_fleet(head, node_count, settings="", kind=None):
    redis, credential = head.settings.redis, head.settings.credential("server")
    channels = redis_keys.to_mom("*") + "*", redis_keys.to_client(SERVER_HOST, "bench")
    gc.set_threshold(100_000)  # This process shares the cores with the head.
    async with (
        RedisConnection.open(redis, credential) as link,
        Subscription.open(redis, credential, *channels) as subscription,
    ):
        fleet = (kind or Fleet)(link, [f"node{number}" for number in range(1, node_count + 1)])
        life = asyncio.create_task(first_to_end(subscription.listen(fleet.hear), fleet.beat()))
        owner = asyncio.current_task()
        life.add_done_callback(
            lambda task: task.cancelled() or owner.cancel(repr(task.exception()))
        )
        try:
            await fleet.join(settings)
            yield fleet
        finally:
            life.cancel()


class Fleet:
    capabilities = OWN_CAPABILITIES

    def __init__(self, link, nodes):
        self._link = link
        self._parts = {node: {} for node in nodes}
        self._status = hardware.status(_HARDWARE)
        self._ids = count()
        self._asked = {}
        self._outbox = []
        self._marks = {}  # by node, of the last commit that an order told it of
        self._timers = {}
        self.on_start = lambda node, start: None
        self.on_forget = lambda: None

    async def join(self, settings):
        nodes = "".join(f"{node} np={SLOTS}\n" for node in self._parts).encode()
        batch = "create queue batch queue_type=e,enabled=t,started=t\n"
        server = "set server scheduling=t,default_queue=batch,query_other_jobs=t\n"
        declared = parse_declaration((batch + server + settings).encode(), "settings")
        await self.ask(Declare((*declared, *parse_nodes_file(nodes, "nodes"))))
        for node in self._parts:
            self._send_heartbeat(node, time.time())
        await self.configure("set server scheduling=t")  # The server takes its senders in turn.

    async def configure(self, text):
        await self.ask(Configure(parse_declaration(text.encode(), "settings")))

    async def ask(self, body, caller=ROOT, resend=_RESEND_SECONDS):
        request = Request(f"{caller.uid}:{next(self._ids):032x}", "bench", caller, body)
        answer = asyncio.get_running_loop().create_future()
        self._asked[request.id] = answer, request, time.monotonic() + resend, resend
        self._publish(SERVER_HOST, request)
        try:
            result = await answer
        finally:
            del self._asked[request.id]
        assert not isinstance(result, Refusal), result
        return result

    def running(self):
        return [(node, run) for node, parts in self._parts.items() for run in parts]

    def end(self, node, run):
        """Its record stays, and so in the heartbeats, until the server says to forget it."""
        obit = Obit(EndKind.EXITED, usage=_USAGE)
        self._report(node, msgspec.structs.replace(self._parts[node][run], obit=obit))

    def hear(self, channel, data):
        if channel.endswith(":mom"):
            node, order = channel.split(":")[1], _order(data)
            self._marks[node] = order.commit
            self._obey(node, order.instruction)
        elif (asked := self._asked.get((reply := _reply(data)).id)) and not asked[0].done():
            asked[0].set_result(reply.result)

    async def beat(self):
        """Each node keeps pbs_mom's timetable, by a clock that is a little off."""
        dice, loop = random.Random(1), asyncio.get_running_loop()

        def beat(node, error):
            self._send_heartbeat(node, now := time.time() + error)
            timers[node] = loop.call_later(until_next_heartbeat(now), beat, node, error)

        timers = self._timers = {
            node: loop.call_later(
                dice.uniform(0, HEARTBEAT_SECONDS), beat, node, dice.gauss(0, _CLOCK_ERROR_SECONDS)
            )
            for node in self._parts
        }
        try:
            await self._resend_requests()
        finally:
            for timer in timers.values():
                timer.cancel()

    async def _resend_requests(self):
        """A timer for each request would cost the shared cores more."""
        while True:
            await asyncio.sleep(0.1)
            now = time.monotonic()
            for answer, request, due, pause in list(self._asked.values()):
                if due <= now:
                    self._asked[request.id] = answer, request, now + pause, pause
                    self._publish(SERVER_HOST, request)

    def silence(self, node):
        """The node sends one last heartbeat."""
        self._timers[node].cancel()
        self._send_heartbeat(node, time.time())

    def _send_heartbeat(self, node, now):
        parts, mark = list(self._parts[node].values()), self._marks.get(node, self._first_mark())
        about = f"spool-{node}", now, _HARDWARE, parts, None, self._status
        self._publish(node, Heartbeat(*about, capabilities=self.capabilities, commit=mark))

    def _first_mark(self):
        """A real node has had an order since it was installed."""
        return next(iter(self._marks.values()), b"")

    def _obey(self, node, order):
        parts = self._parts[node]
        if isinstance(order, StartRun) and (run := order.launch.run).id not in parts:
            resources, slots = order.launch.spec.resources, run.part_on(node).slots
            up = PartReport(run.id, order.spool, True, 4242, _USAGE, None, False, resources, slots)
            self._report(node, up)
            self.on_start(node, order)
        elif isinstance(order, AckObit) and parts.pop(order.run, None):
            self.on_forget()

    def _report(self, node, report):
        self._parts[node][report.run] = report
        self._publish(node, report)

    def _publish(self, host, message):
        if not self._outbox:
            asyncio.get_running_loop().call_soon(self._send_outbox)
        self._outbox.append(("PUBLISH", redis_keys.up(host), _encode(message)))

    def _send_outbox(self):
        commands, self._outbox = self._outbox, []
        self._link.post(commands)
