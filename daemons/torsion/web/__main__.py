"""The entry point of torsion_web."""

import asyncio
import socket
from pathlib import Path

from torsion.runtime.daemon import WEB, notify_ready
from torsion.runtime.logs import Log
from torsion.runtime.settings import Misconfigured, Settings, WebSettings
from torsion.runtime.tasks import first_to_end
from torsion.web.privileges import leave_root
from torsion.web.stats.load_history import LoadHistory
from torsion.web.stats.sampler import record_load


def _listen(web: WebSettings) -> socket.socket:
    both = not web.address and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both or ":" in web.address else socket.AF_INET
    try:
        return socket.create_server((web.address, web.port), family=family, dualstack_ipv6=both)
    except OSError as error:
        advice = "stop what holds it, or choose another pbs_web_port"
        raise Misconfigured(f"cannot listen on port {web.port}: {error}; {advice}") from None


async def _await_first_connection(listener: socket.socket) -> None:
    loop, connected = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(listener, connected.set)
    try:
        await connected.wait()
    finally:
        loop.remove_reader(listener)


async def serve(settings: Settings, log: Log) -> None:
    if not (web := settings.web):
        raise Misconfigured("the web is off; set pbs_web in the inventory and run site.yml")
    listener = _listen(web)
    history = LoadHistory(Path(settings.home, WEB.private, "load"))

    async def answer() -> None:
        # A local cluster's page is rarely opened.
        if not (web.certificate or web.signs_in):
            await _await_first_connection(listener)
        from torsion.web.http_server import WebServer  # slow to import

        server = WebServer(settings, web, log, history)
        notify_ready()
        await server.answer_on(listener)

    await first_to_end(answer(), record_load(history, settings.socket, log))


def main() -> None:
    WEB.run(serve, leave_root)


if __name__ == "__main__":
    main()
