"""trqauthd."""

import asyncio
import gc
import os
import resource
import socket
import sys
from pathlib import Path

from torsion.authd.connection import Connection, Shares
from torsion.authd.service import AuthdService
from torsion.bus.channels.client import RequestChannel
from torsion.runtime.daemon import AUTHD, notify_ready
from torsion.runtime.logs import Log
from torsion.runtime.settings import Misconfigured, Settings

_BACKLOG = 1024


def _listen(path: Path) -> socket.socket:
    """Open to every user, in a folder of any depth."""
    listener = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        folder = os.open(path.parent, os.O_PATH)
        listener.bind(f"/proc/self/fd/{folder}/{path.name}")
        os.close(folder)
        path.chmod(0o666)
    except OSError as error:
        raise Misconfigured(f"cannot listen on {path}: {error.strerror or error}") from None
    return listener


async def serve(settings: Settings, log: Log) -> None:
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    client, shares = RequestChannel(settings, log), Shares()
    service = AuthdService(settings, log, client)
    gc.freeze()
    sys.setswitchinterval(0.0005)  # so that a thread with a huge script hardly slows the others
    listener = await asyncio.get_running_loop().create_unix_server(
        lambda: Connection(shares, service.serve),
        sock=_listen(Path(settings.socket)),
        backlog=_BACKLOG,
    )
    notify_ready()
    try:
        await client.run()
    finally:
        listener.close()


def main() -> None:
    AUTHD.run(serve)


if __name__ == "__main__":
    main()
