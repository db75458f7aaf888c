"""Clearing up after a part whose supervisor died, or whose node restarted."""

import time
from collections.abc import Iterable
from contextlib import suppress

from msgspec.structs import replace

from torsion.model.job.run import EndKind, ExitStatus, Obit
from torsion.model.reason_kinds import ReasonKind
from torsion.model.reasons import because
from torsion.mom.supervisor import kernel, run_record
from torsion.mom.supervisor.containment import pids
from torsion.mom.supervisor.containment.cgroup_root import CgroupRoot
from torsion.mom.supervisor.containment.cgroups import TRACKERS
from torsion.mom.supervisor.files import workspace
from torsion.mom.supervisor.loop import Loop
from torsion.mom.supervisor.run_record import RunRecord

_KILL_SECONDS = 5.0


def recover(path: str, subtree: CgroupRoot, fork_server: int) -> None:
    """Ends what is left of the part with this record. It is lost, unless its script had ended."""
    recorded = run_record.read(path)
    if not recorded or not recorded.footprint:
        return
    footprint, loop = recorded.footprint, Loop()
    if final := recorded.final_obit:
        # What could not be staged out may have been left in TMPDIR on purpose.
        workspace.clear(loop, footprint, keep_tmpdir=final.undelivered is not None)
        return
    kill_remains(loop, path, footprint, _orphans(footprint, fork_server), spared=subtree)
    kept = workspace.clear(loop, footprint)
    reason = (
        because(ReasonKind.RUN_INTERRUPTED)
        if footprint.boot == kernel.BOOT
        else because(ReasonKind.NODE_REBOOTED)
    )
    obit = recorded.obit or Obit(EndKind.LOST, ExitStatus.LOST, reason)
    cut_short = because(ReasonKind.COPY_INTERRUPTED) if recorded.obit else None
    run_record.finish(path, replace(obit, undelivered=kept or cut_short))


def kill_remains(
    loop: Loop,
    path: str,
    footprint: RunRecord,
    others: Iterable[pids.Process],
    spared: CgroupRoot | None = None,
) -> None:
    """Kills what is in the part's cgroups or its pid file, and `others`. Removes the cgroups."""
    if footprint.boot != kernel.BOOT:  # its pids and its cgroups' names may be others' now
        return
    pids.kill_families([*pids.PidFile(path).read(), *others], _KILL_SECONDS)
    enclosure = TRACKERS[footprint.containment](loop, footprint.cgroups)
    deadline = time.monotonic() + _KILL_SECONDS
    while enclosure.pids() and time.monotonic() < deadline:
        with suppress(OSError):
            enclosure.kill()
        loop.turn(0.05)
    enclosure.remove()
    parents = {name: folder.rpartition("/")[0] for name, folder in footprint.cgroups.items()}
    if not (spared and parents.items() <= spared.folders.items()):
        CgroupRoot(footprint.containment, parents).remove()


def _orphans(footprint: RunRecord, fork_server: int) -> list[pids.Process]:
    """Without cgroups the fork server adopts the children of a supervisor that dies."""
    if footprint.cgroups or not footprint.began:
        return []
    children = pids.children_of(fork_server)
    return [each for each in children if each.started >= footprint.began and not each.is_supervisor]
