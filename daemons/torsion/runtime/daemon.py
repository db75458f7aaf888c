"""The start and stop that all daemons share."""

import argparse
import asyncio
import fcntl
import gc
import logging
import os
import signal
import socket
import sys
import traceback
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from torsion import __version__
from torsion.runtime.logs import LibraryMessages, Log
from torsion.runtime.settings import Misconfigured, Settings, default_path, load_settings

EXIT_MISCONFIGURED = 78  # sysexits' EX_CONFIG: restarting will not help
_ALLOCATIONS_PER_COLLECTION = 10_000


@dataclass(frozen=True)
class Daemon:
    name: str
    log_name: str  # how it signs its log lines
    private: str  # its folder under the home, which holds its lock
    logs: str

    def lock_path(self, settings: Settings) -> Path:
        """Locked while the daemon runs, and holding its process id."""
        return Path(settings.home, self.private, f"{self.name}.lock")

    def run(
        self,
        serve: Callable[[Settings, Log], Coroutine[None, None, None]],
        prepare: Callable[[Settings], Settings] = lambda settings: settings,
    ) -> None:
        """Runs `serve` until it returns, or is cancelled by SIGTERM or SIGINT."""
        parser = argparse.ArgumentParser(prog=self.name, description="Runs in the foreground.")
        parser.add_argument("--config", type=Path, default=default_path(), metavar="FILE")
        parser.add_argument("--version", action="version", version=__version__)
        try:
            settings = prepare(load_settings(parser.parse_args().config))
            self._lock(self.lock_path(settings))
            folder, most = Path(settings.home, self.logs), settings.log_megabytes << 20
            log = Log(folder, self.log_name, settings.log_keep_days, most)
            logging.getLogger().addHandler(LibraryMessages(log))
            log.system(f"{self.name} {__version__} started on {settings.host}")
            # The default, 700, has a daemon that holds many jobs search them for cycles too often.
            gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
            asyncio.run(_until_signalled(serve(settings, log), log))
            log.system(f"{self.name} stopped")
        except Misconfigured as error:
            print(f"{self.name}: {error}", file=sys.stderr)
            sys.exit(EXIT_MISCONFIGURED)

    def _lock(self, path: Path) -> None:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            lock = os.open(path, os.O_RDWR | os.O_CREAT, 0o644)
            # A POSIX lock, unlike flock, is not inherited by children that outlive the daemon.
            fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            holder = path.read_text(encoding="ascii").strip()
            raise Misconfigured(f"already running as process {holder} (see {path})") from None
        except OSError as error:
            raise Misconfigured(f"cannot lock {path}: {error.strerror}") from None
        with suppress(OSError):  # the disk may be full
            os.ftruncate(lock, os.pwrite(lock, f"{os.getpid()}\n".encode(), 0))


SERVER = Daemon("pbs_server", "PBS_Server", "server_priv", "server_logs")
SCHEDULER = Daemon("pbs_sched", "pbs_sched", "sched_priv", "sched_logs")
MOM = Daemon("pbs_mom", "pbs_mom", "mom_priv", "mom_logs")
AUTHD = Daemon("trqauthd", "trqauthd", "client_priv", "client_logs")
WEB = Daemon("torsion_web", "web", "web_priv", "web_logs")


async def _until_signalled(serve: Coroutine[None, None, None], log: Log) -> None:
    task = asyncio.create_task(serve)
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, task.cancel)
    try:
        with suppress(asyncio.CancelledError):
            await task
    except Exception as error:
        log.error(str(error) if isinstance(error, Misconfigured) else traceback.format_exc())
        raise


def notify_ready() -> None:
    """For units of Type=notify. Daemons call it before they reach Redis, which may start later."""
    if address := os.environ.pop("NOTIFY_SOCKET", None):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
            manager.sendto(b"READY=1", f"\0{address[1:]}" if address[0] == "@" else address)
