"""The directory of a local cluster: where its files are, and its saved size and ports."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from torsion.model.errors import Failure
from torsion.runtime.files import write_atomically
from torsion.runtime.loopback import LOOPBACK as LOOPBACK
from torsion.runtime.settings import PATH_VARIABLE, LibtorqueSettings

SERVER_HOST = "localhost"
LIBTORQUE_SOCKET = "/tmp/trqauthd-unix"


class LocalSpec(msgspec.Struct, frozen=True):
    nodes: int = 2
    np: int = 4
    port: int = 0
    web_port: int = 0
    libtorque: LibtorqueSettings | None = None

    @property
    def node_names(self) -> list[str]:
        return [f"node{number}" for number in range(1, self.nodes + 1)]

    @property
    def url(self) -> str:
        return f"http://{LOOPBACK}:{self.web_port}"

    def __str__(self) -> str:
        return f"{self.nodes} node{'s' * (self.nodes > 1)} of {self.np} slot{'s' * (self.np > 1)}"


class LocalDirectory:
    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().resolve()
        if ":" in str(self.path) or not str(self.path).isprintable():
            why = "a directory on PATH may hold no colon or control character"
            raise Failure(f"--dir {self.path}: {why}; choose another")
        self.settings = self.path / "etc"
        self.commands = self.path / "bin"
        self.nodes = self.path / "nodes"
        self.redis = self.path / "redis"
        self.run = self.path / "run"
        self.socket = self.run / "trqauthd.sock"
        self._spec_file = self.settings / "shape.json"

    def exists(self) -> bool:
        return self._spec_file.exists()

    def home(self, host: str) -> Path:
        return self.path / "server" if host == SERVER_HOST else self.nodes / host

    def config(self, host: str) -> Path:
        return self.home(host) / "torsion.toml"

    def variables(self) -> dict[str, str]:
        """Returns the environment variables that point the commands at this cluster."""
        return {"TORSION_SOCKET": str(self.socket), PATH_VARIABLE: str(self.config(SERVER_HOST))}

    def load_spec(self) -> LocalSpec | None:
        try:
            return msgspec.json.decode(self._spec_file.read_bytes(), type=LocalSpec)
        except FileNotFoundError:
            return None
        except msgspec.DecodeError as error:
            raise Failure(
                f"{self._spec_file}: {error}; delete it and give --nodes and --np"
            ) from None

    def save_spec(self, spec: LocalSpec) -> None:
        write_if_different(self._spec_file, msgspec.json.encode(spec).decode() + "\n")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Allows one `up` or `down` at a time, and only by the cluster's owner."""
        self.run.mkdir(parents=True, exist_ok=True)
        if (owner := self.run.stat().st_uid) != os.geteuid():
            advice = "run this as that user, or choose another --dir"
            raise Failure(f"the cluster in {self.path} belongs to uid {owner}; {advice}")
        with open(self.run / "lock", "w", opener=lambda p, f: os.open(p, f, 0o600)) as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield


def write_if_different(path: Path, text: str, mode: int = 0o644) -> bool:
    if path.exists() and path.read_bytes() == text.encode():
        return False
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, text.encode(), mode=mode)
    return True
