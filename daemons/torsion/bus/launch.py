"""Starts Redis or Sentinel on one of three heads, in the role that it last had.

Both rewrite their own configuration to remember that role. So they run on a copy in the data
directory, made at each start from the playbooks' settings and the lines of state in the last copy.
"""

import argparse
import asyncio
import os
import re
import sys
from pathlib import Path

from torsion.bus import redis_keys
from torsion.bus.failover import discovery, sentinels
from torsion.runtime.daemon import EXIT_MISCONFIGURED, notify_ready
from torsion.runtime.files import write_atomically
from torsion.runtime.settings import (
    Credential,
    Misconfigured,
    RedisSettings,
    default_path,
    load_settings,
)

# This file in the data directory means that no head has data, and that this one is to be primary.
FOUNDER = "founder"
_STATE = {
    "redis": re.compile("replicaof "),
    "sentinel": re.compile("sentinel (myid|monitor|(config|leader|current)-epoch|known-[a-z]+) "),
}
_QUORUM = 2
_FOLLOWS_A_THIRD = "replica of another"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--config", type=Path, default=default_path())
    parser.add_argument("kind", choices=_STATE)
    parser.add_argument("settings", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("program")
    parser.add_argument("options", nargs=argparse.REMAINDER)
    arguments = parser.parse_args()
    copy = arguments.data / f"{arguments.kind}.conf"
    environment = dict(os.environ)  # notify_ready removes NOTIFY_SOCKET, which Redis needs too.
    try:
        settings = load_settings(arguments.config)
        own = settings.redis.addresses[settings.server_hosts.index(settings.host)]
        earlier = copy.read_text().splitlines() if copy.exists() else []
        state = list(filter(_STATE[arguments.kind].match, earlier))
        complete = _redis_state if arguments.kind == "redis" else _sentinel_state
        redis, credential = settings.redis.at(own), settings.credential("peer")
        state = asyncio.run(complete(redis, credential, arguments.data, state))
        # Sentinel takes options for a primary only after the line that names it.
        state.sort(key=lambda line: not line.startswith("sentinel monitor"))
        text = "".join(f"{line}\n" for line in state) + arguments.settings.read_text()
        write_atomically(copy, text.encode(), mode=0o600, fsync=True)
        if arguments.kind == "redis":
            (arguments.data / FOUNDER).unlink(missing_ok=True)
        os.execvpe(arguments.program, [arguments.program, copy, *arguments.options], environment)
    except (Misconfigured, OSError) as error:
        print(f"cannot start {arguments.kind}: {error}", file=sys.stderr)
        sys.exit(EXIT_MISCONFIGURED if isinstance(error, Misconfigured) else 1)


async def _redis_state(
    redis: RedisSettings, credential: Credential, data: Path, state: list[str]
) -> list[str]:
    """Returns the lines that give this Redis its role, once it is safe to start.

    A primary that lacks some writes erases them from its replicas too. So a Redis that is empty,
    or was away while the others went on, waits until it can follow another. That primary must
    answer, or Sentinel could promote this Redis before it has copied any data.
    """
    has_data = any(data.glob("appendonlydir/*.manifest"))
    if has_data and await _roles_of_others(redis, credential) != {_FOLLOWS_A_THIRD}:
        return state
    if not has_data and (data / FOUNDER).exists():
        return []
    lack = "may lack what another has" if has_data else "has no data"
    _say_why_it_waits(f"this Redis {lack}, so it starts once another head is the primary")
    while True:
        primary = await _primary(redis, credential)
        if primary and await _role(redis.at(primary), credential) == "master":
            return [f"replicaof {primary} {redis.port}"]
        if has_data and not await _roles_of_others(redis, credential):
            return state
        await asyncio.sleep(0.5)


async def _roles_of_others(redis: RedisSettings, credential: Credential) -> set[str]:
    """Finds whether another head is a primary, and whether one has been following a third.

    If that third is dead, this head's Sentinel would pass over its replica, whose link has been
    down for longer than this Sentinel has watched, and promote this Redis.
    """
    others = [redis.at(each) for each in redis.addresses if each != redis.address]
    found = set()
    for info in await asyncio.gather(*(discovery.read_info(each, credential) for each in others)):
        was_linked = info.get("master_link_down_since_seconds") != "-1"
        if info.get("role") == "master":
            found.add("primary")
        elif info and was_linked and info["master_host"] != redis.address:
            found.add(_FOLLOWS_A_THIRD)
    return found


async def _sentinel_state(
    redis: RedisSettings, credential: Credential, data: Path, state: list[str]
) -> list[str]:
    if any(line.startswith("sentinel monitor") for line in state):
        return state
    _say_why_it_waits("this Sentinel is new, so it starts once a primary is known")
    while not (primary := await _primary(redis, credential)):
        await asyncio.sleep(0.5)
    return [f"sentinel monitor {redis_keys.GROUP} {primary} {redis.port} {_QUORUM}"]


def _say_why_it_waits(reason: str) -> None:
    """Also reports readiness, since systemd may start what this waits for only afterwards."""
    print(reason, file=sys.stderr)
    notify_ready()


async def _primary(redis: RedisSettings, credential: Credential) -> str:
    if found := await sentinels.read_views(redis, credential):
        return max(found).primary
    roles = await asyncio.gather(*(_role(redis.at(each), credential) for each in redis.addresses))
    return redis.addresses[roles.index("master")] if roles.count("master") == 1 else ""


async def _role(redis: RedisSettings, credential: Credential) -> str:
    return (await discovery.read_info(redis, credential)).get("role", "")


if __name__ == "__main__":
    main()
