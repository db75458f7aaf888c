"""Runs commands on many hosts at once. Whatever goes wrong on a host becomes its result."""

import getpass
import secrets
import shlex
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import paramiko
from invoke.config import Config
from invoke.context import Context
from invoke.exceptions import (
    CommandTimedOut,
    Failure,
    ResponseNotAccepted,
    ThreadException,
    WatcherError,
)
from invoke.watchers import StreamWatcher

from torsion.admin.controller.remote.connecting import connected
from torsion.admin.controller.remote.targets import Become, SshTarget, Unreached
from torsion.admin.definitions.controller import HOSTS_AT_ONCE

_SSH_PLUGINS = ("ssh", "smart", "paramiko", "paramiko_ssh")
_MOST_MEGABYTES = 16
# Invoke decodes each piece of output by itself, which would break a character that spans two.
_BYTES = "latin-1"
_CUT_OFF = (paramiko.SSHException, ThreadException, OSError, EOFError)


@dataclass(frozen=True)
class HostResult:
    host: str
    status: int | None = None  # None if the command did not run to its end
    stdout: str = ""
    stderr: str = ""
    error: str = ""  # why the command did not run to its end
    fix: str = ""
    become_failed: bool = False


class _PasswordResponder(StreamWatcher):
    """Gives the password once. A second prompt is a refusal, whatever language sudo speaks."""

    def __init__(self, prompt: str, password: str) -> None:
        self._prompt, self._password, self._given = prompt, password, False

    def submit(self, stream: str) -> list[str]:
        prompts = stream.count(self._prompt)
        if prompts > 1:
            raise ResponseNotAccepted
        if prompts and not self._given:
            self._given = True
            return [f"{self._password}\n".encode().decode(_BYTES)]
        return []


class _OutputLimit(StreamWatcher):
    def submit(self, stream: str) -> list[str]:
        if len(stream) > _MOST_MEGABYTES << 20:
            raise WatcherError
        return []


class HostConnection:
    """One connection to a host, for several steps. Each may take `seconds`."""

    def __init__(self, target: SshTarget, context: Any, user: str, seconds: float | None) -> None:
        self.host, self._context, self._seconds = target.name, context, seconds
        self._become = target.become if target.become and target.become.user != user else None

    def run(self, command: str) -> HostResult:
        """The command is for /bin/sh, and gets no input."""
        return _run(self.host, self._context, command, self._become, self._seconds)

    @contextmanager
    def uploaded(self, files: Mapping[str, bytes]) -> Iterator[list[str]]:
        """Copies files to a temporary directory on the host, and yields their paths there."""
        # A login script may print something first.
        directory = self._pipe_to("echo; mktemp -d -t torsion.XXXXXXXX").splitlines()[-1]
        try:
            paths = [f"{directory}/{name}" for name in files]
            for path, content in zip(paths, files.values(), strict=True):
                self._pipe_to(f"cat > {shlex.quote(path)}", content)
            yield paths
        finally:
            with suppress(Unreached, *_CUT_OFF):
                self._pipe_to(f"rm -r {shlex.quote(directory)}")

    def _pipe_to(self, command: str, content: bytes = b"") -> str:
        """Pipes content to a command as the login user, since a host may have SFTP disabled."""
        argv = ["/bin/sh", "-c", command]
        if not hasattr(self._context, "client"):
            done = subprocess.run(argv, input=content, capture_output=True)
            status, out, message = done.returncode, done.stdout, done.stderr
        else:
            client = self._context.client
            _, stdout, stderr = client.exec_command(shlex.join(argv), timeout=self._seconds)
            with suppress(OSError):  # it has ended early, and says why below
                stdout.channel.sendall(memoryview(content))
                stdout.channel.shutdown_write()
            out, message, status = stdout.read(), stderr.read(), stdout.channel.recv_exit_status()
        if status > 0:
            cause = message.decode(errors="replace").strip().rpartition("\n")[2]
            raise Unreached(f"cannot copy files to it: {cause}", "make room in its /tmp")
        if status:
            raise EOFError
        return out.decode(errors="replace")


def on_each_host(
    targets: Sequence[SshTarget],
    work: Callable[[HostConnection], HostResult],
    seconds: float | None = None,
    at_once: int = HOSTS_AT_ONCE,
) -> Iterator[HostResult]:
    """Runs `work` for each host, and yields each result as it comes."""
    pool = ThreadPoolExecutor(at_once)
    try:
        futures = [pool.submit(_on_host, target, work, seconds) for target in targets]
        yield from (future.result() for future in as_completed(futures))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def run_everywhere(
    targets: Sequence[SshTarget],
    command: Callable[[SshTarget], str],
    seconds: float | None = None,
    at_once: int = HOSTS_AT_ONCE,
) -> Iterator[HostResult]:
    commands = {target.name: command(target) for target in targets}
    return on_each_host(
        targets, lambda connection: connection.run(commands[connection.host]), seconds, at_once
    )


def run_on(target: SshTarget, command: str, seconds: float | None = None) -> HostResult:
    return _on_host(target, lambda connection: connection.run(command), seconds)


def _on_host(
    target: SshTarget, work: Callable[[HostConnection], HostResult], seconds: float | None
) -> HostResult:
    try:
        with _context(target) as (context, user):
            # Invoke copies all the output so far after each piece, and its own are 1,000 bytes.
            for kind, runner in list(context.config.runners.items()):
                larger = type(runner.__name__, (runner,), {"read_chunk_size": 1 << 20})
                context.config.runners[kind] = larger
            return work(HostConnection(target, context, user, seconds))
    except Unreached as error:
        return HostResult(target.name, error=str(error), fix=error.fix)
    except CommandTimedOut:
        cause = f"the command did not end in {seconds:g} s"
        return HostResult(target.name, error=cause, fix="look for a hung mount or a high load")
    except _CUT_OFF:
        return _lost(target.name)


@contextmanager
def _context(target: SshTarget) -> Iterator[tuple[Any, str]]:
    if target.connection == "local":
        yield Context(Config(lazy=True)), getpass.getuser()
    elif target.connection in _SSH_PLUGINS:
        with connected(target) as connection:
            yield connection, connection.user
    else:
        cause = f"its ansible_connection is {target.connection}"
        raise Unreached(cause, "only ssh and local work here; run the command on the host")


def _run(
    host: str, context: Any, command: str, become: Become | None, seconds: float | None
) -> HostResult:
    # The mark separates sudo's own failure and messages from the command's.
    mark, prompt = (f"torsion-{secrets.token_hex(8)}:" for _ in range(2))
    argv = ["/bin/sh", "-c", f"printf {mark} >&2; exec </dev/null; {command}"]
    watchers: list[StreamWatcher] = [_OutputLimit()]
    if become:
        if become.method not in ("sudo", "doas"):
            error = f"become_method {become.method} is not sudo or doas"
            return HostResult(host, error=error, fix="log in as root", become_failed=True)
        asks = become.method == "sudo" and bool(become.password)
        flags = ["-H"] * (become.method == "sudo") + (["-S", "-p", prompt] if asks else ["-n"])
        argv = [*shlex.split(become.program), *flags, "-u", become.user, *argv]
        if asks:
            watchers.append(_PasswordResponder(prompt, become.password))
    began = time.monotonic()
    try:
        result = context.run(
            shlex.join(argv),
            hide=True,
            warn=True,
            in_stream=False,
            encoding=_BYTES,
            timeout=seconds,
            watchers=watchers,
        )
    except Failure as failure:
        if failure.reason is None:
            raise
        if isinstance(failure.reason, ResponseNotAccepted):
            return _not_become(host, "sudo rejects the password")
        error = f"the command wrote more than {_MOST_MEGABYTES} MB"
        return HostResult(host, error=error, fix="send its output to a file")
    # Invoke takes its own kill for a timeout only if its timer's thread has ended by then.
    if result.exited < 0 and seconds and time.monotonic() - began >= seconds:
        raise CommandTimedOut(result, int(seconds))
    stdout, stderr = (
        text.encode(_BYTES).decode(errors="replace") for text in (result.stdout, result.stderr)
    )
    before, marked, stderr = stderr.partition(mark)
    if result.exited == -1:  # Paramiko's word for no status at all
        return _lost(host)
    if become and not marked:
        message = before.strip().rpartition("\n")[2]
        return _not_become(host, f"{become.method} fails: {message.removeprefix('sudo: ')}")
    return HostResult(host, result.exited, stdout, stderr if marked else before)


def _not_become(host: str, error: str) -> HostResult:
    fix = "give the password with -K, or set ansible_become_password"
    return HostResult(host, error=error, fix=fix, become_failed=True)


def _lost(host: str) -> HostResult:
    return HostResult(host, error="the connection or the command was cut off", fix="try again")
