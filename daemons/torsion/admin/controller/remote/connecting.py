"""A Fabric connection with the settings that ssh would use.

`ssh -G` works them out, so Include, Match and every command-line option mean what they mean to
Ansible. Paramiko would understand only some of them.
"""

import logging
import os
import re
import shlex
import socket
import subprocess
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from shutil import which
from typing import Any

import fabric
import paramiko

from torsion.admin.controller.remote.host_keys import KnownHost
from torsion.admin.controller.remote.targets import SshTarget, Unreached

_DEFAULT_CONNECT_SECONDS = 10
_KEEPALIVE_SECONDS = 15
_CHECK_HOST = "check its power, its network and sshd, and the inventory's ansible_host and port"
_CHECK_LOGIN = "check ansible_user and its key; load a key that has a passphrase with ssh-add"
Options = dict[str, list[str]]

# Otherwise Paramiko prints a traceback for each host that fails.
logging.getLogger("paramiko").addHandler(logging.NullHandler())


@contextmanager
def connected(target: SshTarget) -> Iterator[Any]:
    """Yields an open `fabric.Connection`. Raises Unreached."""
    options = _options(target)
    host, port, user = options["hostname"][0], int(options["port"][0]), options["user"][0]
    timeout = options["connecttimeout"][0]
    seconds = int(timeout) if timeout.isdigit() else _DEFAULT_CONNECT_SECONDS
    known = _known_host(options, host, port)

    class Transport(paramiko.Transport):  # type: ignore[misc]
        @property
        def preferred_keys(self) -> list[str]:
            return known.in_order(super().preferred_keys)

    keys = [os.path.expanduser(path) for path in options["identityfile"]]
    with ExitStack() as stack:
        proxy = _proxy_command(target, options)
        settings = {
            "key_filename": list(filter(os.path.isfile, keys)),
            "look_for_keys": False,
            "password": target.password or None,
            "banner_timeout": seconds,
            "auth_timeout": max(seconds, 30),
            "transport_factory": Transport,
            "sock": stack.enter_context(_through(proxy)) if proxy else None,
        }
        config = fabric.Config(ssh_config=paramiko.SSHConfig(), lazy=True)
        connection = fabric.Connection(
            host, user, port, config, connect_timeout=seconds, connect_kwargs=settings
        )
        connection.client.set_missing_host_key_policy(known)
        stack.callback(connection.client.close)
        _open(connection)
        connection.transport.set_keepalive(_KEEPALIVE_SECONDS)
        yield connection


def _open(connection: Any) -> None:
    try:
        connection.open()
    except paramiko.ssh_exception.NoValidConnectionsError as error:
        cause = next(iter(error.errors.values())).strerror
        raise Unreached(f"cannot connect to port {connection.port}: {cause}", _CHECK_HOST) from None
    except (paramiko.SSHException, OSError, EOFError, ValueError) as error:
        # After a refusal Paramiko tries the key's file as other types, and reports the last error.
        transport = connection.client.get_transport()
        if transport and transport.initial_kex_done:
            raise Unreached(f"sshd does not admit {connection.user}", _CHECK_LOGIN) from None
        cause = getattr(error, "strerror", None) or str(error) or "the connection was closed"
        raise Unreached(f"cannot connect to port {connection.port}: {cause}", _CHECK_HOST) from None


def _options(target: SshTarget) -> Options:
    argv = [target.program, "-G", *target.arguments, "--", target.address]
    fix = "correct the inventory's ssh arguments, or ssh's configuration"
    try:
        ssh = subprocess.run(
            argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
        )
    except OSError as error:
        cause = f"cannot run {target.program}: {error.strerror}"
        raise Unreached(cause, "install OpenSSH's client here") from None
    options: Options = defaultdict(list)
    for line in ssh.stdout.splitlines():
        name, _, value = line.partition(" ")
        options[name].append(value)
    if ssh.returncode or not options["hostname"]:
        message = ssh.stderr.strip().partition("\n")[0]
        raise Unreached(f"ssh rejects its settings: {message}", fix)
    return options


def _known_host(options: Options, host: str, port: int) -> KnownHost:
    own, system = (
        [Path(path).expanduser() for path in re.split(r" (?=[/~])", options[name][0])]
        for name in ("userknownhostsfile", "globalknownhostsfile")
    )
    accepts_new = options["stricthostkeychecking"][0] in ("false", "no", "off", "accept-new")
    if alias := options["hostkeyalias"]:
        host, port = alias[0], 22
    return KnownHost(host, port, [*own, *system], own[0] if accepts_new else None)


def _proxy_command(target: SshTarget, options: Options) -> list[str]:
    host, port, user = (options[name][0] for name in ("hostname", "port", "user"))
    quiet = ["-o", "BatchMode=yes"]
    if not _is_openssh(target.program):
        # Only the site's wrapper knows the way, so it logs in and leads to that host's own sshd.
        tunnel = ["-o", "ControlPath=none", "-W", f"[{host}]:{port}"]
        return [target.program, *quiet, *tunnel, *target.arguments, "--", target.address]
    if command := options["proxycommand"]:
        tokens = {"h": host, "p": port, "r": user, "n": target.address, "%": "%"}
        text = re.sub("%([hprn%])", lambda token: tokens[token[1]], command[0])
        return ["/bin/sh", "-c", f"exec {text}"]
    if jumps := options["proxyjump"]:
        earlier, _, last = jumps[0].rpartition(",")
        words = target.arguments
        config = [words[n + 1] for n, word in enumerate(words[:-1]) if word == "-F"][-1:]
        route = [*(["-F", *config] if config else []), *(["-J", earlier] if earlier else [])]
        return [target.program, *quiet, *route, "-W", f"[{host}]:{port}", f"ssh://{last}"]
    return []


def _is_openssh(program: str) -> bool:
    return os.path.realpath(which(program) or program) == os.path.realpath(which("ssh") or "ssh")


@contextmanager
def _through(argv: list[str]) -> Iterator[socket.socket]:
    """Runs a proxy command. Unlike Paramiko's, this notices its end and keeps its stderr."""
    ours, theirs = socket.socketpair()
    with ours, open(os.memfd_create("said"), "w+", errors="replace") as message:
        with theirs:
            end = theirs.fileno()
            process = subprocess.Popen(argv, stdin=end, stdout=end, stderr=message)
        try:
            yield ours
        except Unreached as error:
            message.seek(0)
            if error.fix == _CHECK_HOST and (words := message.read().strip().splitlines()):
                fix = f"try `{shlex.join(argv)}`"
                raise Unreached(f"the way there fails: {words[0]}", fix) from None
            raise
        finally:
            process.kill()
            process.wait()
