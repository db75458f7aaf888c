"""Tells a waiting user that the job will not start until someone acts."""

from torsion.formats.reasons import sentence
from torsion.model.reason_kinds import ReasonKind
from torsion.protocol.client.replies import JobRow

_NEEDS_ACTION = (ReasonKind.DEPENDENCY_AWAITS_RERUN, ReasonKind.DEPENDENCY_NEVER)


def fault_notice(row: JobRow) -> str:
    """Returns nothing unless the server holds the job for a fault, or for a broken dependency."""
    job = row.job
    reason = job.reason if job.server_hold else row.reason
    if reason and reason.kind == ReasonKind.ARRAY_WAITS:
        reason = reason.quoted.get("cause")
    if job.ended or not reason or not (job.server_hold or reason.kind in _NEEDS_ACTION):
        return ""
    return f"job {row.id} is not running: {sentence(reason).removeprefix('Not Running: ')}"
