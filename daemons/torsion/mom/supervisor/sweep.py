"""Clearing up after a part whose supervisor died, or whose node restarted."""

from contextlib import suppress

from msgspec.structs import replace

from torsion.model.reasons import because
from torsion.model.runs import Ending, Exit, Fate
from torsion.mom.supervisor import kernel, record, workspace
from torsion.mom.supervisor.cgroups import ENCLOSURES
from torsion.mom.supervisor.enclosure import kill_marked
from torsion.mom.supervisor.loop import Loop
from torsion.mom.supervisor.subtree import Subtree

_KILL_ROUNDS = 100


def sweep(path: str, subtree: Subtree) -> None:
    """Ends what is left of the part with this record. It is lost, unless its script had ended."""
    recorded = record.read(path)
    if not recorded or not recorded.footprint:
        return
    footprint, loop = recorded.footprint, Loop()
    if final := recorded.final_ending:
        # What could not be staged out may have been left in TMPDIR on purpose.
        workspace.clear(loop, footprint, keep_tmpdir=final.undelivered is not None)
        return
    enclosure = ENCLOSURES[footprint.containment](loop, footprint.cgroups)
    for _ in range(_KILL_ROUNDS):
        if not (kill_marked(footprint.cookie) or enclosure.pids()):
            break
        with suppress(OSError):
            enclosure.kill()
        loop.turn(0.05)
    enclosure.remove()
    if subtree.folders != (old := _parents(footprint.cgroups)):
        Subtree(footprint.containment, old).remove()
    kept = workspace.clear(loop, footprint)
    reason = (
        because("run_interrupted") if footprint.boot == kernel.BOOT else because("node_rebooted")
    )
    ending = recorded.ending or Ending(Fate.LOST, Exit.LOST, reason)
    cut_short = because("copy_interrupted") if recorded.ending else None
    record.finish(path, replace(ending, undelivered=kept or cut_short))


def _parents(cgroups: dict[str, str]) -> dict[str, str]:
    return {controller: folder.rpartition("/")[0] for controller, folder in cgroups.items()}
