import asyncio
from types import SimpleNamespace

import pytest

from torsion.bus.connection import RedisUnavailable
from torsion.bus.reconnect import Reconnector
from torsion.runtime.settings import Credential, RedisSettings

REDIS = RedisSettings("127.0.0.1", 0, "")


def reconnector_logging_to(lines):
    log = SimpleNamespace(error=lines.append, system=lines.append)
    return Reconnector(REDIS, Credential("server", ""), log)


def test_each_outage_is_logged_once_and_so_is_its_end():
    lines, attempts = [], ["refused", "refused", "refused", "lost later", "finished"]
    reconnector = reconnector_logging_to(lines)

    async def work(_redis):
        attempt = attempts.pop(0)
        if attempt != "refused":
            reconnector.connected()
        if attempt != "finished":
            raise RedisUnavailable("down")

    asyncio.run(reconnector.run(work))
    assert lines == ["down; retrying", "connected to Redis"] * 2


def test_a_bug_is_not_taken_for_an_outage():
    async def work(_redis):
        raise KeyError

    with pytest.raises(KeyError):
        asyncio.run(reconnector_logging_to([]).run(work))
