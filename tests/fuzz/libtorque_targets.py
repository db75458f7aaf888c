"""The targets for libtorque's protocols, whose seeds are the bytes that real programs sent."""

import asyncio
import json
import os
import sys
from contextlib import suppress
from types import SimpleNamespace

from tests.fuzz.in_process_authd import _SETTINGS, _FakeRequestChannel
from tests.libtorque.record import RECORDINGS
from torsion.authd.accounts import Accounts
from torsion.authd.batch.call import BatchCall
from torsion.authd.batch.conversation import Conversation
from torsion.authd.connection import UsageByUser
from torsion.formats.dis import codec, task_messages, vouching

# The server behind the targets has jobs 1 to 5, so the recorded job becomes its held one.
_SENT = {
    name: "".join(writes).encode("latin-1").replace(b"2+147001.localhost", b"+13")
    for name, writes in json.loads(RECORDINGS.read_text()).items()
}
SEEDS = {
    "task_manager": [_SENT.pop("pbsdsh")],
    "vouch": [b"2|", b"1|9|localhost|15001|1|4|root|4711|40000|"],
    "batch": list(_SENT.values()),
}


def _raise(text):
    if "is lost" not in text:
        raise sys.exception()


def batch(data):
    """Raw bytes on trqauthd's port for libtorque, through to the server."""
    pieces, usage = [b"", data], UsageByUser()

    async def receive():
        return pieces.pop()

    async def send(reply):
        assert b"\0" not in reply

    call = BatchCall(os.getuid(), _SETTINGS, _FakeRequestChannel(), Accounts(), usage)
    unlimited, log = SimpleNamespace(admit=bool), SimpleNamespace(error=_raise)
    asyncio.run(Conversation(call, unlimited, log, receive, send).run())
    assert not usage.bytes.total()


def _decode(grammar, data):
    decoder = codec.Decoder(grammar, 1 << 16)
    decoder.feed(data)
    with suppress(codec.Malformed):
        list(iter(decoder.take, None))


def vouch(data):
    _decode(vouching.read_question, data)


def task_manager(data):
    _decode(task_messages.read_request, data)


TARGETS = {target.__name__: target for target in (batch, vouch, task_manager)}
