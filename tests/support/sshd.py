"""An sshd on loopback, with its own keys and port, that admits whoever runs the tests."""

import os
import shutil
import socket
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.cluster import until


def make_key(path, kind="ed25519"):
    subprocess.run(["ssh-keygen", "-q", "-t", kind, "-N", "", "-C", "", "-f", path], check=True)
    return Path(f"{path}.pub").read_text().strip()


@contextmanager
def closed_port():
    """Yields a port that is bound, so that nobody else takes it, and not listening."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


@dataclass
class Sshd:
    folder: Path
    port: int

    @property
    def key(self):
        return self.folder / "user"

    def known(self, name="host", marker=""):
        """A line of known_hosts that has one of: host, host_ecdsa, authority, user."""
        key = (self.folder / f"{name}.pub").read_text()
        return f"{marker} [127.0.0.1]:{self.port} {key}".lstrip()


@contextmanager
def running_sshd(folder, environment=None):
    program = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")
    if not (program and shutil.which("ssh")):
        pytest.skip("OpenSSH's server and client are not installed")
    if os.geteuid() == 0:
        os.makedirs("/run/sshd", exist_ok=True)  # its service would make this
    for name in ("host", "authority", "user"):
        make_key(folder / name)
    make_key(folder / "host_ecdsa", "ecdsa")
    signing = ["-q", "-s", folder / "authority", "-I", "test", "-h", "-n", "127.0.0.1"]
    subprocess.run(["ssh-keygen", *signing, folder / "host.pub"], check=True)
    with closed_port() as port:
        pass
    variables = " ".join(f'"{name}={value}"' for name, value in (environment or {}).items())
    (folder / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nPidFile none\nStrictModes no\n"
        f"HostKey {folder}/host\nHostKey {folder}/host_ecdsa\n"
        f"HostCertificate {folder}/host-cert.pub\nAuthorizedKeysFile {folder}/user.pub\n"
        "PasswordAuthentication no\nKbdInteractiveAuthentication no\n"
        # Without PAM, sshd refuses an account whose password is locked with a `!`.
        f"UsePAM {'yes' if os.geteuid() == 0 else 'no'}\n"
        # The account's own start-up files stay out of it.
        f"SetEnv HOME={folder} {variables}\n"
    )
    log = folder / "sshd.log"
    log.touch()
    process = subprocess.Popen([program, "-D", "-f", folder / "sshd_config", "-E", log])
    try:
        until(lambda: "listening" in log.read_text() or process.poll() is not None)
        assert process.poll() is None, log.read_text()
        yield Sshd(folder, port)
    finally:
        process.terminate()
        process.wait()
