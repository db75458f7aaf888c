"""libtorque's two listeners: the Unix socket that it asks first, and a TCP port on loopback."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from torsion.runtime.loopback import LOOPBACK
from torsion.runtime.settings import LibtorqueSettings, Misconfigured

_FIRST_INHERITED = 3  # See sd_listen_fds(3).


@contextmanager
def listeners(own: LibtorqueSettings | None) -> Iterator[tuple[socket.socket, ...]]:
    """Yields the Unix socket and the TCP socket, or nothing if libtorque is not served.

    On a real host systemd holds both from boot on, so that no user can take either while trqauthd
    restarts. Only a local cluster binds its own.
    """
    if not own:
        passed = os.environ.get("LISTEN_PID") == str(os.getpid())
        count = int(os.environ["LISTEN_FDS"]) if passed else 0
        inherited = (socket.socket(fileno=_FIRST_INHERITED + index) for index in range(count))
        yield tuple(sorted(inherited, key=lambda each: each.family != socket.AF_UNIX))
        return
    path, place = Path(own.socket), f"port {own.port}"
    try:
        requests = socket.create_server((LOOPBACK, own.port))
        place = own.socket
        questions = _bind(path)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        advice = "a machine has only one, so stop whatever holds it, or use --no-libtorque"
        raise Misconfigured(f"cannot serve libtorque on {place}: {cause}; {advice}") from None
    try:
        yield questions, requests
    finally:
        path.unlink(missing_ok=True)


def is_in_use(path: str) -> bool:
    """Reads the kernel's list of Unix sockets, so that another's socket is not disturbed."""
    table = Path("/proc/net/unix").read_bytes()
    return os.path.exists(path) and b" %b\n" % os.fsencode(path) in table


def _bind(path: Path) -> socket.socket:
    if path.is_socket() and not is_in_use(str(path)):
        path.unlink()
    listener = socket.socket(socket.AF_UNIX)
    mask = os.umask(0o111)  # A chmod in /tmp could follow another user's link.
    try:
        listener.bind(str(path))
    finally:
        os.umask(mask)
    listener.listen()
    return listener
