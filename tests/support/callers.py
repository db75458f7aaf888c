"""Speaking to trqauthd as a program can, with none of the commands' own checks."""

import os
import pwd
from contextlib import closing, contextmanager

import msgspec

from torsion.commands import relay
from torsion.commands.framework.session import Ask
from torsion.protocol.client.replies import Result


def door(cluster, user=None):
    """A connection, which the kernel will say is `user`'s."""
    before = os.geteuid()
    os.seteuid(pwd.getpwnam(user).pw_uid if user else before)
    try:
        return closing(relay.AuthdSocket(cluster.env["TORSION_SOCKET"], patience=60))
    finally:
        os.seteuid(before)


def send(connection, body, request_id=None):
    ask = Ask(request_id or os.urandom(8).hex(), body, 60.0)
    connection.send(relay.ASK, msgspec.msgpack.encode(ask))


def result(connection):
    while (received := connection.receive())[0] != relay.RESULT:
        assert received[0] in (relay.PULSE, relay.ACTING, relay.NOTE), received
    return msgspec.msgpack.decode(received[1], type=Result)


def ask(cluster, body, user=None, request_id=None):
    with door(cluster, user) as connection:
        send(connection, body, request_id)
        return result(connection)


@contextmanager
def server_setting(cluster, name, value):
    cluster.qmgr(f"set server {name} = {value}")
    try:
        yield
    finally:
        cluster.qmgr(f"unset server {name}")
