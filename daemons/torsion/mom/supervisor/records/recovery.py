"""Cleans up after a part whose supervisor died or whose node restarted."""

import time
from collections.abc import Iterable
from contextlib import suppress

from msgspec.structs import replace

from torsion.model.job.run import EndKind, ExitStatus, Obit
from torsion.model.reason_kinds import ReasonKind
from torsion.model.reasons import because
from torsion.mom.supervisor import kernel
from torsion.mom.supervisor.containment import pids
from torsion.mom.supervisor.containment.cgroup_root import CgroupRoot
from torsion.mom.supervisor.containment.cgroups import TRACKERS
from torsion.mom.supervisor.containment.hook_fence import HookFence
from torsion.mom.supervisor.files import workspace
from torsion.mom.supervisor.loop import EventLoop
from torsion.mom.supervisor.records import run_record
from torsion.mom.supervisor.records.run_record import RunRecord

_KILL_SECONDS = 5.0


def recover(path: str, cgroup_root: CgroupRoot, fork_server: int) -> None:
    """Ends what is left of the part with this run record.

    It is lost unless its script had ended.
    """
    recorded = run_record.read(path)
    if not recorded or not recorded.record:
        return
    record, loop = recorded.record, EventLoop()
    if final := recorded.final_obit:
        # What could not be staged out may have been left in TMPDIR on purpose.
        workspace.clean_up(loop, record, keep_tmpdir=final.undelivered is not None)
        return
    kill_part_processes(loop, path, record, _orphans(record, fork_server), spared=cgroup_root)
    kept = workspace.clean_up(loop, record)
    reason = (
        because(ReasonKind.RUN_INTERRUPTED)
        if record.boot == kernel.BOOT
        else because(ReasonKind.NODE_REBOOTED)
    )
    obit = recorded.obit or Obit(EndKind.LOST, ExitStatus.LOST, reason)
    cut_short = because(ReasonKind.COPY_INTERRUPTED) if recorded.obit else None
    run_record.finish(path, replace(obit, undelivered=kept or cut_short))


def kill_part_processes(
    loop: EventLoop,
    path: str,
    record: RunRecord,
    others: Iterable[pids.ProcessId],
    spared: CgroupRoot | None = None,
) -> None:
    """Kills the processes in the part's cgroups and pid file, and `others`. Removes the cgroups."""
    if record.boot != kernel.BOOT:  # Its pids and cgroup names may have been reused.
        return
    pids.kill_families([*pids.PidFile(path).read(), *others], _KILL_SECONDS)
    tracker = TRACKERS[record.containment](loop, record.cgroups)
    deadline = time.monotonic() + _KILL_SECONDS
    while tracker.pids() and time.monotonic() < deadline:
        with suppress(OSError):
            tracker.kill()
        loop.run_once(0.05)
    tracker.remove()
    HookFence(record.cgroups).remove(loop)
    parents = {name: directory.rpartition("/")[0] for name, directory in record.cgroups.items()}
    if not (spared and parents.items() <= spared.directories.items()):
        CgroupRoot(record.containment, parents).remove()


def _orphans(record: RunRecord, fork_server: int) -> list[pids.ProcessId]:
    """Without cgroups, the fork server adopts the children of a supervisor that dies."""
    if record.cgroups or not record.began:
        return []
    children = pids.children_of(fork_server)
    return [each for each in children if each.started >= record.began and not each.is_supervisor]
