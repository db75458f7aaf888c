"""Starts and stops a daemon: its arguments, settings, lock file, log and signals."""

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

EXIT_MISCONFIGURED = 78  # This is EX_CONFIG of sysexits.h: restarting will not help.
_ALLOCATIONS_PER_COLLECTION = 10_000


@dataclass(frozen=True)
class Daemon:
    name: str
    log_name: str  # the name in its log lines
    private: str  # its directory under the home, which holds its lock
    logs: str

    def lock_path(self, settings: Settings) -> Path:
        """Returns the file that holds the daemon's process id, and is locked while it runs."""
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
            directory, max_bytes = Path(settings.home, self.logs), settings.log_megabytes << 20
            log = Log(directory, self.log_name, settings.log_keep_days, max_bytes)
            logging.getLogger().addHandler(LibraryMessages(log))
            log.system(f"{self.name} {__version__} started on {settings.host}")
            # The default, 700, makes the collector search a daemon's many jobs too often.
            gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
            gc.freeze()  # Searching the modules too would delay every daemon in a failover.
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
    """Tells systemd that the daemon is up. Call it before waiting for Redis, which can lag."""
    if address := os.environ.pop("NOTIFY_SOCKET", None):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
            manager.sendto(b"READY=1", f"\0{address[1:]}" if address[0] == "@" else address)
