"""Reads torsion.toml: who this host is, where its files are, and how it reaches Redis."""

import os
import tomllib
from pathlib import Path

import msgspec

DEFAULT_PATH = "/etc/torsion/torsion.toml"
PATH_VARIABLE = "TORSION_CONFIG"


class Misconfigured(Exception):
    """A daemon cannot start. The message names the file and the way out."""


class RedisSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    address: str
    port: int
    ca_file: str
    # With three heads, these are in the order of `server_hosts`, and `address` is one of them.
    addresses: tuple[str, ...] = ()
    sentinel_port: int = 0

    @property
    def replicated(self) -> bool:
        return len(self.addresses) > 1

    def at(self, address: str) -> "RedisSettings":
        return msgspec.structs.replace(self, address=address)


class WebSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    url: str  # as people reach it
    port: int
    address: str = ""  # the address to listen on, or empty for all addresses
    certificate: str = ""  # empty for plain HTTP, on loopback
    key: str = ""
    pam_service: str = ""
    proxy_addresses: tuple[str, ...] = ()
    proxy_secret: str = ""  # the path of its file
    account: str = "torsion-web"  # the one that trqauthd lets sign users in

    @property
    def signs_in(self) -> bool:
        """Whether torsion_web may begin a session without a link."""
        return bool(self.pam_service or self.proxy_addresses)


class LibtorqueSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Where a local cluster serves libtorque. On a real host, systemd passes the sockets."""

    socket: str
    port: int


class Credential(msgspec.Struct, frozen=True):
    user: str
    password: str


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    host: str  # this host's name in the inventory
    server_name: str  # the suffix of job ids
    server_hosts: tuple[str, ...]
    redis: RedisSettings
    home: str = "/var/spool/torque"
    socket: str = "/run/torsion/trqauthd.sock"
    secrets: str = "/etc/torsion/secrets"
    superusers: tuple[str, ...] = ("root",)  # These are always managers on a server host.
    sendmail: str = "/usr/sbin/sendmail"
    log_keep_days: int = 30
    log_megabytes: int = 100  # A day's log is rotated at this size.
    web: WebSettings | None = None
    libtorque: LibtorqueSettings | None = None

    def credential(self, role: str) -> Credential:
        """Reads the Redis login of a role (host, server, scheduler or peer) from its file."""
        path = Path(self.secrets, role)
        try:
            password = path.read_text(encoding="ascii").strip()
        except (OSError, UnicodeError) as error:
            raise Misconfigured(f"cannot read {path}: {error}; run site.yml again") from None
        return Credential(f"host:{self.host}" if role == "host" else role, password)


def default_path() -> Path:
    return Path(os.environ.get(PATH_VARIABLE, DEFAULT_PATH))


def load_settings(path: Path) -> Settings:
    try:
        return msgspec.convert(tomllib.loads(path.read_text(encoding="utf-8-sig")), Settings)
    except OSError as error:
        advice = "run site.yml, or try `torsion local up`"
        raise Misconfigured(f"cannot read {path}: {error.strerror}; {advice}") from None
    except (ValueError, msgspec.ValidationError) as error:
        raise Misconfigured(f"{path}: {error}; running site.yml restores the file") from None
