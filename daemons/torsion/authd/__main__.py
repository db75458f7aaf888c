"""The entry point of trqauthd."""

import asyncio
import gc
import resource
import socket
import sys
from contextlib import closing
from pathlib import Path

from torsion.authd.batch.listeners import listeners
from torsion.authd.batch.service import BatchService
from torsion.authd.connection import Connection, UsageByUser
from torsion.authd.service import AuthdService
from torsion.bus.channels.client import RequestChannel
from torsion.runtime.daemon import AUTHD, notify_ready
from torsion.runtime.logs import Log
from torsion.runtime.settings import Misconfigured, Settings
from torsion.runtime.sockets import short_address

_BACKLOG = 1024


def _listen(path: Path) -> socket.socket:
    """Binds a socket to which every user may connect."""
    listener = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        with short_address(str(path.absolute())) as address:
            listener.bind(address)
        path.chmod(0o666)
    except OSError as error:
        raise Misconfigured(f"cannot listen on {path}: {error.strerror or error}") from None
    return listener


async def serve(settings: Settings, log: Log) -> None:
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    client, usage = RequestChannel(settings, log), UsageByUser()
    service = AuthdService(settings, log, client)
    gc.freeze()
    sys.setswitchinterval(0.0005)  # A thread that parses a huge script must not slow the others.
    listener = await asyncio.get_running_loop().create_unix_server(
        lambda: Connection(usage, service.serve),
        sock=_listen(Path(settings.socket)),
        backlog=_BACKLOG,
    )
    with closing(listener), listeners(settings.libtorque) as sockets:
        if sockets:
            questions, requests = sockets
            port = requests.getsockname()[1]
            batch = BatchService(
                settings, log, client, service.accounts, service.rate_limiter, usage, port
            )
            await asyncio.start_unix_server(batch.serve_question, sock=questions, backlog=_BACKLOG)
            await asyncio.start_server(batch.serve_requests, sock=requests, backlog=_BACKLOG)
        notify_ready()
        await client.run()


def main() -> None:
    AUTHD.run(serve)


if __name__ == "__main__":
    main()
