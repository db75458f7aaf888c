"""Direct access to a local cluster's Redis, with the server's credential."""

import asyncio

from torsion.bus.connection import RedisConnection
from torsion.runtime.settings import load_settings


def redis_call(cluster, *command):
    settings = load_settings(cluster.dir / "server/torsion.toml")

    async def call():
        async with RedisConnection.open(settings.redis, settings.credential("server")) as redis:
            return await redis.call(*command)

    return asyncio.run(call())


def logged(cluster, directory):
    """Returns all that the daemons have written in log directories of this name."""
    return "".join(path.read_text() for path in cluster.dir.rglob(f"{directory}/*"))
