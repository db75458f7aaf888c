"""The relay, against a socket that plays trqauthd's part and dies when it is told to."""

import signal
import socket
import subprocess
import sys
from contextlib import contextmanager

import pytest

from torsion.commands import relay
from torsion.commands.install import install


class Scene:
    def __init__(self, folder, listener):
        self.folder = folder
        self.listener = listener

    def start(self, *words, **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen([self.folder / "qsub", *words], **pipes | options)

    @contextmanager
    def connection(self):
        with self.listener.accept()[0] as peer, peer.makefile("rwb") as self.stream:
            yield self.receive()

    def send(self, verb, data=b""):
        self.stream.write(relay.frame(verb, data))
        self.stream.flush()

    def receive(self):
        return self.stream.read(int.from_bytes(self.stream.read(relay.HEADER_BYTES)[1:]))


@pytest.fixture
def scene(tmp_path, monkeypatch):
    deep = tmp_path / ("deep" * 40)
    install(deep, socket=str(deep / "door"))
    monkeypatch.chdir(deep)
    monkeypatch.delenv("TORSION_SOCKET", raising=False)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("door")
        listener.listen()
        listener.settimeout(60)
        yield Scene(deep, listener)


def test_the_environment_and_arguments_arrive_exactly(scene):
    with scene.start(b"caf\xe9", "", env={b"A": b"1,'\n\xff"}), scene.connection() as call:
        assert call.endswith(b"\0qsub\0caf\xe9\0\0A=1,'\n\xff\0")
        scene.send(relay.EXIT, b"\0")


def test_a_retry_has_the_same_id_and_stdin_and_prints_nothing_twice(scene):
    qsub, ids = scene.start(), set()
    qsub.stdin.write(b"echo hello")
    qsub.stdin.close()
    for attempt in (1, 2, 3):
        with scene.connection() as call:
            ids.add(call.split(b"\0")[1])
            scene.send(relay.READ_STDIN, b"100")
            assert scene.receive() == b"echo hello"
            scene.send(relay.STDERR, b"same\nattempt %d\n" % attempt if attempt > 2 else b"same\n")
            scene.send(relay.STDOUT, b"x" * 5000 * attempt)
            if attempt == 3:
                scene.send(relay.EXIT, b"\7")
    with qsub:
        assert (qsub.stdout.read(), qsub.stderr.read()) == (b"x" * 15000, b"same\nattempt 3\n")
    assert (qsub.returncode, len(ids)) == (7, 1)


def test_two_different_listings_are_not_spliced(scene):
    qsub = scene.start()
    for listing in (b"1 R\n", b"2 R\n3 Q\n"):
        with scene.connection():
            scene.send(relay.STDOUT, listing)
    out, err = qsub.communicate()
    assert (qsub.returncode, out) == (111, b"1 R\n")
    assert b"cut short" in err
    assert b"cannot connect to server" in err


@pytest.mark.parametrize(
    ("last", "outcome"), [(relay.PULSE, "not done"), (relay.ACTING, "unknown")]
)
def test_giving_up_says_whether_the_request_may_have_been_done(scene, last, outcome):
    qsub = scene.start(env={"PBS_CLIENTRETRY": "0"})
    with scene.connection():
        scene.send(last)
    [line] = qsub.communicate()[1].decode().splitlines()
    assert line.startswith("qsub: cannot connect to server")
    assert "trqauthd" in line
    assert outcome in line
    assert qsub.returncode == 111


def test_ctrl_c_cancels_quietly(scene):
    qsub = scene.start(preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    with scene.connection():
        qsub.send_signal(signal.SIGINT)
        assert qsub.communicate() == (b"", b"")
    assert qsub.returncode == -signal.SIGINT


def test_a_closed_pipe_cancels_quietly(scene):
    with scene.start() as qsub, scene.connection():
        qsub.stdout.close()
        scene.send(relay.STDOUT, b"row\n")
        assert qsub.stderr.read() == b""
    assert qsub.returncode == -signal.SIGPIPE


def test_an_id_that_cannot_be_written_is_not_lost(scene):
    with open("/dev/full", "wb") as full:
        qsub = scene.start(stdout=full)
    with scene.connection():
        scene.send(relay.STDOUT, b"12.head\n")
    assert qsub.communicate()[1].endswith(b"(No space left on device), which begins: 12.head\n")
    assert qsub.returncode == 1


def test_a_closed_stdin_is_an_empty_one(scene):
    argv = ["sh", "-c", 'exec "$0" -IS "$1" <&-', sys.executable, scene.folder / "qsub"]
    with subprocess.Popen(argv), scene.connection():
        scene.send(relay.READ_STDIN, b"100")
        assert scene.receive() == b""
        scene.send(relay.EXIT, b"\0")
