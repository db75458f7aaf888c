"""The line in a job's stderr that says why it was stopped, in the words of its dialect."""

import time

from torsion.formats import slurm
from torsion.formats.slurm.notices import stop_notice
from torsion.formats.torque.kill_notices import notice_of
from torsion.model.reasons import Reason
from torsion.protocol.supervisor import LaunchSpec


def notice_for(spec: LaunchSpec, reason: Reason | None, was_cancelled: bool) -> bytes:
    cause = notice_of(reason)
    if spec.dialect != slurm.DIALECT:
        return f"=>> PBS: job killed: {cause}\n".encode() if cause else b""
    if not (cause or was_cancelled):
        return b""
    job = spec.imposed[b"SLURM_JOB_ID"].decode()
    return stop_notice(job, spec.first_node, time.time(), reason, cause).encode()
