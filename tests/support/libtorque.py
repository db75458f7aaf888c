"""Speaks Torque's batch protocol as libtorque does, to a local cluster that serves it."""

import os
import socket
import tomllib
from contextlib import contextmanager
from typing import NamedTuple

from tests.support.nodes import cluster_without_profiles
from torsion.formats.dis import codec
from torsion.formats.dis.batch_replies import ReplyKind
from torsion.formats.dis.batch_requests import SCRIPT_CHUNK_BYTES, Kind, Operator


@contextmanager
def serving_cluster(own_path=True):
    """With `own_path`, it leaves the machine's one /tmp/trqauthd-unix alone."""
    with cluster_without_profiles() as cluster:
        if own_path:
            cluster.env["TORSION_LIBTORQUE_SOCKET"] = str(cluster.dir / "run/trqauthd-unix")
        cluster.up("--libtorque")
        yield cluster


def settings_of(cluster):
    return tomllib.loads((cluster.dir / "server/torsion.toml").read_text())["libtorque"]


def encoded(*fields):
    """Takes numbers, strings, and for attributes a dict or a list of (name, value, operator)."""
    return b"".join(map(_field, fields))


def _field(value):
    if isinstance(value, int):
        return codec.number(value)
    if isinstance(value, str | bytes):
        return codec.string(os.fsencode(value))
    items = [(*each, Operator.SET) for each in value.items()] if isinstance(value, dict) else value
    return encoded(len(items)) + b"".join(_attribute(*each) for each in items)


def _attribute(full_name, value, operator):
    name, _, resource = full_name.partition(".")
    qualifier = (1, resource) if resource else (0,)
    return encoded(len(full_name) + len(value) + 2, name, *qualifier, value, operator)


def request(kind, *fields, extension="", user="root"):
    return encoded(2, 2, kind, user, *fields, *((1, extension) if extension else (0,)))


class Reply(NamedTuple):
    code: int
    value: object  # a text, a list of ids, or each object's attributes by its name


def _read_attribute():
    size, name = (yield from codec.read_number()), (yield from codec.read_string())
    if (yield from codec.read_number()):
        name += b"." + (yield from codec.read_string())
    value = yield from codec.read_string()
    yield from codec.read_number()
    assert size == len(name) + len(value) + 2
    return name.decode(), value.decode()


def _read_entry():
    yield from codec.read_number()
    name = yield from codec.read_text()
    return name, dict((yield from codec.read_list(_read_attribute, 1000, "attributes")))


def read_reply():
    header = []
    for _ in range(5):
        header.append((yield from codec.read_number()))
    protocol, version, code, _, choice = header
    assert (protocol, version) == (2, 2)
    if choice == ReplyKind.SELECTION:
        return Reply(code, list((yield from codec.read_list(codec.read_text, 1 << 20, "ids"))))
    if choice == ReplyKind.STATUS:
        return Reply(code, dict((yield from codec.read_list(_read_entry, 1 << 20, "entries"))))
    return Reply(code, None if choice == ReplyKind.NOTHING else (yield from codec.read_text()))


def socket_of(uid):
    """The kernel takes a socket's owner from the process that creates it."""
    before = os.geteuid()
    os.seteuid(uid)
    try:
        return socket.socket()
    finally:
        os.seteuid(before)


class BatchClient:
    def __init__(self, cluster, uid=None, port=None):
        self.socket = socket.socket() if uid is None else socket_of(uid)
        self.socket.settimeout(60)
        self.socket.connect(("127.0.0.1", port or settings_of(cluster)["port"]))
        self._decoder = codec.Decoder(read_reply, 1 << 30)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def exchange(self, data):
        """Returns None if trqauthd hangs up without a reply."""
        self.socket.sendall(data)
        while (reply := self._decoder.take()) is None:
            if not (received := self.socket.recv(1 << 20)):
                return None
            self._decoder.feed(received)
        return reply

    def ask(self, kind, *fields, **options):
        return self.exchange(request(kind, *fields, **options))

    def ok(self, kind, *fields, **options):
        reply = self.ask(kind, *fields, **options)
        assert reply.code == 0, reply
        return reply.value

    def disconnect(self):
        assert self.exchange(encoded(2, 2, Kind.DISCONNECT, "root")) is None

    def send_script(self, job_id, script, kind=Kind.SCRIPT_2):
        for index, start in enumerate(range(0, len(script), SCRIPT_CHUNK_BYTES)):
            chunk = script[start : start + SCRIPT_CHUNK_BYTES]
            self.ok(kind, index, 0, len(chunk), job_id, chunk)

    def submit(self, script="true\n", queue="", **attributes):
        job_id = self.ok(Kind.QUEUE_JOB_2, "", queue, attributes)
        self.send_script(job_id, script)
        return job_id

    def job(self, job_id):
        return self.ok(Kind.JOB_STATUS, job_id, {})[job_id]
