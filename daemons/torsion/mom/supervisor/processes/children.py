"""Runs work in a child process, because it must be done as the user or because it may hang."""

import grp
import os
import pwd
import re
import signal
import socket
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NoReturn

import msgspec
from msgspec.structs import replace

from torsion.model.job.spec import Environment
from torsion.model.reason_kinds import ReasonKind
from torsion.model.reasons import Figure, Reason
from torsion.model.record import Record
from torsion.mom.supervisor import kernel, packets
from torsion.mom.supervisor.loop import EventLoop
from torsion.mom.supervisor.records.run_record import Account

SIGNAL_BASE = 256  # Torque adds this to the number of the signal that ended a job.
EXIT_NOT_FOUND = 127
_LONGEST_FIGURE = 400


class LaunchError(Exception):
    """Something could not be done, for a reason that is shown to the job's owner."""

    def __init__(self, kind: ReasonKind, /, **figures: Figure | bytes | Exception) -> None:
        self.reason = Reason(kind, {name: _figure(value) for name, value in figures.items()})

    def as_result(self) -> "ChildResult":
        """Returns what a child that raises this error sends to the supervisor."""
        return ChildResult(self.reason)


def _figure(value: Figure | bytes | Exception) -> Figure:
    if isinstance(value, int | float):
        return value
    if isinstance(value, OSError):
        return value.strerror or str(value)
    if isinstance(value, Exception):
        value = str(value)
    return os.fsencode(value).decode(errors="replace").strip()[-_LONGEST_FIGURE:]


def system_error(error: Exception) -> Reason:
    return LaunchError(ReasonKind.NODE_ERROR, error=describe(error)).reason


def describe(error: Exception) -> str:
    """Returns the error's text, with the path or else the name of the call that failed."""
    if not isinstance(error, OSError):
        text = repr(error)
    elif not error.strerror:
        return str(error)
    elif isinstance(error.filename, str | bytes | os.PathLike):
        return f"{os.fsdecode(error.filename)}: {error.strerror}"
    else:
        text = error.strerror
    for frame in traceback.extract_tb(error.__traceback__)[-1:]:
        calls = re.findall(r"([\w.]+)\(", frame.line or "")
        place = f"{frame.name} of {os.path.basename(frame.filename)}"
        return f"{calls[0]} in {place}: {text}" if calls else f"{place}: {text}"
    return text


class ChildResult(Record, frozen=True):
    failure: Reason | None = None
    data: bytes = b""
    numbers: tuple[int, ...] = ()
    paths: tuple[bytes, ...] = ()
    note: Reason | None = None  # This is for the job's owner, although the work succeeded.
    handles: tuple[int, ...] = ()  # These descriptors are passed along with the result.
    stream_without_directory: int | None = None  # The index of a stream to spool instead.
    only_sources_missing: bool = False  # Stage-out failed, but copied everything that exists.


SendResult = Callable[[ChildResult], object]
_RESULT = msgspec.msgpack.Decoder(ChildResult)


class ChildProcess:
    """Runs `work` in a new process and session. Of the results that it sends, the last counts."""

    def __init__(
        self,
        loop: EventLoop,
        work: Callable[[SendResult], object],
        helper: bool = True,
        on_end: Callable[["ChildProcess"], None] = lambda _: None,
    ) -> None:
        self.result = ChildResult()
        self.has_reported = False  # It has sent all its results, and has exited or called exec.
        self.code: int | None = None  # This is the exit code, or the negated signal.
        self.used = (0.0, 0)  # These are its CPU seconds and peak bytes, once it has ended.
        self._loop = loop
        self._on_end = on_end
        self._channel, theirs = packets.pair()
        self.pid = loop.fork(self._on_exit)
        if not self.pid:
            work_and_exit(work, lambda result: packets.send(theirs, result, result.handles))
        theirs.close()
        if helper:
            loop.helpers.add(self.pid)
            loop.note_processes([self.pid])
        loop.watch(self._channel.fileno(), self._on_readable)

    @property
    def ended(self) -> bool:
        return self.code is not None and self.has_reported

    @property
    def may_have_begun(self) -> bool:
        """A job's first process sends the paths of its streams just before it calls exec."""
        return bool(self.result.paths) and not self.result.failure

    @property
    def status(self) -> int:
        """Its exit status as Torque gives it, or a shell's for a program that could not start."""
        code = EXIT_NOT_FOUND if self.result.failure else self.code or 0
        return code if code >= 0 else SIGNAL_BASE - code

    def signal(self, number: int = signal.SIGKILL) -> None:
        if self.code is None:
            for target in (-self.pid, self.pid):  # It may not have its own process group yet.
                with suppress(ProcessLookupError):
                    os.kill(target, number)
                    return

    def _on_readable(self) -> None:
        try:
            data, handles = packets.receive(self._channel, socket.MSG_DONTWAIT)
        except BlockingIOError:
            return
        if data:
            self.result = replace(_RESULT.decode(data), handles=(*self.result.handles, *handles))
            return
        self._loop.unwatch(self._channel.fileno())
        self._channel.close()
        self.has_reported = True
        if self.ended:
            self._on_end(self)

    def _on_exit(self, code: int) -> None:
        self.code, self.used = code, self._loop.last_reaped
        if self.ended:
            self._on_end(self)


def work_and_exit(work: Callable[[SendResult], object], send_result: SendResult) -> NoReturn:
    code = 1
    try:
        os.setsid()
        work(send_result)
        code = 0
    except LaunchError as error:
        send_result(error.as_result())
    except Exception as error:
        send_result(ChildResult(system_error(error)))
    finally:
        os._exit(code)


def find_account(user: str, uid: int, group: str) -> Account:
    if os.geteuid() not in (0, uid):
        raise LaunchError(ReasonKind.MOM_UNPRIVILEGED, user=user, uid=os.geteuid())
    try:
        entry = pwd.getpwnam(user)
    except KeyError:
        raise LaunchError(ReasonKind.ACCOUNT_UNKNOWN, user=user) from None
    if entry.pw_uid != uid:
        raise LaunchError(ReasonKind.ACCOUNT_DIFFERS, user=user, uid=uid, here=entry.pw_uid)
    groups = tuple(os.getgrouplist(user, entry.pw_gid))
    gid = entry.pw_gid
    try:
        found = grp.getgrnam(group) if group else grp.getgrgid(gid)
        group, gid = found.gr_name, found.gr_gid
    except KeyError:
        group, gid = (group, -1) if group else (str(gid), gid)
    if gid not in groups:
        raise LaunchError(ReasonKind.GROUP_DENIED, user=user, group=group)
    return Account(user, uid, group, gid, groups, entry.pw_dir, entry.pw_shell or "/bin/sh")


def switch_user(account: Account) -> None:
    """Makes a child the user for good, and drops pbs_mom's protection from the OOM killer."""
    kernel.raise_oom_score(kernel.OOM_USUAL)
    if os.geteuid() == 0:
        os.setgroups(account.groups)
        os.setresgid(account.gid, account.gid, account.gid)
        os.setresuid(account.uid, account.uid, account.uid)


def execute(program: str | bytes, argv: Sequence[str | bytes], variables: Environment) -> NoReturn:
    try:
        if isinstance(program, str) and "/" in program:
            os.execve(program, list(argv), variables)
        os.execvpe(program, list(argv), variables)
    except (OSError, ValueError) as error:
        raise LaunchError(ReasonKind.CANNOT_EXECUTE, program=program, error=error) from None


def run_program(argv: Sequence[str | bytes], variables: Environment) -> bytes | None:
    """Returns the program's output if it fails, else None. It blocks, so only children call it."""
    succeeded, output = capture_program(argv, variables)
    return None if succeeded else output


def capture_program(
    argv: Sequence[str | bytes], variables: Environment, stdin: bytes = b"/dev/null"
) -> tuple[bool, bytes]:
    """Returns whether the program succeeded, and the end of its output. `stdin` is a path."""
    output = os.memfd_create("output")
    streams = [
        (os.POSIX_SPAWN_OPEN, 0, stdin, os.O_RDONLY, 0),
        (os.POSIX_SPAWN_DUP2, output, 1),
        (os.POSIX_SPAWN_DUP2, output, 2),
    ]
    try:
        pid = os.posix_spawnp(argv[0], list(argv), variables, file_actions=streams)
        code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        text = os.pread(output, 4096, max(0, os.fstat(output).st_size - 4096))
        return not code, text or f"exit status {code}".encode()
    except OSError as error:
        return False, os.fsencode(argv[0]) + f": {error.strerror}".encode()
    finally:
        os.close(output)
