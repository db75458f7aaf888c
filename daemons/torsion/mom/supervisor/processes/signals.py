"""Sends a signal so that a program which handles it is not ended by the death of its shell.

Most signals kill a process that has no handler. Sent to all of a job, they would kill the script's
shell, or a `tee`, and take down the very program that was about to save its state.
"""

import os
import signal
from collections.abc import Iterable
from contextlib import suppress

from torsion.mom.supervisor import kernel
from torsion.mom.supervisor.containment.pids import ProcessId, identify, stat_of
from torsion.mom.supervisor.processes.containers import without_container_runtimes

_SHELLS = (b"sh", b"bash", b"dash", b"ash", b"ksh", b"mksh", b"zsh", b"csh", b"tcsh", b"fish")
# Whoever sends one of these means it for every process.
_FOR_ALL = (
    signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT, signal.SIGKILL,
    signal.SIGSTOP, signal.SIGTSTP, signal.SIGCONT,
)  # fmt: skip


def deliver(pids: list[int], number: int, is_warning: bool = False) -> list[ProcessId]:
    """Signals those of the processes that should get it. Returns the ones that handle it.

    A warning is never meant for every process, even if its signal is SIGTERM.
    """
    if number not in (signal.SIGKILL, signal.SIGSTOP, signal.SIGCONT):
        pids = without_container_runtimes(pids)
    handlers = [pid for pid in pids if _handles(pid, number)]
    identities = list(filter(None, map(identify, handlers)))
    if handlers and (is_warning or number not in _FOR_ALL):
        # A shell runs its trap only once its current command has ended, so that is signalled too.
        pids = with_descendants(handlers, pids) if all(map(_is_shell, handlers)) else handlers
    for pid in pids:
        with suppress(OSError):
            os.kill(pid, number)
    return identities


def any_alive(processes: Iterable[ProcessId]) -> bool:
    return any(process.alive for process in processes)


def with_descendants(roots: list[int], among: Iterable[int]) -> list[int]:
    children: dict[int, list[int]] = {}
    for pid in set(among).difference(roots):
        if stat := stat_of(pid):
            children.setdefault(stat.parent, []).append(pid)
    found = list(roots)
    for pid in found:
        found += children.pop(pid, ())
    return found


def _handles(pid: int, number: int) -> bool:
    """A program that blocks the signal is taken to wait for it, as with sigwait or a signalfd."""
    status = kernel.read(f"/proc/{pid}/status")
    caught, blocked = (_has_bit(status, name, number) for name in (b"SigCgt", b"SigBlk"))
    return caught or (blocked and not _is_shell(pid))


def _has_bit(status: bytes, name: bytes, number: int) -> bool:
    mask = status.partition(b"\n" + name + b":")[2].partition(b"\n")[0].strip()
    return bool(int(mask or b"0", 16) >> (number - 1) & 1)


def _is_shell(pid: int) -> bool:
    try:
        return os.path.basename(os.readlink(b"/proc/%d/exe" % pid)) in _SHELLS
    except OSError:
        return False
