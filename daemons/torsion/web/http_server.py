"""Runs uvicorn inside a daemon that handles its own signals and keeps its own log."""

import asyncio
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

from torsion.runtime.logs import Log
from torsion.runtime.settings import Misconfigured, Settings, WebSettings
from torsion.runtime.tasks import first_to_end
from torsion.web.app import build_app
from torsion.web.limits.connections import OpenConnection, OpenConnections
from torsion.web.stats.load_history import LoadHistory

_SHUTDOWN_SECONDS = 5
_BACKLOG = 1024
_PAUSE_SECONDS = 0.1


class WebServer(uvicorn.Server):
    def __init__(
        self, settings: Settings, web: WebSettings, log: Log, history: LoadHistory
    ) -> None:
        config = uvicorn.Config(
            build_app(settings, web, log, history),
            ssl_certfile=web.certificate or None,
            ssl_keyfile=web.key or None,
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
        )
        try:
            config.load()
        except OSError as error:
            raise Misconfigured(
                f"cannot use the certificate {web.certificate} with the key {web.key}: {error}; "
                "pbs_web_certificate and pbs_web_key name a pair in PEM, with no passphrase"
            ) from None
        super().__init__(config)

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield

    async def answer_on(self, listener: socket.socket) -> None:
        """Serves until it is cancelled, and then finishes the requests that are under way."""
        serving = asyncio.create_task(self.serve(sockets=[]))
        try:
            await first_to_end(asyncio.shield(serving), self._accept(listener))
        finally:
            listener.close()
            self.should_exit = True
            await serving

    async def _accept(self, listener: socket.socket) -> NoReturn:
        """Accepts here, since uvicorn's limit closes no silent connection or stalled handshake."""
        loop, connections = asyncio.get_running_loop(), OpenConnections()
        listener.setblocking(False)
        listener.listen(_BACKLOG)
        async with asyncio.TaskGroup() as handshakes:
            while True:
                try:
                    connection, (address, *_) = await loop.sock_accept(listener)
                except OSError:  # the caller has left, or descriptors have run out
                    await asyncio.sleep(_PAUSE_SECONDS)
                    continue
                protocol = _Http(self.config, self.server_state, {})
                connections.add(OpenConnection(connection, address, protocol.is_being_answered))
                handshakes.create_task(self._handshake(connection, protocol))
                await asyncio.sleep(0)

    async def _handshake(self, connection: socket.socket, protocol: H11Protocol) -> None:
        loop, tls = asyncio.get_running_loop(), self.config.ssl
        with suppress(OSError):  # a failed handshake
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            await loop.connect_accepted_socket(lambda: protocol, connection, ssl=tls)


class _Http(H11Protocol):
    def is_being_answered(self) -> bool:
        """A whole request has come, and the application has not begun its reply."""
        return bool(self.cycle and not self.cycle.more_body and not self.cycle.response_started)
