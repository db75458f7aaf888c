"""Starts Redis, or Sentinel with the replication manager, on one of three heads.

Both Redis and Sentinel rewrite their own configuration, so they run on a copy in the data
directory, which is made at each start from the playbooks' settings. Sentinel's copy keeps its lines
of state. Redis always starts as a primary with no replica, which takes no write and loses none.
"""

import argparse
import asyncio
import ctypes
import gc
import os
import re
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

from torsion.bus import redis_keys
from torsion.bus.connection import RedisConnection, RedisUnavailable
from torsion.bus.failover import discovery, sentinels
from torsion.bus.failover.manager import ReplicationManager
from torsion.runtime.daemon import EXIT_MISCONFIGURED, notify_ready
from torsion.runtime.files import write_atomically
from torsion.runtime.settings import (
    Credential,
    Misconfigured,
    RedisSettings,
    default_path,
    load_settings,
)
from torsion.runtime.tasks import first_to_end

_SENTINEL_STATE = re.compile("sentinel (myid|monitor|(config|leader|current)-epoch|known-[a-z]+) ")
_STANDING_LOGIN = re.compile("^master(user|auth) .*\n", re.MULTILINE)
_QUORUM = 2
_FAILOVER_SECONDS = 4.0
_POLL_SECONDS = 0.1
_CLOCK_POLL_SECONDS = 0.25
_CLOCK_STEP_SECONDS = 0.5
_PR_SET_PDEATHSIG = 1
_TUNING_ATTEMPTS = 3
_UNTUNED = (
    "SENTINEL DEBUG is refused, so a failover loses nothing but takes 2 s more, or 30 s more"
    " after a head was frozen"
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--config", type=Path, default=default_path())
    parser.add_argument("kind", choices=("redis", "sentinel"))
    parser.add_argument("settings", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("program")
    parser.add_argument("options", nargs=argparse.REMAINDER)
    arguments = parser.parse_args()
    copy = arguments.data / f"{arguments.kind}.conf"
    argv = [arguments.program, str(copy), *arguments.options]
    try:
        settings = load_settings(arguments.config)
        own = settings.redis.addresses[settings.server_hosts.index(settings.host)]
        redis, credential = settings.redis.at(own), settings.credential("peer")
        text = arguments.settings.read_text()
        if arguments.kind == "redis":
            asyncio.run(_await_failover(redis, credential))
            text = _STANDING_LOGIN.sub("", text)
            write_atomically(copy, text.encode(), mode=0o600, fsync=True)
            os.execvp(argv[0], argv)
        state = asyncio.run(_sentinel_state(redis, credential, copy))
        write_atomically(copy, "\n".join([*state, text]).encode(), mode=0o600, fsync=True)
        gc.freeze()  # Searching the modules too would delay a failover.
        manager = ReplicationManager(settings, arguments.data)
        asyncio.run(_run_sentinel_beside(manager, argv, sentinels.at(redis, own), credential))
    except (Misconfigured, OSError) as error:
        print(f"cannot run {arguments.kind}: {error}", file=sys.stderr)
        sys.exit(EXIT_MISCONFIGURED if isinstance(error, Misconfigured) else 1)


async def _await_failover(redis: RedisSettings, credential: Credential) -> None:
    """Lets a replica take over from a primary that restarts.

    That is quicker than loading the log, after which both replicas would copy the whole store.
    """
    others = [redis.at(each) for each in redis.addresses if each != redis.address]
    with suppress(TimeoutError):
        async with asyncio.timeout(_FAILOVER_SECONDS):
            while all(
                info.get("master_host") == redis.address
                for info in await asyncio.gather(
                    *(discovery.read_info(each, credential) for each in others)
                )
            ):
                await asyncio.sleep(_POLL_SECONDS * 3)


async def _sentinel_state(redis: RedisSettings, credential: Credential, copy: Path) -> list[str]:
    earlier = copy.read_text().splitlines() if copy.exists() else []
    state = list(filter(_SENTINEL_STATE.match, earlier))
    # Sentinel takes options for a primary only after the line that names it.
    state.sort(key=lambda line: not line.startswith("sentinel monitor"))
    if state and state[0].startswith("sentinel monitor"):
        return state
    views = await sentinels.read_views(redis, credential)
    primary = max(views).primary if views else redis.addresses[0]
    replicas = (each for each in redis.addresses if each != primary)
    return [
        f"sentinel monitor {redis_keys.GROUP} {primary} {redis.port} {_QUORUM}",
        *(f"sentinel known-replica {redis_keys.GROUP} {each} {redis.port}" for each in replicas),
    ]


async def _run_sentinel_beside(
    manager: ReplicationManager, argv: list[str], sentinel: RedisSettings, credential: Credential
) -> None:
    async def keep_sentinel() -> None:
        while True:
            process = await asyncio.create_subprocess_exec(*argv, preexec_fn=_die_with_parent)
            try:
                await first_to_end(process.wait(), _tune_until_clock_steps(sentinel, credential))
                if process.returncode is not None:
                    raise OSError(f"it exited with status {process.returncode}")
                print("the clock has stepped, so Sentinel starts afresh", file=sys.stderr)
            finally:
                with suppress(ProcessLookupError):
                    process.kill()
                await process.wait()

    stopped = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stopped.set)
    await first_to_end(stopped.wait(), keep_sentinel(), manager.run())


async def _tune_until_clock_steps(sentinel: RedisSettings, credential: Credential) -> None:
    """Sentinel's timers go by the time of day, so after a step back it would idle for as long."""
    offset = time.time() - time.monotonic()
    await _tune(sentinel, credential)
    notify_ready()
    while True:
        await asyncio.sleep(_CLOCK_POLL_SECONDS)
        earlier, offset = offset, time.time() - time.monotonic()
        if abs(offset - earlier) > _CLOCK_STEP_SECONDS:
            return


async def _tune(sentinel: RedisSettings, credential: Credential) -> None:
    """Waits until Sentinel answers. The periods are only for speed, so it may refuse them."""
    refusals = 0
    while True:
        with suppress(RedisUnavailable):
            async with RedisConnection.open(sentinel, credential) as connection:
                await connection.call("PING")
                try:
                    await sentinels.shorten_periods(connection)
                    return
                except RedisUnavailable as error:
                    if (refusals := refusals + 1) == _TUNING_ATTEMPTS:
                        print(f"{_UNTUNED}: {error}", file=sys.stderr, flush=True)
                        return
        await asyncio.sleep(_POLL_SECONDS)


def _die_with_parent() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


if __name__ == "__main__":
    main()
