"""A daemon's two-way line to the server, which mends itself. Messages may be lost."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Generic, NoReturn, TypeVar

import msgspec

from torsion.bus import finding, names
from torsion.bus.link import BusDown, Link, Subscription
from torsion.model.orders import Order
from torsion.model.proposals import Inquiry
from torsion.model.record import Message
from torsion.runtime.logs import Log
from torsion.runtime.settings import Settings
from torsion.runtime.tasks import first_to_end

Incoming = TypeVar("Incoming")


class Reconnection:
    """Paces attempts to reach Redis, and logs an outage once."""

    def __init__(self, log: Log | None) -> None:
        self._log = log
        self._delay = 0.0
        self.trouble = ""

    def succeeded(self) -> None:
        if self.trouble and self._log:
            self._log.system("connected to Redis")
        self._delay, self.trouble = 0.0, ""

    def note(self, trouble: str) -> None:
        if trouble != self.trouble and self._log:
            self._log.error(f"{trouble}; retrying")
        self.trouble = trouble

    async def failed(self, error: BusDown) -> None:
        self.note(str(error))
        self._delay = min(1.0, self._delay * 2 + 0.02)
        await asyncio.sleep(self._delay)


class Line(Generic[Incoming]):
    def __init__(
        self, settings: Settings, log: Log, role: str, up: str, down: str, incoming: type[Incoming]
    ) -> None:
        self._redis = settings.redis
        self._credential = settings.credential(role)
        self._log = log
        self._up = up
        self._down = down
        self._decoder = msgspec.msgpack.Decoder(incoming)
        self._reconnection = Reconnection(log)
        self._link: Link | None = None
        self._broken: asyncio.Future[NoReturn] | None = None
        self._posts: set[asyncio.Task[None]] = set()

    @property
    def trouble(self) -> str:
        """Why the line is down; empty while it is up."""
        return "" if self._link else self._reconnection.trouble or "Redis is not yet connected"

    async def run(
        self, on_message: Callable[[Incoming], None], on_connect: Callable[[], None] = lambda: None
    ) -> NoReturn:
        while True:
            redis = await finding.find(
                self._redis, self._credential, finding.has_a_server, self._reconnection.note
            )
            try:
                async with (
                    Subscription.open(redis, self._credential, self._down) as subscription,
                    Link.open(redis, self._credential) as self._link,
                ):
                    self._reconnection.succeeded()
                    self._broken = asyncio.get_running_loop().create_future()
                    on_connect()
                    await first_to_end(self._listen(subscription, on_message), self._broken)
            except BusDown as error:
                self._link = None
                await self._reconnection.failed(error)

    async def send(self, message: Message) -> bool:
        """Whether a server was listening. Raises BusDown."""
        link, broken = self._link, self._broken
        if link is None:
            raise BusDown(self.trouble)

        def hang_up(error: BusDown) -> None:
            if broken and not broken.done():
                broken.set_exception(error)

        try:
            heard = bool(await link.call("PUBLISH", self._up, msgspec.msgpack.encode(message)))
        except BusDown as error:
            hang_up(error)
            raise
        if not heard and self._redis.replicated:
            hang_up(BusDown("pbs_server has stopped serving, and a standby is about to"))
        return heard

    def post(self, message: Message) -> None:
        """Sends in the background and in order, for messages that are repeated anyway."""

        async def send_or_lose() -> None:
            with suppress(BusDown):
                await self.send(message)

        task = asyncio.create_task(send_or_lose())
        self._posts.add(task)
        task.add_done_callback(self._posts.discard)

    async def _listen(
        self, subscription: Subscription, on_message: Callable[[Incoming], None]
    ) -> NoReturn:
        def hear(_: str, data: bytes) -> None:
            try:
                message = self._decoder.decode(data)
            except msgspec.DecodeError as error:
                self._log.error(f"ignored a message that this version cannot read: {error}")
            else:
                on_message(message)

        await subscription.listen(hear)


def mom_line(settings: Settings, log: Log) -> Line[Order]:
    host = settings.host
    return Line(settings, log, "host", names.up(host), names.to_mom(host), Order)


def scheduler_line(settings: Settings, log: Log) -> Line[Inquiry]:
    return Line(settings, log, "scheduler", names.FROM_SCHEDULER, names.TO_SCHEDULER, Inquiry)
