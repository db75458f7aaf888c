"""Packs this head's accounting files for heads that lack them, whose pbs_server must be stopped.

In one Redis transaction those heads get this head's unwritten records, and its position in the
day's file. They skip the records that the file has already, so none is missed or written twice. The
file is not cut at that position, since after a restore it holds records newer than the backup.
"""

import argparse
import asyncio
import sys
import tarfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from torsion.bus import redis_keys
from torsion.bus.connection import RedisConnection, RedisUnavailable
from torsion.bus.failover import discovery
from torsion.bus.failover.replication import ReplicatedWriter
from torsion.bus.store.outbox import AccountingPosition
from torsion.runtime.settings import Misconfigured, Settings, default_path, load_settings

_PATIENCE_SECONDS = 60


def adoption(source: str, targets: Sequence[str]) -> Iterator[tuple[str, ...]]:
    """Yields the Redis commands that give each target the accounting position of `source`."""
    for target in targets:
        for key in (redis_keys.accounting, redis_keys.accounting_mark) if target != source else ():
            yield "DEL", key(target)
            yield "COPY", key(source), key(target)


async def hand_over(settings: Settings, targets: Sequence[str], archive: Path) -> None:
    credential, directory = (
        settings.credential("server"),
        Path(settings.home, "server_priv/accounting"),
    )
    reading = "GET", redis_keys.accounting_mark(settings.host)
    async with asyncio.timeout(_PATIENCE_SECONDS):
        redis = await discovery.find(
            settings.redis, credential, discovery.takes_writes, lambda _: None
        )
    async with RedisConnection.open(redis, credential) as link:
        writer = ReplicatedWriter(link, redis, credential)
        while True:
            commands = [("MULTI",), *adoption(settings.host, targets), reading, ("EXEC",)]
            mark = _mark((await writer.write(commands))[-1][-1])
            sizes = {path: path.stat().st_size for path in directory.glob("*") if path.is_file()}
            # Only the marked day's file grows.
            if _mark(await link.call(*reading)).day == mark.day:
                break
    with tarfile.open(archive, "w:gz", compresslevel=1, dereference=True) as packed:
        for path, size in sorted(sizes.items()):
            member = packed.gettarinfo(path, path.name)
            member.size = size
            with path.open("rb") as file:
                packed.addfile(member, file)


def _mark(stored: bytes | None) -> AccountingPosition:
    return (
        msgspec.msgpack.decode(stored, type=AccountingPosition) if stored else AccountingPosition()
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archive", type=Path)
    parser.add_argument("heads", nargs="+")
    arguments = parser.parse_args()
    try:
        asyncio.run(hand_over(load_settings(default_path()), arguments.heads, arguments.archive))
    except (RedisUnavailable, Misconfigured, OSError) as error:
        cause = str(error) or "no Redis takes writes"
        sys.exit(f"cannot hand over the accounting files: {cause}; fix that, and run this again")


if __name__ == "__main__":
    main()
