"""Turns a child of the supervisor into one of the job's processes."""

import fcntl
import os
import resource
import shlex
import termios
from collections.abc import Mapping, Sequence
from typing import NamedTuple, NoReturn

from torsion.model.job.spec import Environment
from torsion.model.reason_kinds import ReasonKind
from torsion.mom.supervisor.files.streams import expand
from torsion.mom.supervisor.files.workspace import start_directory
from torsion.mom.supervisor.processes import login_limits, programs
from torsion.mom.supervisor.processes.children import LaunchError, execute, switch_user
from torsion.mom.supervisor.records.run_record import Account, write_all
from torsion.protocol.attach import Attach
from torsion.protocol.supervisor import LaunchSpec

_BOURNE = ("sh", "bash", "dash", "ash", "ksh", "mksh", "zsh")
_C_SHELLS = ("csh", "tcsh", "bsd-csh")


def become_owner(spec: LaunchSpec, account: Account) -> None:
    login_limits.apply(account)
    for kind, limit in spec.rlimits:
        hard = resource.getrlimit(kind)[1]
        most = limit if hard == resource.RLIM_INFINITY else min(limit, hard)
        resource.setrlimit(kind, (most, most))
    if spec.nice > 0:
        os.nice(spec.nice)
    switch_user(account)
    _set_soft_limits(spec.soft_limits)
    set_umask_and_directory(spec, account)


def soft_limits_to_set(
    wanted: Mapping[str, int], of_login: Sequence[tuple[int, int, int]] = ()
) -> dict[int, tuple[int, int]]:
    """Returns the limits that differ from those in force. None goes above its hard limit.

    `of_login` has those that will by then have replaced this process's own.
    """
    changes, replaced = {}, {kind: (soft, hard) for kind, soft, hard in of_login}
    for name, limit in wanted.items():
        if (kind := getattr(resource, f"RLIMIT_{name}", None)) is not None:
            soft, hard = replaced.get(kind) or resource.getrlimit(kind)
            most = min((each for each in (limit, hard) if each >= 0), default=hard)
            if most != soft:
                changes[kind] = most, hard
    return changes


def _set_soft_limits(wanted: Mapping[str, int]) -> None:
    for kind, limits in soft_limits_to_set(wanted).items():
        resource.setrlimit(kind, limits)


def set_umask_and_directory(spec: LaunchSpec, account: Account) -> None:
    os.umask(0o022 if spec.umask is None else spec.umask)
    directory = start_directory(spec, account)
    try:
        os.chdir(directory)
    except OSError as error:
        raise LaunchError(ReasonKind.DIRECTORY_UNUSABLE, path=directory, error=error) from None


class BatchCommand(NamedTuple):
    """This is worked out before the fork, after which each page that Python touches is copied."""

    program: str
    argv: Sequence[str]
    stdin: bytes
    variables: Environment


def batch_of(spec: LaunchSpec, variables: Environment) -> BatchCommand:
    """As in Torque, a login shell reads the script's path on its stdin."""
    if spec.command:
        return BatchCommand(spec.command[0], spec.command, b"", variables)
    shell = os.fsdecode(variables[b"SHELL"])
    line = script_line(os.path.basename(shell), spec).encode()
    if spec.direct:  # Its stdin is its own.
        return BatchCommand(
            shell, [_shell_name(shell, spec.login), "-c", line.decode()], b"", variables
        )
    # Without -q, tcsh tries for job control and complains in every job's output.
    options = ["-q"] if os.path.basename(shell) == "tcsh" else []
    return BatchCommand(shell, [_shell_name(shell, spec.login), *options], line, variables)


def open_stdin(spec: LaunchSpec, batch: BatchCommand) -> int:
    if spec.stdin:
        name = expand(spec.stdin, {} if spec.direct else batch.variables)
        path = os.path.join(batch.variables[b"HOME"], name)
        try:
            return os.open(path, os.O_RDONLY | os.O_NOCTTY)
        except OSError as error:
            raise LaunchError(ReasonKind.INPUT_UNOPENABLE, path=path, error=error) from None
    stdin, feed = os.pipe()
    if len(batch.stdin) > 4096:
        fcntl.fcntl(feed, fcntl.F_SETPIPE_SZ, len(batch.stdin))
    write_all(feed, batch.stdin)
    os.close(feed)
    return stdin


def run_batch(batch: BatchCommand, stdio: Sequence[int]) -> NoReturn:
    for number, descriptor in enumerate(stdio):
        os.dup2(descriptor, number)
    execute(batch.program, batch.argv, batch.variables)


def spawn_batch(batch: BatchCommand, stdio: Sequence[int]) -> int:
    """Does what run_batch does, but in a new process and session."""
    actions = [(os.POSIX_SPAWN_DUP2, descriptor, number) for number, descriptor in enumerate(stdio)]
    try:
        os.putenv(b"PATH", batch.variables[b"PATH"])  # posix_spawnp searches our own PATH.
        return os.posix_spawnp(
            batch.program,
            list(batch.argv),
            batch.variables,
            file_actions=actions,
            setsid=True,
            setsigmask=(),
        )
    except (OSError, ValueError) as error:
        raise LaunchError(ReasonKind.CANNOT_EXECUTE, program=batch.program, error=error) from None


def script_line(shell: str, spec: LaunchSpec) -> str:
    """With `exec`, signals reach the script itself, and its exit status shows a fatal one."""
    call = f"{shlex.quote(spec.script)} {spec.arguments}".rstrip()
    if shell not in _BOURNE + _C_SHELLS:
        return f"{call}\n"
    return f"{_restore_path(shell, spec.command_dir)}exec {call}\n"


def _restore_path(shell: str, command_dir: str) -> str:
    """A profile may have reset PATH, and a job must still find qsub and pbsdsh."""
    directory = shlex.quote(command_dir)
    if command_dir and shell in _C_SHELLS:
        return f'setenv PATH "${{PATH}}:"{directory}; '
    if command_dir and shell in _BOURNE:
        return f'case ":$PATH:" in *:{directory}:*) ;; *) export PATH={directory}:"$PATH";; esac; '
    return ""


def run_attached(
    spec: LaunchSpec, attach: Attach, variables: Environment, files: Sequence[int]
) -> NoReturn:
    for number, descriptor in enumerate(files[:3]):
        os.dup2(descriptor, number)
    if attach.descriptor_variable:
        os.set_inheritable(files[3], True)
        variables[attach.descriptor_variable] = b"%d" % files[3]
    if attach.umask is not None:
        os.umask(attach.umask)
    if attach.directory:
        _enter_directory(attach.directory, variables)
    _set_soft_limits(attach.soft_limits)
    if attach.terminal:
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    shell = os.fsdecode(variables[b"SHELL"])
    if attach.leads and spec.command and spec.direct:
        execute(spec.command[0], spec.command, variables)
    if attach.leads and spec.command:
        words = spec.command[0] if len(spec.command) == 1 else shlex.join(spec.command)
        line = _restore_path(os.path.basename(shell), spec.command_dir) + words
        execute(shell, [_shell_name(shell, spec.login), "-c", line], variables)
    if attach.leads or not attach.argv:
        if restore := _restore_path("bash", spec.command_dir):
            variables.setdefault(b"PROMPT_COMMAND", f"{restore}:".encode())
        execute(shell, [_shell_name(shell, spec.login)], variables)
    if attach.by_shell:
        execute(shell, [_shell_name(shell, False), "-c", b" ".join(attach.argv)], variables)
    program, path = attach.argv[0], os.fsdecode(variables[b"PATH"])
    if attach.searches_directory:
        program = programs.on_path_or_here(program, path)
    if attach.hidden_from_mpi and programs.uses_mpi(attach.argv, path):
        variables.pop(attach.hidden_from_mpi, None)
    execute(program, attach.argv, variables)


def _enter_directory(path: bytes, variables: Environment) -> None:
    """The caller's directory need not be on this node, and many commands do not care."""
    try:
        os.chdir(path)
    except OSError as error:
        path, wanted, node = os.getcwdb(), path, variables[b"TORSION_NODE"]
        cause = os.strerror(error.errno or 0).encode()
        write_all(2, b"torsion: %b: %b: %b; starting in %b\n" % (node, wanted, cause, path))
    variables[b"PWD"] = path


def _shell_name(shell: str, login: bool) -> str:
    return ("-" if login else "") + os.path.basename(shell)
