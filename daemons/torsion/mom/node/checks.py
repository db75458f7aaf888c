"""The built-in health checks. Each may block, and returns the node's fault or None."""

import os
import pwd
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress

from torsion.model.reason_kinds import ReasonKind
from torsion.model.reasons import Reason, because
from torsion.mom.supervisor import kernel
from torsion.mom.supervisor.processes.hooks import ROOT_PATH, why_untrusted

_MIN_INODES = 64
_LONGEST_MESSAGE = 300
_UNKNOWN_USER = "torsion-health-check"
_SSSD_ONLINE, _SSSD_OFFLINE = "status: Online", "status: Offline"
_DUMMY_JOB_ARGUMENTS = ("0.health-check", "nobody", "nogroup", "health-check", "", "", "", "")


def lacks_space(path: str, space: os.statvfs_result, needed: int) -> Reason | None:
    if (free := space.f_bavail * space.f_frsize) < needed:
        # The figure is rounded, so that the node's note does not change with every block.
        return because(
            ReasonKind.DIRECTORY_FULL, path=path, free_bytes=free >> 20 << 20, needed_bytes=needed
        )
    if space.f_files and space.f_favail < _MIN_INODES:
        return because(ReasonKind.DIRECTORY_OUT_OF_INODES, path=path)
    return None


def check_space(path: str, needed: int) -> Reason | None:
    try:
        if fault := lacks_space(path, os.statvfs(path), needed):
            return fault
        with tempfile.TemporaryFile(dir=path, buffering=0) as file:
            file.write(bytes(4096))
    except OSError as error:
        return because(ReasonKind.DIRECTORY_UNWRITABLE, path=path, error=error.strerror or "")
    return None


def check_shared(path: str) -> Reason | None:
    try:
        # statvfs always asks the file server, whereas a listing may come from the cache.
        os.statvfs(f"{path}/.")
    except FileNotFoundError:
        return because(ReasonKind.NOT_MOUNTED, path=path)
    except PermissionError:  # An NFS server may squash root.
        pass
    except OSError as error:
        return because(ReasonKind.SHARED_DIRECTORY_FAILED, path=path, error=error.strerror or "")
    real = f"{os.path.realpath(path)}/"
    mounts = kernel.mounts()
    if any(mount.kind == "autofs" and f"{mount.point}/" == real for mount in mounts):
        _ask_file_servers([mount for mount in mounts if mount.point.startswith(real)])
    mounted = any(real.startswith(f"{mount.point}/") for mount in mounts)
    return None if mounted or real == "//" else because(ReasonKind.NOT_MOUNTED, path=path)


def _ask_file_servers(mounts: list[kernel.Mount]) -> None:
    """autofs answers for its own directory, so one mount of each server beneath it is asked too.

    Only a hang counts. An error may be one user's, whose home has been deleted.
    """
    by_server: dict[str, str] = {}
    for mount in mounts:
        if mount.kind != "autofs":
            server = next((x for x in mount.options if x.startswith("addr=")), mount.device)
            by_server.setdefault(server, mount.point)
    for point in by_server.values():
        with suppress(OSError):
            os.statvfs(point)


def check_account(user: str) -> Reason | None:
    try:
        pwd.getpwnam(user)
    except KeyError:
        return because(ReasonKind.ACCOUNT_MISSING, user=user)
    return None


def directory_service(domain: str) -> str:
    """How a node's note names an SSSD domain."""
    return f"the directory service of {domain}"


def check_sssd_domain(domain: str, seconds: float) -> Reason | None:
    """Without its server SSSD answers from a cache, and takes every other user for unknown."""
    # SSSD notices an outage only when it asks the server, which it must for an unknown name.
    with suppress(KeyError):
        pwd.getpwnam(f"{_UNKNOWN_USER}@{domain}")
    try:
        asked = subprocess.run(
            ["sssctl", "domain-status", "--online", domain],
            env={b"PATH": ROOT_PATH},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=seconds,
        )
        output = " ".join(asked.stdout.decode(errors="replace").split())
    except subprocess.TimeoutExpired:
        output = _SSSD_OFFLINE
    except OSError as failure:
        output = f"sssctl cannot be run: {failure.strerror}"
    if _SSSD_ONLINE in output:
        return None
    if _SSSD_OFFLINE in output:
        return because(ReasonKind.CHECK_HUNG, subject=directory_service(domain))
    return because(ReasonKind.SSSD_FAILED, domain=domain, error=output[-_LONGEST_MESSAGE:])


def check_script(path: str, seconds: float) -> Reason | None:
    """As in Torque, output that starts with ERROR fails the check. So does a failure to run."""
    code, output = _run_script(path, (), seconds)
    errors = [line for line in output.splitlines() if line.strip().upper().startswith("ERROR")]
    if not errors and code is not None:
        return None
    error = (errors[0].strip() if errors else output)[:_LONGEST_MESSAGE]
    return because(ReasonKind.CHECK_SCRIPT_FAILED, path=path, error=error)


def check_prologue(path: str, seconds: float) -> Reason | None:
    """Runs the prologue for a dummy job. Exit status 1 rejects only that job, so it passes."""
    if not os.path.exists(path):
        return None
    code, output = _run_script(path, _DUMMY_JOB_ARGUMENTS, seconds)
    if code in (0, 1):
        return None
    error = output if code is None else f"exit status {code}"
    return because(ReasonKind.PROLOGUE_BROKEN, path=path, error=error)


def _run_script(path: str, arguments: Sequence[str], seconds: float) -> tuple[int | None, str]:
    """Returns the script's exit code and output, or None and the reason why it has no exit code."""
    if error := why_untrusted(path, os.geteuid()):
        return None, f"it cannot be run: {error}"
    try:
        with open(os.memfd_create("output"), "rb") as output:
            script = subprocess.Popen(
                [path, *arguments],
                env={b"PATH": ROOT_PATH},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
            return script.wait(seconds), os.pread(output.fileno(), 65536, 0).decode(
                errors="replace"
            )
    except subprocess.TimeoutExpired:
        os.killpg(script.pid, signal.SIGKILL)
        return None, f"it ran for more than {seconds:g} s"
    except OSError as failure:
        return None, f"it cannot be run: {failure.strerror}"
